package main

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"

	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

// A test is all the runs that one invocation of the command makes.
type test struct {
	*plan
	client   *client
	progress *progress
	records  *recordLog

	done    []finishedRun
	results load.Results // of a sweep, by rising load
	stopped error        // why the runs were cut short, if they were
	abort   context.CancelCauseFunc

	mu            sync.Mutex
	current       *measurement
	reasons       map[span.Outcome]string // the first error of each outcome
	setupFailures int                     // how many of the firstRequests failed as they would with a wrong address, key or model
}

// A measurement holds the sinks of the run in progress.
type measurement struct {
	recorder  *latency.Recorder
	collector check.Collector
}

// A finishedRun is what a run measured. The Result is nil for a sweep's run that was cut short.
type finishedRun struct {
	result *load.Result
	snap   *latency.Snapshot
	run    *check.Run
}

// errMisconfigured ends a test early when its address, key or model seems to be wrong.
var errMisconfigured = errors.New("the first requests all failed")

// firstRequests is how many requests must fail in that way before the test is ended.
const firstRequests = 20

// drive makes the runs. An interrupt is no error: it sets t.stopped, and leaves what was measured.
func (t *test) drive(ctx context.Context) (err error) {
	t.records, err = createLog(t.recordsFile)
	if err != nil {
		return err
	}
	ctx, t.abort = context.WithCancelCause(ctx)
	defer t.abort(nil)
	stopProgress := t.progress.show()
	defer stopProgress()
	t.reasons = map[span.Outcome]string{}

	cfg := t.load
	cfg.Sinks = []span.Sink{span.SinkFunc(t.observe), t.records}
	cfg.Progress = t.finish
	switch {
	case t.sweep && t.steps == nil:
		t.results, err = load.Search(ctx, cfg, t.send)
	case t.sweep:
		t.results, err = load.Sweep(ctx, cfg, t.steps, t.send)
	default:
		for i := 0; i < t.runs && err == nil; i++ {
			var result *load.Result
			result, err = load.Run(ctx, cfg, t.send)
			if result != nil {
				t.finish(result)
			}
		}
	}
	if err != nil && ctx.Err() == nil {
		return errors.Join(err, t.records.close())
	}
	if err != nil {
		t.stopped = context.Cause(ctx)
	}
	if len(t.done) == 0 {
		t.finish(nil)
	}
	return nil
}

func (t *test) send(ctx context.Context) error {
	t.progress.inFlight.Add(1)
	if t.sweep || t.runs > 1 {
		span.FromContext(ctx).SetLabel("run", t.runNumber()) // so that analyze can tell the runs in -records apart
	}
	err := t.client.send(ctx)
	t.progress.ended(err == nil)

	outcome := span.OutcomeOf(err)
	var network *net.OpError
	isSetupFailure := outcome == span.Invalid || errors.As(err, &network) && network.Op == "dial"
	if err != nil {
		err = failure{outcome, text.Fit(t.client.redact(err.Error()), 240)}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil && t.reasons[outcome] == "" {
		t.reasons[outcome] = err.Error()
	}
	if isSetupFailure && load.Index(ctx) < firstRequests {
		t.setupFailures++
		if t.setupFailures == firstRequests && len(t.done) == 0 {
			t.abort(errMisconfigured)
		}
	}
	return err
}

func (t *test) lastRun() finishedRun { return t.done[len(t.done)-1] }

func (t *test) runNumber() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strconv.Itoa(len(t.done) + 1)
}

func (t *test) observe(rec *span.Record) {
	m := t.currentMeasurement()
	m.recorder.Observe(rec)
	m.collector.Observe(rec)
}

// currentMeasurement returns the sinks of the run in progress. It creates them for the run's first
// measured request, so that the Recorder's rates leave out the warm-up.
func (t *test) currentMeasurement() *measurement {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current == nil {
		t.current = new(measurement)
		t.current.recorder, _ = latency.New(latency.Config{Objectives: t.load.Objectives}) // they have been validated
	}
	return t.current
}

// finish stores what a run measured. It is called when no request is in flight.
func (t *test) finish(result *load.Result) {
	m := t.currentMeasurement()
	snap := m.recorder.Snapshot()
	for i := range snap.Objectives {
		snap.Objectives[i].ErrorBudget = slo.ErrorBudget{} // a test is no part of a month's service
	}
	t.done = append(t.done, finishedRun{result, snap, m.collector.Run()})
	t.current = nil
	if result != nil && result.Outcomes[span.OK] == 0 && t.sweep && uint64(t.setupFailures) >= result.Sent && len(t.done) == 1 {
		t.abort(errMisconfigured) // a lower rate would not help
	}
	if result != nil && (t.sweep || t.runs > 1) {
		t.progress.runEnded(len(t.done), result, t.describeResult(result))
	}
}
