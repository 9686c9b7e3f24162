package alert_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

// Every preset, for a process that holds 120 QPS.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}

	watcher, err := rec.NewWatcher(alert.Config{Loads: alert.CapacityLevels(120)})
	if err != nil {
		log.Fatal(err)
	}
	go watcher.Watch(ctx, func(e alert.Event) { slog.Warn("alert", "event", e) })

	stop() // at shutdown
}

// The presets are plain data, to edit, extend or leave out.
func ExampleConfig() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}

	percentiles := alert.DefaultPercentiles()
	percentiles[0].Objective.Budget = slo.DefaultBudget() // execution_p99 now allows for long prompts
	stalls := slo.Objective{Name: "stalls", Op: "chat", Measure: slo.LongestGap, Budget: slo.Budget{Base: time.Second}, Target: 0.95}

	_, err = rec.NewWatcher(alert.Config{
		Percentiles: append(percentiles, alert.Percentile{Objective: stalls, Severity: alert.Page, Windows: 5}),
		Drops:       []alert.Drop{}, // none: this instance is often idle
		Burns:       func(o slo.Objective) []alert.Burn { return alert.DefaultBurns(o)[:2] },
	})
	fmt.Println(err)
	// Output: <nil>
}

// Without a Recorder, a Watcher is one more sink. Here it is checked by hand.
func ExampleWatcher_Check() {
	evaluator, err := slo.NewEvaluator(slo.Config{})
	if err != nil {
		log.Fatal(err)
	}
	watcher, err := alert.New(alert.Config{Evaluator: evaluator})
	if err != nil {
		log.Fatal(err)
	}
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{evaluator, watcher}})

	for range 990 {
		tracer.Observe(&span.Record{Total: 80 * time.Millisecond})
	}
	for range 10 {
		tracer.Observe(&span.Record{Outcome: span.Rejected})
	}
	for _, e := range watcher.Check() {
		fmt.Println(e)
	}
	// Output:
	// ticket availability/slow_burn firing: burn rate 10x over 72h (10 of 1000 bad) and 10x over 6h (10 of 1000 bad), limit 1x
}

func ExampleDefaultBurns() {
	for _, b := range alert.DefaultBurns(slo.Objective{Target: 0.999}) {
		fmt.Println(b.Name, b.Severity, b.Factor, b.Long, b.Short)
	}
	// Output:
	// fast_burn page 14.4 1h0m0s 5m0s
	// medium_burn page 6 6h0m0s 30m0s
	// slow_burn ticket 1 72h0m0s 6h0m0s
}
