package alert_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

const (
	ms  = time.Millisecond
	day = 24 * time.Hour
)

func availability(target float64) slo.Objective {
	return slo.Objective{Name: "up", Measure: slo.Availability, Target: target}
}

// A replay feeds requests to a Watcher, and checks it as their time passes.
type replay struct {
	*alert.Watcher
	evaluator  *slo.Evaluator
	tracer     *span.Tracer
	start, now time.Time
	events     []alert.Event
}

// newReplay leaves out the presets that cfg does not name.
func newReplay(tb testing.TB, cfg alert.Config, objectives ...slo.Objective) *replay {
	tb.Helper()
	evaluator, err := slo.NewEvaluator(slo.Config{Objectives: append([]slo.Objective{}, objectives...)})
	require.NoError(tb, err)
	cfg.Evaluator = evaluator
	cfg.Percentiles = append([]alert.Percentile{}, cfg.Percentiles...)
	cfg.Drops = append([]alert.Drop{}, cfg.Drops...)
	w, err := alert.New(cfg)
	require.NoError(tb, err)
	start := time.Date(2020, time.March, 1, 0, 0, 0, 0, time.UTC)
	r := &replay{Watcher: w, evaluator: evaluator, start: start, now: start}
	r.tracer = span.NewTracer(span.Config{Sinks: []span.Sink{evaluator, w}})
	r.wait(0)
	return r
}

func (r *replay) wait(d time.Duration) {
	r.now = r.now.Add(d)
	r.events = append(r.events, r.CheckAt(r.now)...)
}

func (r *replay) send(n int, total time.Duration, outcome span.Outcome) {
	rec := &span.Record{Start: r.now.Add(-total), Total: total, Outcome: outcome}
	for range n {
		r.evaluator.Observe(rec)
		r.Observe(rec)
	}
}

// run calls step and then lets 10 s pass, for as long as d.
func (r *replay) run(d time.Duration, step func()) {
	for range d / (10 * time.Second) {
		step()
		r.wait(10 * time.Second)
	}
}

func (r *replay) steady(d time.Duration, qps float64) {
	var owed float64
	r.run(d, func() {
		owed += qps * 10
		r.send(int(owed), ms, span.OK)
		owed -= float64(int(owed))
	})
}

// changes returns the events since the last call, each as "+name@time" or "-name@time".
func (r *replay) changes() (list []string) {
	for _, e := range r.events {
		list = append(list, fmt.Sprintf("%s@%v", change(e), e.At.Sub(r.start)))
	}
	r.events = nil
	return list
}

// figures returns the numbers in a text, with their units, so that a test does not depend on the words between.
func figures(text string) string {
	return strings.Join(regexp.MustCompile(`\b\d[\w.%]*`).FindAllString(text, -1), " ")
}

func change(e alert.Event) string {
	if e.Firing {
		return "+" + e.Name
	}
	return "-" + e.Name
}
