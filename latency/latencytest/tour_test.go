package latencytest_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// This file has the code of the package comment.

func streamAnswer(model *latencytest.Model) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := span.FromContext(r.Context())
		for token, err := range model.Stream(r.Context(), r.FormValue("q")) {
			if err != nil {
				req.Fail(err)
				return
			}
			fmt.Fprint(w, token)
			http.NewResponseController(w).Flush()
			req.Chunk()
		}
	}
}

func TestAnswerIsQuick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The first token comes after 1,000 x 100µs = 100ms, and 15 more follow, 20ms apart.
		script := latencytest.Script{InputTokens: 1000, Prefill: 100 * time.Microsecond, Gap: 20 * time.Millisecond}
		srv := latencytest.NewServer(t, streamAnswer(latencytest.NewModel(4, script)))

		resp := srv.Get("/chat?q=hello")
		latencytest.TTFTWithin(t, 100*time.Millisecond, resp.Record)
		latencytest.GapWithin(t, 20*time.Millisecond, resp.Record)
		latencytest.TotalWithin(t, 400*time.Millisecond, resp.Record)
	})
}

func TestAnswersAreQuickUnderLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script := latencytest.Script{InputTokens: 1000, Prefill: 100 * time.Microsecond, Gap: 20 * time.Millisecond}
		srv := latencytest.NewServer(t, streamAnswer(latencytest.NewModel(4, script)))

		var clients sync.WaitGroup
		for range 600 { // a minute at 10 QPS
			clients.Go(func() { srv.Get("/chat?q=hello") })
			time.Sleep(100 * time.Millisecond)
		}
		clients.Wait()

		budget := slo.Budget{Base: 200 * time.Millisecond}
		latencytest.Meets(t, slo.Objective{Measure: slo.TTFT, Budget: budget, Target: 0.99}, srv.Records()...)
	})
}

func TestTrafficReachesYourOwnRecorder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objectives := []slo.Objective{{Name: "ttft", Measure: slo.TTFT, Budget: slo.Budget{Base: 500 * time.Millisecond}, Target: 0.99}}
		sink := engine.NewSink(engine.SinkConfig{Limits: engine.Limits{Sequences: 32}})
		rec, err := latency.New(latency.Config{Objectives: objectives, Sinks: []span.Sink{sink}})
		require.NoError(t, err)

		step := engine.StepTime{Base: 10 * time.Millisecond, Per1kTokens: 40 * time.Millisecond}
		model := latencytest.Simulate(latencytest.Simulation{Step: step.For, Slots: 32})
		srv := latencytest.NewServer(t, latencyhttp.Handler(rec, streamAnswer(model)))

		cfg := load.Config{Schedule: load.Poisson(3, 1), Duration: time.Minute}
		_, err = load.Run(t.Context(), cfg, func(ctx context.Context) error {
			words := 200 + load.Index(ctx)*397%1000 // prompts of many lengths
			return srv.Get("/chat?q=" + strings.Repeat("why+", words)).Err
		})
		require.NoError(t, err)

		headroom, err := sink.Headroom(engine.Question{Objectives: objectives})
		require.NoError(t, err)
		require.True(t, rec.Snapshot().Met())
		require.Greater(t, headroom.MaxQPS.Low, headroom.QPS)
		require.InEpsilon(t, step.Base, headroom.Model.Step.Base, 0.05)
	})
}
