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

// A test is the runs of one command.
type test struct {
	*plan
	client   *client
	progress *progress
	records  *recordLog

	done    []finished
	results load.Results // of a sweep, by rising load
	stopped error        // why the runs were cut short, if they were
	giveUp  context.CancelCauseFunc

	mu        sync.Mutex
	current   *measurement
	reasons   map[span.Outcome]string // the first of each
	misguided int                     // of the first requests, those that failed as with a wrong address, key or model
}

// A measurement is the sinks of the run under way.
type measurement struct {
	recorder  *latency.Recorder
	collector check.Collector
}

// finished is what a run measured. The Result is nil for a sweep's run that was cut short.
type finished struct {
	result *load.Result
	snap   *latency.Snapshot
	run    *check.Run
}

// errHopeless ends a test that would only repeat a mistake, as fast as it could.
var errHopeless = errors.New("the first requests all failed")

const hopelessAfter = 20

func (t *test) drive(ctx context.Context) (err error) {
	t.records, err = createLog(t.recordsFile)
	if err != nil {
		return err
	}
	ctx, t.giveUp = context.WithCancelCause(ctx)
	defer t.giveUp(nil)
	defer t.progress.show()()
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
	misguided := outcome == span.Invalid || errors.As(err, &network) && network.Op == "dial"
	if err != nil {
		err = failure{outcome, text.Fit(t.client.redact(err.Error()), 240)}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil && t.reasons[outcome] == "" {
		t.reasons[outcome] = err.Error()
	}
	if misguided && load.Index(ctx) < hopelessAfter {
		t.misguided++
		if t.misguided == hopelessAfter && len(t.done) == 0 {
			t.giveUp(errHopeless)
		}
	}
	return err
}

func (t *test) lastRun() finished { return t.done[len(t.done)-1] }

func (t *test) runNumber() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strconv.Itoa(len(t.done) + 1)
}

func (t *test) observe(rec *span.Record) {
	m := t.measuring()
	m.recorder.Observe(rec)
	m.collector.Observe(rec)
}

// measuring starts a run's Recorder with its first request, so that its rates leave out the warm-up.
func (t *test) measuring() *measurement {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current == nil {
		t.current = new(measurement)
		t.current.recorder, _ = latency.New(latency.Config{Objectives: t.load.Objectives}) // they have been validated
	}
	return t.current
}

// finish closes a run. No request is in flight.
func (t *test) finish(result *load.Result) {
	m := t.measuring()
	snap := m.recorder.Snapshot()
	for i := range snap.Objectives {
		snap.Objectives[i].ErrorBudget = slo.ErrorBudget{} // a test is no part of a month's service
	}
	t.done, t.current = append(t.done, finished{result, snap, m.collector.Run()}), nil
	if result != nil && result.Outcomes[span.OK] == 0 && t.sweep && uint64(t.misguided) >= result.Sent && len(t.done) == 1 {
		t.giveUp(errHopeless) // a lower rate would not help
	}
	if result != nil && (t.sweep || t.runs > 1) {
		t.progress.runEnded(len(t.done), result, t.describeResult(result))
	}
}
