package latency_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/internal/wire/wiretest"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// fleet returns the snapshots of some instances with four series each. All requests also go to sinks.
func fleet(tb testing.TB, instances, requests int, sinks ...span.Sink) []*latency.Snapshot {
	snaps := make([]*latency.Snapshot, instances)
	for i := range snaps {
		rec := recorder(tb, latency.Config{Sinks: sinks})
		for op := range 4 {
			busy(rec, uint64(4*i+op), strconv.Itoa(op), epoch.Add(time.Minute), requests, ms/10)
		}
		snaps[i] = rec.Snapshot()
	}
	return snaps
}

// sum merges the snapshots into a new one.
func sum(tb testing.TB, snaps []*latency.Snapshot) *latency.Snapshot {
	var all latency.Snapshot
	for _, s := range snaps {
		require.NoError(tb, all.Merge(s))
	}
	return &all
}

func TestAThousandSnapshotsInAnyOrderEqualOneRecorder(t *testing.T) {
	slow.Test(t)
	one := recorder(t, latency.Config{})
	snaps := fleet(t, 1000, 10, one)
	want, r := one.Snapshot(), rand.New(rand.NewPCG(1, 2))
	var samples [][]*span.Record
	for range 2 {
		r.Shuffle(len(snaps), func(i, j int) { snaps[i], snaps[j] = snaps[j], snaps[i] })
		got := sum(t, []*latency.Snapshot{sum(t, snaps[:300]), nil, {}, sum(t, snaps[300:])})
		assert.Equal(t, encoded(t, &latency.Snapshot{Series: want.Series, Timeline: want.Timeline}),
			encoded(t, &latency.Snapshot{Series: got.Series, Timeline: got.Timeline}), "every count, bucket and sum")
		assert.Equal(t, want.Objectives, got.Objectives)
		assert.Equal(t, want.Good, got.Good)
		assert.InDelta(t, want.Rates.QPS(), got.Rates.QPS(), 0)
		assert.Equal(t, want.Slowest(), got.Slowest())
		samples = append(samples, got.Sample())
	}
	assert.EqualValues(t, 40_000, want.Rates.Ended)
	assert.Equal(t, samples[0], samples[1])
}

func TestMergeRefusesObjectivesThatDiffer(t *testing.T) {
	snap := fleet(t, 1, 10)[0]
	before := encoded(t, snap)
	objectives := slo.DefaultObjectives()
	objectives[1].Target = 0.99
	other := recorder(t, latency.Config{Objectives: objectives})
	other.Observe(&span.Record{})
	require.ErrorContains(t, snap.Merge(other.Snapshot()), `objective "availability"`)
	assert.Equal(t, before, encoded(t, snap))

	objectives[1].Name = "looser"
	require.NoError(t, snap.Merge(recorder(t, latency.Config{Objectives: objectives}).Snapshot()))
	assert.Len(t, snap.Objectives, 3)
}

// everyPart returns a small snapshot with something in each part, and no floating-point arithmetic
// behind it that could differ between platforms.
func everyPart(tb testing.TB) *latency.Snapshot {
	rec := recorder(tb, latency.Config{})
	rec.RegisterGauge("gpu_memory", func() float64 { return 0.75 })
	for i, outcome := range []span.Outcome{span.OK, span.OK, span.Timeout} {
		start, prefill := epoch.Add(time.Duration(i)*time.Second), time.Duration(100+100*i)*ms
		inTurn(rec, "chat", start, func(req *span.Request) {
			req.SetClass("P1")
			req.Infer(span.Inferred{Model: "llama", InputTokens: 1000, OutputTokens: 5, Outcome: outcome, RTT: ms, Retransmits: 1})
			req.InferChunk(start.Add(prefill+150*ms), false)
			req.InferChunk(start.Add(prefill+190*ms), true)
			if i == 0 {
				req.MarkColdStart()
			}
		}, stage{span.Queue, 150 * ms}, stage{span.Prefill, prefill}, stage{span.Decode, 40 * ms})
	}
	rec.Observe(&span.Record{Op: "embed\xff", Kind: span.Called, Start: epoch, Total: 9 * ms, TraceID: trace.TraceID{1}, Sampled: true})
	return rec.Snapshot()
}

// report returns a snapshot in all its readable forms: as text, as JSON and as folded stacks.
func report(tb testing.TB, s *latency.Snapshot) string {
	b, err := json.MarshalIndent(s, "", " ")
	require.NoError(tb, err)
	return s.String() + string(b) + s.Folded()
}

