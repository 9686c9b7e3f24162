package latencytest_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// printer stands in for the *testing.T of a test.
type printer struct{}

func (printer) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }

func tokenize(context.Context) {}

func ExampleWithin() {
	var t printer
	ok := latencytest.Within(t, time.Minute, func(ctx context.Context) {
		defer span.Time(ctx, span.Preprocess).End()
		tokenize(ctx)
	})
	fmt.Println(ok)
	// Output: true
}

// Check takes any Records, such as those of a log.
func ExampleCheck() {
	requests := []*span.Record{
		{Total: 180 * time.Millisecond},
		{Total: 260 * time.Millisecond, InputTokens: 8000},
		{Total: 260 * time.Millisecond, InputTokens: 2000},
	}
	fmt.Println(latencytest.Check(slo.Objective{Name: "embed", Budget: slo.DefaultBudget(), Target: 0.99}, requests...))
	// Output:
	// SLO "embed" missed end-to-end: 1 of 3 requests over budget, 0 allowed
	// response time p99 260ms, budget 200ms + 15ms per 1k input tokens
	// worst: 260ms against 230ms (2000 input tokens)
}

// CPU work needs real time, so this runs outside synctest.
func ExampleRepeat() {
	var t printer
	requests := latencytest.Repeat(10, 200, tokenize)
	latencytest.PercentileWithin(t, slo.Total, 0.5, 5*time.Millisecond, requests...)
}

func ExampleModel_Stream() {
	model := latencytest.NewModel(0, latencytest.Script{Gap: time.Millisecond, Err: errors.New("out of memory"), ErrAfter: 2})
	for token, err := range model.Stream(context.Background(), "hello") {
		fmt.Printf("%q %v\n", token, err)
	}
	// Output:
	// "word " <nil>
	// "word " <nil>
	// "" out of memory
}

func BenchmarkTokenize(b *testing.B) {
	latencytest.Benchmark(b, tokenize)
}

func TestOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler http.Handler = latencytest.NewModel(0, latencytest.Script{Queue: 50 * ms, Prefill: ms, Gap: 20 * ms})

		srv := latencytest.NewServer(t, handler)
		resp := srv.Post("/v1/chat/completions", `{"messages": [{"role": "user", "content": "hello"}]}`)
		latencytest.TTFTWithin(latencytest.Require(t), 200*time.Millisecond, resp.Record)
		latencytest.GapWithin(t, 50*time.Millisecond, resp.Record)
		latencytest.StageWithin(t, span.Queue, 100*time.Millisecond, resp.Record)
	})
}

func TestLoadRunWithStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		usual := latencytest.Script{InputTokens: 2000, Prefill: 20 * time.Microsecond, Gap: 20 * time.Millisecond}
		stalled := usual
		stalled.Stall, stalled.StallAfter = 2*time.Second, 5
		model := latencytest.NewModel(8, append(slices.Repeat([]latencytest.Script{usual}, 99), stalled)...)

		var requests latencytest.Log
		cfg := load.Config{Schedule: load.Constant(10), Duration: time.Minute, Sinks: []span.Sink{&requests}}
		if _, err := load.Run(t.Context(), cfg, func(ctx context.Context) error { consume(ctx, model); return nil }); err != nil {
			t.Fatal(err)
		}
		latencytest.PercentileWithin(t, slo.LongestGap, 0.99, 20*time.Millisecond, requests.Records()...)
		if latencytest.Check(slo.Objective{Measure: slo.LongestGap, Budget: slo.Budget{Base: time.Second}}, requests.Records()...) == nil {
			t.Error("one request in a hundred stalls, so some gap is over a second")
		}
	})
}

func ExampleSimulate() {
	// Each step takes 14 ms, and a quarter of a millisecond for each request that gets a token in it.
	model := latencytest.Simulate(latencytest.Simulation{
		Slots: 128,
		Step: func(decoding, _, _ int) time.Duration {
			return 14*time.Millisecond + time.Duration(decoding)*250*time.Microsecond
		},
	})

	rec := latencytest.Run(func(ctx context.Context) {
		request := latencytest.Request{InputTokens: 1000, OutputTokens: 3, Stream: true}
		span.FromContext(ctx).Fail(model.Serve(ctx, request))
	})
	fmt.Println(rec.Outcome, rec.InputTokens, rec.OutputTokens, rec.Chunks)
	// Output: ok 1000 3 3
}
