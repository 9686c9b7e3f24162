package hop

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

// record replays a request that starts at t0 and takes total.
func record(total time.Duration, f func(ctx context.Context, t0 time.Time)) (rec *span.Record) {
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) { rec = r.Clone() })}})
	t0 := time.Now()
	ctx, request := tracer.StartAt(context.Background(), "op", t0)
	f(ctx, t0)
	request.EndAt(t0.Add(total))
	return rec
}

func stage(name string, parent int, from, to time.Duration) span.StageRun {
	return span.StageRun{Name: name, Parent: parent, Start: from, End: to}
}

func ExampleFormatTiming() {
	fmt.Println(FormatTiming(record(90*ms, func(ctx context.Context, t0 time.Time) {
		span.Add(span.Add(ctx, span.Queue, t0.Add(ms), 30*ms), "lock", t0.Add(ms), 2500*time.Microsecond)
		span.FromContext(ctx).ChunkAt(t0.Add(50 * ms))
	})))
	// Output: total;dur=90;start=0;ttft=50, queue;dur=30;start=1, lock;dur=2.5;start=1;in=0
}

func TestParseTiming(t *testing.T) {
	for name, c := range map[string]struct {
		values []string
		want   Report
	}{
		"other software": {
			[]string{`miss, db;desc="a, \"b\"; c";dur=5`, ` app ; DUR = "7.5" ,total;dur=20`},
			Report{Total: 20 * ms, HasTotal: true, Stages: []span.StageRun{stage("db", -1, 0, 5*ms), stage("app", -1, 5*ms, 12500*time.Microsecond)}},
		},
		"a chain of servers": {
			[]string{"total;dur=5;start=0, a;dur=1;start=0", "total;dur=9;start=0;ttft=4, b;dur=6;start=1, a;dur=1;start=2;in=0", "cdn;dur=3, total;dur=99"},
			Report{Total: 9 * ms, HasTotal: true, FirstChunk: 4 * ms, Stages: []span.StageRun{stage("b", -1, ms, 7*ms), stage("a", 0, 2*ms, 3*ms)}},
		},
		"absurd values":        {[]string{"a;dur=-1, b;dur=NaN, c;dur=1e99, d;dur=, ;dur=1, total;dur=Inf"}, Report{}},
		"front ends":           {[]string{"gfet4t7; dur=812", "cfEdge;dur=3,cfOrigin;dur=800"}, Report{}},
		"a parent yet to come": {[]string{"a;dur=1;in=0"}, Report{Stages: []span.StageRun{stage("a", -1, 0, ms)}}},
	} {
		assert.Equal(t, c.want, ParseTiming(c.values), name)
	}
	assert.Len(t, ParseTiming([]string{strings.Repeat("a;dur=1,", 1000)}).Stages, maxEntries)
	flooded := ParseTiming([]string{strings.Repeat("a;dur=1,", 40) + strings.Repeat("queue;dur=5,", 40)}).Stages
	require.Len(t, flooded, maxEntries+1)
	assert.Equal(t, span.Queue, flooded[maxEntries].Name)
}

func TestTimingKeepsTheQueueAndTheLongestStages(t *testing.T) {
	for _, prefix := range []string{"s", strings.Repeat("é", 60)} {
		value := FormatTiming(record(time.Hour, func(ctx context.Context, t0 time.Time) {
			span.Add(ctx, span.Queue, t0, ms)
			for i := range 1000 {
				span.Add(ctx, prefix+strconv.Itoa(i), t0.Add(time.Duration(i)*time.Second), time.Duration(i)*ms)
			}
		}))
		stages := ParseTiming([]string{value}).Stages
		assert.LessOrEqual(t, len(value), maxValue)
		assert.Equal(t, span.Queue, stages[0].Name)
		assert.Equal(t, prefix+"999", stages[len(stages)-1].Name)
	}
}

// FuzzTiming checks that any value parses to stages that are safe to add, and that any name survives the trip.
func FuzzTiming(f *testing.F) {
	for _, seed := range []string{"total;dur=9;start=0;ttft=4, b;dur=6;start=1, a;dur=1;start=2;in=0", `a;desc="\";dur=1`, "Total", "a\r\nb: c", "%zz;dur=1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		report := ParseTiming([]string{s})
		require.LessOrEqual(t, len(report.Stages), maxEntries+7, "the standard stages always have a place")
		require.GreaterOrEqual(t, min(report.Total, report.FirstChunk), time.Duration(0))
		for i, in := range report.Stages {
			require.True(t, text.IsName(in.Name) && in.Parent >= -1 && in.Parent < i && 0 <= in.Start && in.Start <= in.End, "%+v", in)
		}
		if s == "" {
			return
		}
		value := FormatTiming(record(9*ms, func(ctx context.Context, t0 time.Time) { span.Add(ctx, s, t0, 2*ms) }))
		require.Equal(t, value, text.Printable(value))
		require.Equal(t, Report{Total: 9 * ms, HasTotal: true, Stages: []span.StageRun{stage(text.Name(s), -1, 0, 2*ms)}}, ParseTiming([]string{value}))
	})
}