func TestVersion1Opens(t *testing.T) {
	want := latency.AsVersion1(everyPart(t))
	var got latency.Snapshot
	require.NoError(t, got.UnmarshalBinary(wiretest.Stored(t, "snapshot-v1.bin", encoded(t, want))))
	assert.Equal(t, report(t, want), report(t, &got))
	assert.Equal(t, want.Objectives, got.Objectives)
	assert.Equal(t, want.Timeline, got.Timeline)
	assert.Equal(t, encoded(t, &latency.Snapshot{Series: want.Series}), encoded(t, &latency.Snapshot{Series: got.Series}))
	assert.Equal(t, slices.Concat(want.Slowest(), want.SlowestTTFT(), want.Failures()), slices.Concat(got.Slowest(), got.SlowestTTFT(), got.Failures()))
}

func TestLiveSnapshotsRoundTrip(t *testing.T) {
	rec := recorder(t, latency.Config{})
	empty := rec.Snapshot()
	busy(rec, 1, "chat", time.Now().Add(-time.Second), 1000, ms)
	for _, s := range []*latency.Snapshot{{}, empty, rec.Snapshot(), rec.Recent()} {
		var decoded latency.Snapshot
		require.NoError(t, decoded.UnmarshalBinary(encoded(t, s)))
		assert.Equal(t, encoded(t, s), encoded(t, &decoded))
	}
}

func TestDamagedEncodingsChangeNothing(t *testing.T) {
	s := everyPart(t)
	valid := encoded(t, s)
	for how, b := range wiretest.Damaged(valid) {
		require.Error(t, s.UnmarshalBinary(b), how)
	}
	err := s.UnmarshalBinary(wiretest.Newer(valid))
	require.ErrorContains(t, err, "version 99")
	require.ErrorContains(t, err, "version 2")
	require.ErrorContains(t, s.UnmarshalBinary([]byte(`{"series": []}`)), "not a snapshot")
	assert.Equal(t, valid, encoded(t, s))
}

func TestWhatCouldNotBeReadIsNotWritten(t *testing.T) {
	for want, s := range map[string]*latency.Snapshot{
		"occurs twice": {Series: []latency.Series{{Op: "a"}, {Op: "a"}}},
		"not finite":   {Gauges: []latency.Gauge{{Sum: math.Inf(1)}}},
		"name is":      {Objectives: []slo.Status{{}}},
	} {
		_, err := s.MarshalBinary()
		assert.ErrorContains(t, err, want)
	}
}

func FuzzUnmarshalBinary(f *testing.F) {
	f.Add(encoded(f, everyPart(f)))
	f.Add(encoded(f, &latency.Snapshot{}))
	f.Add(wiretest.Stored(f, "snapshot-v2.bin", nil))
	other := everyPart(f)
	f.Fuzz(func(t *testing.T, b []byte) {
		var s latency.Snapshot
		if s.UnmarshalBinary(wiretest.Seal(b)) != nil {
			return
		}
		encoded(t, &s)
		report(t, &s)
		if s.Merge(other) == nil {
			report(t, &s)
		}
	})
}

func TestReportFits100ColumnsWhateverTheNames(t *testing.T) {
	hostile := "\x1b[2J\n" + strings.Repeat("long", 30)
	o := slo.DefaultObjectives()[0]
	o.Name, o.Model, o.CutOff = hostile, hostile, time.Hour
	rec := recorder(t, latency.Config{Objectives: []slo.Objective{o}})
	rec.RegisterGauge(hostile, func() float64 { return 1e300 })
	inTurn(rec, hostile, epoch, func(req *span.Request) { req.SetModel(hostile); req.SetClass(hostile) }, stage{hostile, math.MaxInt64})
	snap := rec.Snapshot()
	snap.Series[0].TTFT = new(quantile.Sketch)
	ttft := snap.Series[0].TTFT
	ttft.Add(123456 * time.Hour)
	for ttft.Count() < 1<<50 {
		ttft.Merge(ttft)
	}
	for line := range strings.Lines(snap.String() + everyPart(t).String()) {
		assert.LessOrEqual(t, utf8.RuneCountInString(line), 101, line)
		assert.NotContains(t, line, "\x1b")
	}
}

func TestEmptyReportSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text := report(t, recorder(t, latency.Config{}).Snapshot())
		assert.Contains(t, text, "No requests")
		assert.Contains(t, text, `"verdict": "no_data"`)
	})
}

func TestJSONReport(t *testing.T) {
	b, err := json.Marshal(latency.AsVersion1(everyPart(t)))
	require.NoError(t, err)
	assert.JSONEq(t, string(wiretest.Stored(t, "report.json", b)), string(b))
}
