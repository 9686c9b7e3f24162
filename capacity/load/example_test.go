package load_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// callModel stands for a call to the server under test.
func callModel(ctx context.Context) error {
	defer span.Time(ctx, span.Inference).End()
	time.Sleep(time.Millisecond)
	return nil
}

func ExampleRun() {
	result, err := load.Run(context.Background(), load.Config{
		Schedule:   load.Poisson(500, 1),
		Warmup:     20 * time.Millisecond,
		Requests:   50,
		Objectives: []slo.Objective{{Name: "chat", Budget: slo.Budget{Base: 30 * time.Second}, Target: 0.99}},
	}, callModel)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Outcomes[span.OK], "ok, objectives met:", result.Met())
	// Output: 50 ok, objectives met: true
}

func ExampleBurst() {
	// 40 QPS for five minutes, and 80 in the third.
	result, err := load.Run(context.Background(), load.Config{
		Schedule: load.Poisson(40, 1),
		Duration: 5 * time.Minute,
		Burst:    load.Burst{Start: 2 * time.Minute, Length: time.Minute},
	}, callModel)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result)
}

func ExampleTrace() {
	arrivals := []time.Duration{0, 3 * time.Millisecond, 4 * time.Millisecond}
	prompts := []string{"Hello", "Translate this", "Sum that up"}
	cfg := load.Config{Schedule: load.Trace(arrivals), Concurrency: 1}
	_, err := load.Run(context.Background(), cfg, func(ctx context.Context) error {
		fmt.Println(prompts[load.Index(ctx)])
		return callModel(ctx)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// Hello
	// Translate this
	// Sum that up
}

func ExampleSweep() {
	cfg := load.Config{Warmup: 5 * time.Second, Duration: 30 * time.Second}
	results, err := load.Sweep(context.Background(), cfg, []float64{1, 2, 4, 8, 16}, callModel)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results)
}

func ExampleSearch() {
	cfg := load.Config{Schedule: load.Poisson(10, 1), Warmup: 5 * time.Second, Duration: 30 * time.Second}
	results, err := load.Search(context.Background(), cfg, callModel)
	if err != nil {
		log.Fatal(err)
	}
	if best, ok := results.Best(); ok {
		fmt.Printf("holds %.1f QPS\n", best.QPS)
	}
}
