package latencytest_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

var errBoom = errors.New("boom")

// A spy is the least that a TestingT can be.
type spy []string

func (s *spy) Errorf(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

// message returns what an assertion reports, and checks that its result agrees.
func message(t *testing.T, assertion func(latencytest.TestingT) bool) string {
	t.Helper()
	var s spy
	held := assertion(&s)
	assert.Equal(t, len(s) == 0, held)
	assert.LessOrEqual(t, len(s), 1)
	return strings.Join(s, "")
}

// assertSays checks a message by its figures and key words, so that the wording around them may change.
// got must have as many lines as want, and each must have the words of want's line, in that order.
func assertSays(t *testing.T, want, got string) {
	t.Helper()
	if want == "" {
		assert.Empty(t, got)
		return
	}
	wantLines, gotLines := strings.Split(want, "\n"), strings.Split(got, "\n")
	if !assert.Len(t, gotLines, len(wantLines), got) {
		return
	}
	for i, line := range gotLines {
		missing := strings.Fields(wantLines[i])
		for _, word := range strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(` ,:;()"`, r) }) {
			if len(missing) > 0 && word == missing[0] {
				missing = missing[1:]
			}
		}
		assert.Empty(t, missing, "in line %d of:\n%s", i+1, got)
	}
}

// assertBegins is assertSays for the first lines of a message.
func assertBegins(t *testing.T, want, got string) {
	t.Helper()
	lines := strings.Split(got, "\n")
	assertSays(t, want, strings.Join(lines[:min(len(lines), strings.Count(want, "\n")+1)], "\n"))
}

func stage(ctx context.Context, name string, d time.Duration) {
	defer span.Time(ctx, name).End()
	time.Sleep(d)
}

func sleeping(d time.Duration) func(context.Context) { return func(context.Context) { time.Sleep(d) } }

func failing(err error) func(context.Context) {
	return func(ctx context.Context) { span.FromContext(ctx).Fail(err) }
}

func TestWithin(t *testing.T) {
	for name, c := range map[string]struct {
		budget time.Duration
		f      func(context.Context)
		want   string
	}{
		"at the budget":     {100 * ms, sleeping(100 * ms), ""},
		"over":              {100 * ms, sleeping(250 * ms), "total over 250ms 100ms"},
		"a nanosecond over": {100 * ms, sleeping(100*ms + 1), "total over 100.000001ms 100ms"},
		"no time":           {ms, sleeping(0), ""},
		"no budget":         {0, sleeping(0), ""},
		"over no budget":    {0, sleeping(1), "total over 1ns 0s"},
		"negative budget":   {-ms, sleeping(0), "budget -1ms"},
		"longest budget":    {math.MaxInt64, sleeping(time.Hour), ""},
		"nil function":      {ms, nil, "function nil"},
		"fails":             {ms, failing(errors.New("100% \x1b[2Jboom")), "total failed\nerror 0s 100% \\x1b[2Jboom"},
		"fails with nil":    {ms, failing(nil), ""},
		"canceled":          {ms, failing(context.Canceled), "total failed\ncanceled 0s context canceled"},
		"invalid":           {ms, func(ctx context.Context) { span.FromContext(ctx).SetOutcome(span.Invalid) }, "total failed\ninvalid 0s"},
		"late and failed": {ms, func(ctx context.Context) {
			time.Sleep(time.Second)
			span.FromContext(ctx).Fail(context.DeadlineExceeded)
		}, "total over 1s 1ms\ntimeout 1s context deadline exceeded"},
		"ends the request itself": {ms, func(ctx context.Context) { go span.FromContext(ctx).End() }, ""},
		"a stream is judged by its total": {ms, func(ctx context.Context) {
			span.FromContext(ctx).Chunk()
			time.Sleep(2 * ms)
		}, "total over 2ms 1ms\nstream 1 chunk"},
		"queue time counts": {100 * ms, func(ctx context.Context) {
			stage(ctx, span.Queue, 90*ms)
			stage(ctx, span.Inference, 30*ms)
		}, "total over 120ms 100ms\n75% queue\nqueue 90ms\ninference 30ms"},
		"time in no stage": {100 * ms, func(ctx context.Context) {
			stage(ctx, span.Inference, 30*ms)
			time.Sleep(90 * ms)
		}, "total over 120ms 100ms\n75% outside\ninference 30ms"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				assertSays(t, c.want, message(t, func(s latencytest.TestingT) bool { return latencytest.Within(s, c.budget, c.f) }))
			})
		})
	}
}

func TestWithinLeavesGoroutinesBehindAndCancelsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		left := make(chan error)
		assert.True(t, latencytest.Within(t, ms, func(ctx context.Context) {
			go func() {
				defer span.Time(ctx, "background").End()
				<-ctx.Done()
				left <- ctx.Err()
			}()
			time.Sleep(ms)
			assert.NoError(t, ctx.Err())
		}))
		assert.ErrorIs(t, <-left, context.Canceled)
	})
}

