package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/examples/internal/reqlog"
	"github.com/inferlat/inferlat/internal/gatemark"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// traffic holds every arrival, since a replay needs them all.
type traffic struct {
	origin   time.Time
	arrivals []capacity.Arrival
	retries  int // requests that were left out because they repeat an earlier one

	engine        *engine.Sink // nil unless there is to be a plan
	hasTokenTimes bool         // some request has the TTFT and the token counts that the engine's model needs
}

func (t *traffic) add(at time.Time, arrival capacity.Arrival) {
	if len(t.arrivals) == 0 {
		t.origin = at
	}
	arrival.At = at.Sub(t.origin)
	t.arrivals = append(t.arrivals, arrival)
}

// observe takes a measured request.
func (t *traffic) observe(rec *span.Record) {
	if rec.Nested {
		return
	}
	t.engine.Observe(rec)
	_, streamed := rec.TTFT()
	t.hasTokenTimes = t.hasTokenTimes || streamed && rec.OutputTokens > 0

	// A retry is not new demand: its first try is replayed as if it had been served.
	if gatemark.IsRetry(rec.Class) {
		t.retries++
		return
	}
	shed := rec.Outcome == span.Rejected || gatemark.WasDiverted(rec.Class)
	t.add(rec.Start, capacity.Arrival{Service: rec.Excluding(span.QueueTime).Total(), Shed: shed})
}

// addTokens takes an arrival of a trace, and works out its service time from its tokens.
func (t *traffic) addTokens(q *reqlog.Request, perInput, perOutput time.Duration) {
	service := time.Duration(q.InputTokens)*perInput + time.Duration(q.OutputTokens)*perOutput
	t.add(q.Start, capacity.Arrival{Service: service})
}

// A slotReplay is the result of -slots: how the recorded traffic would wait for that many slots.
type slotReplay struct {
	Slots       int           `json:"slots"`
	Utilization float64       `json:"utilization"`
	Queued      float64       `json:"queued"`
	MeanWait    time.Duration `json:"mean_wait_ns"`
	P99Wait     time.Duration `json:"p99_wait_ns"`
	MaxMultiple float64       `json:"max_multiple,omitempty"`

	text string
}

// makePlan plans by replaying the arrivals. Saved snapshots keep none, so with them it uses the formulas alone.
// snap is nil for an arrival trace.
func (a *analysis) makePlan(snap *latency.Snapshot) (*capacity.Plan, *slotReplay, error) {
	if snap != nil && snap.Rates.Period() == 0 {
		return nil, nil, errors.New("a plan needs a start time for every request")
	}
	cfg := a.planning
	if a.snapshots > 0 {
		plan, err := snap.Plan(cfg)
		return plan, nil, err
	}
	if n := a.traffic.retries; n > 0 {
		a.notes = append(a.notes, fmt.Sprintf("The plan for slots leaves out %s that the client marked as a retry.", text.Count(n, "request")))
	}
	var err error
	cfg.Trace, err = capacity.NewTrace(a.traffic.arrivals)
	if err != nil {
		return nil, nil, err
	}
	plan, err := capacity.NewPlan(cfg)
	if err != nil || a.slots == 0 {
		return plan, nil, err
	}

	waits, err := cfg.Trace.Waits(a.slots)
	if err != nil {
		return nil, nil, err
	}
	r := &slotReplay{Slots: a.slots, Utilization: waits.Utilization, Queued: waits.Queued, MeanWait: waits.Mean}
	r.P99Wait, _ = waits.Quantile(0.99) // a Trace is never empty
	r.text = fmt.Sprintf("The recorded traffic through %v", waits)
	r.MaxMultiple, err = cfg.Trace.MaxMultiple(a.slots, 0.99, cfg.MaxWait)
	if err == nil { // An error means that the trace is too short to tell.
		r.text += fmt.Sprintf("\n  The p99 wait stays within %s up to %s times this traffic.", text.Duration(cfg.MaxWait), text.Number(r.MaxMultiple))
	}
	return plan, r, nil
}
