package latencytest_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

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