func TestWithinPassesOnAPanicOrAnExit(t *testing.T) {
	var s spy
	var inner context.Context
	assert.PanicsWithValue(t, errBoom, func() {
		latencytest.Within(&s, 0, func(ctx context.Context) { inner = ctx; panic(errBoom) })
	})
	assert.Error(t, inner.Err())

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		latencytest.Within(&s, 0, func(context.Context) { runtime.Goexit() }) // as t.FailNow and t.Skip do
		s.Errorf("went on")
	}()
	<-exited
	assert.Empty(t, s)
}

type fatalSpy struct{ spy }

func (*fatalSpy) Helper()                             {}
func (s *fatalSpy) Fatalf(format string, args ...any) { s.Errorf(format, args...) }

func TestRequireIsFatal(t *testing.T) {
	var s fatalSpy
	latencytest.Within(latencytest.Require(&s), time.Hour, sleeping(0))
	assert.Empty(t, s.spy)
	latencytest.Within(latencytest.Require(&s), time.Hour, nil)
	assertSays(t, "function nil", strings.Join(s.spy, "\n"))
}

// streamed returns a request that queues, prefills for 100 ms and then has a chunk after each gap.
func streamed(queue time.Duration, gaps ...time.Duration) *span.Record {
	var log latencytest.Log
	at := time.Date(2020, time.March, 1, 0, 0, 0, 0, time.UTC)
	ctx, req := span.NewTracer(span.Config{Sinks: []span.Sink{&log}}).StartAt(context.Background(), "chat", at)
	req.SetInputTokens(2048)
	span.Add(ctx, span.Queue, at, queue)
	inference, running := span.StartAt(ctx, span.Inference, at.Add(queue))
	span.Add(inference, span.Prefill, at.Add(queue), 100*ms)
	first := at.Add(queue + 100*ms)
	at = first
	req.ChunkAt(at)
	for _, gap := range gaps {
		at = at.Add(gap)
		req.ChunkAt(at)
	}
	span.Add(inference, span.Decode, first, at.Sub(first))
	running.EndAt(at)
	req.EndAt(at)
	return log.Records()[0]
}

func times(n int, rec *span.Record) []*span.Record { return slices.Repeat([]*span.Record{rec}, n) }

func TestEachAssertionHoldsAtItsBudgetAndNoLower(t *testing.T) {
	rec := streamed(50*ms, 10*ms, 70*ms, 10*ms)
	type assertion = func(latencytest.TestingT, time.Duration, ...*span.Record) bool
	stageWithin := func(name string) assertion {
		return func(t latencytest.TestingT, d time.Duration, recs ...*span.Record) bool {
			return latencytest.StageWithin(t, name, d, recs...)
		}
	}
	for _, c := range []struct {
		assertion
		at   time.Duration
		want string
	}{
		{latencytest.TotalWithin, 240 * ms, "total over 240ms 239ms 2048\n42% prefill"},
		{latencytest.TTFTWithin, 150 * ms, "TTFT over 150ms 149ms 2048\n67% prefill"},
		{latencytest.TPOTWithin, 30 * ms, "TPOT over 30ms 29ms 2048\n100% after decode"},
		{latencytest.GapWithin, 70 * ms, "gap over 70ms 69ms"},
		{stageWithin(span.Queue), 50 * ms, "queue over 50ms 49ms 2048\nqueue 50ms"},
		{stageWithin(span.Inference), 190 * ms, "inference over 190ms 189ms 2048\n53% prefill"},
	} {
		assert.True(t, c.assertion(t, c.at, rec))
		with := func(d time.Duration, recs ...*span.Record) string {
			return message(t, func(s latencytest.TestingT) bool { return c.assertion(s, d, recs...) })
		}
		assertBegins(t, c.want, with(c.at-ms, rec))
		assert.Contains(t, with(c.at), "no data")
		assertSays(t, "2 2 no Record", with(c.at, rec, nil))
		assertBegins(t, fmt.Sprintf("1 2 failed %v\n1 invalid 0s 404", c.at), with(c.at, rec, &span.Record{Outcome: span.Invalid, Code: 404}))
	}
}

func TestPercentileWithin(t *testing.T) {
	requests := append(times(99, streamed(0)), streamed(time.Second))
	with := func(q float64, requests []*span.Record) string {
		return message(t, func(s latencytest.TestingT) bool {
			return latencytest.PercentileWithin(s, slo.TTFT, q, 100*ms, requests...)
		})
	}
	assert.Empty(t, with(0.99, requests))
	assertBegins(t, "TTFT p99 missed end-to-end 1 99 0\nTTFT p99 1.1s 100ms\n90.9% queue\n1.1s 100ms 2048", with(0.99, requests[1:]))
	assertBegins(t, "TTFT p100 1 100 over 100ms", with(1, requests))
	for _, q := range []float64{0, 99, math.NaN()} {
		assertSays(t, fmt.Sprintf("quantile %v fraction", q), with(q, requests))
	}
}
