package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/examples/internal/reqlog"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// traffic holds every arrival, since a replay needs them all.
type traffic struct {
	origin   time.Time
	arrivals []capacity.Arrival
}

func (t *traffic) add(at time.Time, service time.Duration) {
	if len(t.arrivals) == 0 {
		t.origin = at
	}
	t.arrivals = append(t.arrivals, capacity.Arrival{At: at.Sub(t.origin), Service: service})
}

// observe takes a measured request.
func (t *traffic) observe(rec *span.Record) {
	if !rec.Nested && rec.Outcome != span.Rejected {
		t.add(rec.Start, rec.Excluding(span.QueueTime).Total())
	}
}

func (t *traffic) addTokens(q *reqlog.Request, perInput, perOutput time.Duration) {
	t.add(q.Start, time.Duration(q.InputTokens)*perInput+time.Duration(q.OutputTokens)*perOutput)
}

// replayed is the traffic, as recorded, through a given number of slots.
type replayed struct {
	Slots       int           `json:"slots"`
	Utilization float64       `json:"utilization"`
	Queued      float64       `json:"queued"`
	MeanWait    time.Duration `json:"mean_wait_ns"`
	P99Wait     time.Duration `json:"p99_wait_ns"`
	MaxMultiple float64       `json:"max_multiple,omitempty"`

	text string
}

// makePlan replays the traffic, or with saved snapshots, which keep none, uses the formulas alone.
// snap is nil for an arrival trace.
func (a *analysis) makePlan(snap *latency.Snapshot) (*capacity.Plan, *replayed, error) {
	if snap != nil && snap.Rates.Period() == 0 {
		return nil, nil, errors.New("a plan needs a start time for every request")
	}
	cfg := a.planning
	if a.snapshots > 0 {
		plan, err := snap.Plan(cfg)
		return plan, nil, err
	}
	var err error
	if cfg.Trace, err = capacity.NewTrace(a.traffic.arrivals); err != nil {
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
	r := &replayed{Slots: a.slots, Utilization: waits.Utilization, Queued: waits.Queued, MeanWait: waits.Mean}
	r.P99Wait, _ = waits.Quantile(0.99) // a Trace is never empty
	r.text = fmt.Sprintf("The recorded traffic through %v", waits)
	if r.MaxMultiple, err = cfg.Trace.MaxMultiple(a.slots, 0.99, cfg.MaxWait); err == nil { // else it is too short to tell
		r.text += fmt.Sprintf("\n  The p99 wait stays within %s up to %s times this traffic.", text.Duration(cfg.MaxWait), text.Number(r.MaxMultiple))
	}
	return plan, r, nil
}