func TestParseStart(t *testing.T) {
	for value, nanos := range map[string]int64{
		"1700000000": 0, "t=1700000000.123": 123e6, "1700000000123": 123e6, "t=1700000000123456": 123456e3, " 1700000000123.456 ": 123456e3,
		"1700000000123456789": 123456789, "t=1700000000123456 D=80": 123456e3, "t=1700000000.5, t=1700000001": 5e8, "1700000000.1234567891": 123456789,
	} {
		got, ok := ParseStart(value)
		assert.True(t, ok, value)
		assert.Equal(t, time.Unix(1700000000, nanos), got, value)
	}
	for _, value := range []string{"", "t=", "-5", "+5", "1e9", "soon", "1.2.3", "1.x", "99999999999999999999"} {
		_, ok := ParseStart(value)
		assert.False(t, ok, value)
	}
}

// FuzzStart checks that no value panics, and that a time reads the same in every unit.
func FuzzStart(f *testing.F) {
	f.Add("t=1700000000.123", uint32(1700000000))
	f.Add("9223372036854775807.9", uint32(0))
	f.Fuzz(func(t *testing.T, value string, seconds uint32) {
		if got, ok := ParseStart(value); ok {
			require.GreaterOrEqual(t, got.Unix(), int64(0))
		}
		want := time.Unix(int64(max(seconds, 1e8)), 0)
		for _, n := range []int64{want.Unix(), want.UnixMilli(), want.UnixMicro(), want.UnixNano()} {
			got, _ := ParseStart(strconv.FormatInt(n, 10))
			require.Equal(t, want, got)
		}
	})
}

func TestWaitsArePooledWithoutLoss(t *testing.T) {
	for _, c := range []struct {
		waits int
		each  time.Duration
	}{{5, 3 * ms}, {100_000, 2 * ms}, {86_400, time.Second}} {
		step := c.each + ms
		rec := record(time.Duration(c.waits)*step, func(ctx context.Context, t0 time.Time) {
			var r Relay
			for i := range c.waits {
				from := t0.Add(time.Duration(i) * step)
				r.Blocked(from, from.Add(c.each))
				r.Blocked(from.Add(c.each), from.Add(step-1)) // too short to count
			}
			r.AddStages(ctx)
		})
		blocked, _ := rec.StageTime("client")
		assert.Equal(t, time.Duration(c.waits)*c.each, blocked)
		assert.LessOrEqual(t, len(rec.Stages()), 300)
	}
}

func TestEngineTimesArePlaced(t *testing.T) {
	engine := stream.Timing{Queue: 30 * ms, Prefill: 20 * ms, Decode: 100 * ms}
	for name, c := range map[string]struct {
		answered, first, end   time.Duration
		queue, prefill, decode time.Duration // their starts
	}{
		"an unreported wait comes first": {500 * ms, 500 * ms, 601 * ms, 450 * ms, 480 * ms, 500 * ms},
		"a buffered stream":              {160 * ms, 160 * ms, 160 * ms, 10 * ms, 40 * ms, 60 * ms},
		"a late reader":                  {50 * ms, 50 * ms, 900 * ms, 0, 30 * ms, 50 * ms},
		"more than was seen":             {40 * ms, 40 * ms, 140 * ms, 0, 20 * ms, 40 * ms},
		"not streamed":                   {200 * ms, 0, 900 * ms, 50 * ms, 80 * ms, 100 * ms},
		"headers before the work":        {0, 0, 170 * ms, 0, 30 * ms, 50 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			var got []time.Duration
			tracer := span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
				for _, s := range r.Stages()[1:] {
					got = append(got, s.Start)
				}
			})}})
			t0 := time.Now()
			_, call := StartCall(t.Context(), tracer, "op")
			call.Answered = t0.Add(c.answered)
			if c.first > 0 {
				call.Chunk(t0.Add(c.first), true)
			}
			call.End(t0.Add(c.end), Report{}, engine)
			assert.Equal(t, []time.Duration{c.queue, c.prefill, c.decode}, got, name)
		})
	}
}

func BenchmarkParseTiming(b *testing.B) {
	values := []string{"total;dur=1290.5;start=0;ttft=150.25, queue;dur=80.1;start=0.2, prefill;dur=69.9;start=80.3, decode;dur=1140.2;start=150.2"}
	for b.Loop() {
		ParseTiming(values)
	}
}
