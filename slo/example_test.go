package slo_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func Example() {
	judge, err := slo.NewEvaluator(slo.Config{}) // the default objectives
	if err != nil {
		log.Fatal(err)
	}
	judge.Observe(&span.Record{Total: 600 * time.Millisecond, InputTokens: 32_768})
	judge.Observe(&span.Record{Total: 600 * time.Millisecond, InputTokens: 512})
	for _, status := range judge.Results().Objectives {
		fmt.Println(status)
	}
	// Output:
	// SLO "latency" missed queue-excluded: 1 of 2 requests over budget, 0 allowed
	// SLO "availability" met end-to-end: 0 of 2 requests failed, 0 allowed
}

func ExampleBudget() {
	budget := slo.DefaultBudget()
	fmt.Println(budget, "allows", budget.For(32_768, 0))

	budget.PerOutputToken = 25 * time.Millisecond // for long answers that are not streamed
	fmt.Println(budget.For(1000, 400))
	// Output:
	// 200ms + 15ms per 1k input tokens allows 691.52ms
	// 10.215s
}

func ExampleObjective() {
	objectives := []slo.Objective{
		{Name: "first token", Op: "chat", Measure: slo.TTFT, Budget: slo.DefaultBudget(), Target: 0.99},
		{Name: "no stalls", Op: "chat", Measure: slo.LongestGap, Budget: slo.Budget{Base: time.Second}, Target: 0.95},
		{Name: "up", Measure: slo.Availability, Target: 0.999},
	}
	for _, o := range objectives {
		fmt.Println(o)
	}
	// Output:
	// 99% of chat requests: TTFT within 200ms + 15ms per 1k input tokens
	// 95% of chat requests: longest gap within 1s
	// 99.9% of requests succeed
}

func ExampleParseObjectives() {
	_, err := slo.ParseObjectives([]byte(`[{"name": "chat", "measure": "ttft", "budget": "300ms", "target": 99}]`))
	fmt.Println(err)
	// Output:
	// slo: objective "chat": target is 99, want a fraction above 0 and below 1, such as 0.99
}

func save(judge *slo.Evaluator, path string) error {
	if err := os.WriteFile(path+".new", judge.SaveBudgets(), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func restore(judge *slo.Evaluator, path string) error {
	saved, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the first start
	} else if err != nil {
		return err
	}
	dropped, err := judge.RestoreBudgets(saved)
	for _, name := range dropped {
		log.Printf("objective %q has changed, and starts with a full error budget", name)
	}
	return err
}

func ExampleEvaluator_RestoreBudgets() {
	dir, err := os.MkdirTemp("", "budgets")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "budgets")

	before, _ := slo.NewEvaluator(slo.Config{})
	for range 3999 {
		before.Observe(&span.Record{})
	}
	before.Observe(&span.Record{Outcome: span.Error})

	after, _ := slo.NewEvaluator(slo.Config{})
	fmt.Println(save(before, path), restore(after, path))
	fmt.Println(after.Results().Objectives[1].ErrorBudget.Remaining())
	// Output:
	// <nil> <nil>
	// 0.75
}
