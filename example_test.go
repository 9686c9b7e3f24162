package inferlat_test

import (
	"fmt"
	"log"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// Learn an engine from its ordinary traffic, and ask what ten times that load would need.
func Example_headroom() {
	objectives := []slo.Objective{
		{Name: "ttft", Measure: slo.TTFT, Budget: slo.Budget{Base: time.Second}, Target: 0.99},
		{Name: "tpot", Measure: slo.TPOT, Budget: slo.Budget{Base: 40 * time.Millisecond}, Target: 0.99},
	}
	limits := engine.Limits{Sequences: 128, KVTokens: 400_000, StepTokens: 2048} // as the engine was started
	sink := engine.NewSink(engine.SinkConfig{Limits: limits})
	rec, err := latency.New(latency.Config{Objectives: objectives, Sinks: []span.Sink{sink}})
	if err != nil {
		log.Fatal(err)
	}

	serveTraffic(rec) // your service runs for a while

	headroom, err := sink.Headroom(engine.Question{Objectives: objectives, Growth: 10})
	if err != nil {
		log.Fatal(err) // engine.ErrTooLittle says what traffic is needed
	}
	fmt.Println(headroom)
	// Output:
	// Headroom: one engine takes 3.7 (2.6 to 4.4) times this load of 3.03 QPS
	//   highest rate  11.2 QPS (7.83 to 13.4)
	//   ended by      objective "tpot"
	//   instances     3 (3 to 4) for 30.3 QPS, with none to spare
	//   concurrency   limit each engine to 73 at once (57 to 86)
	//   extrapolated  to 3.1 times the busiest load that was seen
	//   backtest      on the busiest 200 requests, held out, the mean TTFT is off by 0%, TPOT by 0% and total by 0%
}

// TestFirstTokenBudget is the test that the package comment shows.
func TestFirstTokenBudget(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		latencytest.NewModel(0, latencytest.Script{Prefill: time.Millisecond}).ServeHTTP(w, r)
	})

	synctest.Test(t, func(t *testing.T) {
		srv := latencytest.NewServer(t, mux) // it adds the middleware itself
		resp := srv.Post("/v1/chat/completions", `{"messages": [{"role": "user", "content": "hello"}]}`)
		latencytest.TTFTWithin(t, 200*time.Millisecond, resp.Record)
	})
}
