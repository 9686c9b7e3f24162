package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/internal/gatemark"
	"github.com/inferlat/inferlat/span"
)

// The gateway fits the engine model in the background, for the gauge engine_load. A fit takes up to
// a second of CPU time, so it tries often only until the first one succeeds.
const (
	firstFitEvery = 30 * time.Second
	refitEvery    = 5 * time.Minute
)

// jobLabel marks the upstream call of a deferred job, whose own request ended with the 202.
const jobLabel = "deferred"

// upstreamModel learns the upstream's engine from the traffic.
type upstreamModel struct {
	sink    *engine.Sink
	fitting sync.Mutex                      // keeps fits from taking more than one core from the requests
	latest  atomic.Pointer[engine.Headroom] // the last answer that had a highest rate, which engine_load is based on
}

func newUpstreamModel(limits engine.Limits) *upstreamModel {
	return &upstreamModel{sink: engine.NewSink(engine.SinkConfig{Limits: limits, Pick: isUpstreamTraffic})}
}

// isUpstreamTraffic reports whether a Record is work that the upstream did, or demand for it.
func isUpstreamTraffic(rec *span.Record) bool {
	if rec.Nested {
		return rec.Label(jobLabel) != ""
	}
	if strings.HasSuffix(rec.Class, gatemark.DeferredSuffix) {
		return false // it ended with the 202, and its job's call stands for it
	}
	// The first try of a request that is refused again and again has counted as demand already.
	return rec.Outcome != span.Rejected || !gatemark.IsRetry(rec.Class)
}

// headroom says how much of the recent traffic the upstream can take, and how many instances a
// growth of it needs.
func (g *gateway) headroom(growth float64) (*engine.Headroom, error) {
	g.model.fitting.Lock()
	defer g.model.fitting.Unlock()
	h, err := g.model.sink.Headroom(engine.Question{Objectives: g.objectives, Growth: growth})
	if err != nil {
		return nil, err
	}
	if h.MaxWork <= 0 {
		return h, nil
	}
	previous := g.model.latest.Swap(h)
	if previous == nil {
		g.rec.RegisterGauge("engine_load", g.model.load)
		g.log.Info("learned the upstream's engine; /headroom at the debug address says how much more it can take")
	}
	return h, nil
}

// load reads the gauge engine_load: the last minute's demand, in engines.
func (m *upstreamModel) load() float64 {
	load, known := m.sink.Load(m.latest.Load())
	if !known {
		return math.NaN() // The Recorder leaves out a gauge that reads NaN.
	}
	return load
}

// refitPeriodically keeps the model behind engine_load current, until ctx ends.
func (g *gateway) refitPeriodically(ctx context.Context) {
	wait := firstFitEvery
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		_, err := g.headroom(1)
		if err == nil {
			wait = refitEvery
		}
	}
}

// serveHeadroom answers GET /headroom.
func (g *gateway) serveHeadroom(w http.ResponseWriter, r *http.Request) {
	growth := 1.0
	if given := r.FormValue("growth"); given != "" {
		var err error
		growth, err = strconv.ParseFloat(given, 64)
		if err != nil || !(growth >= 0.001 && growth <= 1e6) {
			http.Error(w, "growth is a multiple of today's traffic, from 0.001 to 1e6", http.StatusBadRequest)
			return
		}
	}
	h, err := g.headroom(growth)
	w.Header().Set("Cache-Control", "no-store")
	switch {
	case errors.Is(err, engine.ErrTooLittle):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	case r.FormValue("format") == "json":
		writeJSON(w, http.StatusOK, h)
	default:
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		fmt.Fprintf(w, "%v\n\n%v\n", h, h.Model)
	}
}
