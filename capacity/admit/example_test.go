package admit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/slo"
)

func ExampleGate_Handler() {
	model, lighterModel := says("from the model"), says("from a lighter model")
	tierOfAccount := func(*http.Request) string { return admit.P1 }

	gate, err := admit.New(admit.Config{Slots: 1})
	if err != nil {
		log.Fatal(err)
	}
	handler := gate.Handler(model, admit.WithTier(tierOfAccount), admit.WithFallback(lighterModel))

	ask := func() {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", nil))
		fmt.Println(w.Code, w.Body)
	}
	ask()
	defer gate.Enter(context.Background(), admit.P0).Release() // takes the only slot
	ask()
	// Output:
	// 200 from the model
	// 200 from a lighter model
}

func ExampleTicket_Wait() {
	gate, err := admit.New(admit.Config{Slots: 16})
	if err != nil {
		log.Fatal(err)
	}
	infer := func(ctx context.Context) error {
		ticket := gate.Enter(ctx, admit.P0)
		defer ticket.Release()
		if err := ticket.Wait(); err != nil {
			return err
		}
		fmt.Println("holding a slot")
		return nil
	}
	fmt.Println(infer(context.Background()))
	// Output:
	// holding a slot
	// <nil>
}

func ExampleTicket_Do() {
	ctx := context.Background()
	gate, err := admit.New(admit.Config{Slots: 1})
	if err != nil {
		log.Fatal(err)
	}
	busy := gate.Enter(ctx, admit.P0)
	summarize := func(context.Context) error { return nil }

	done := make(chan error, 1)
	ticket := gate.Enter(ctx, admit.P2)
	err = ticket.Do(admit.Work{
		Run:  summarize,
		Done: func(err error) { done <- err },
	})
	position, _ := ticket.Position()
	fmt.Println(err, "at position", position)

	busy.Release()
	fmt.Println("done:", <-done)
	// Output:
	// admit: deferred at position 1
	// done: <nil>
}

func ExampleGate_Ready() {
	hitRate := 0.40
	cacheHitRate := func() float64 { return hitRate }

	gate, err := admit.New(admit.Config{
		Slots: 16,
		Ready: func() bool { return cacheHitRate() > 0.92 },
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(gate.Ready(), gate.Enter(context.Background(), admit.P0).Wait())
	hitRate = 0.95
	fmt.Println(gate.Ready())
	// Output:
	// false admit: the gate is closed
	// true
}

func Example() {
	model, mux := says("from the model"), http.NewServeMux()
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}

	gate, err := admit.New(admit.Config{Slots: 16})
	if err != nil {
		log.Fatal(err)
	}
	gate.RegisterGauges(rec.RegisterGauge)
	mux.Handle("POST /v1/chat/completions", gate.Handler(model))
	server := latencyhttp.Handler(rec, mux)

	server.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/chat/completions", nil))
	snap := rec.Snapshot()
	slots, _ := snap.Gauge("slots")
	tier := snap.Select("", "").Classes[0]
	fmt.Println(slots, "slots;", tier.Outcomes.Total(), "request in", tier.Name)
	// Output: 16 slots; 1 request in P2
}

func ExampleNew_adaptive() {
	gate, err := admit.New(admit.Config{Objectives: []slo.Objective{
		{Name: "first token", Measure: slo.TTFT, Budget: slo.Budget{Base: time.Second}, Target: 0.99},
		{Name: "pace", Measure: slo.TPOT, Budget: slo.Budget{Base: 40 * time.Millisecond}, Target: 0.99},
	}})
	if err != nil {
		log.Fatal(err)
	}

	// The gate holds nothing back until the load makes requests late.
	gate.RegisterGauges(func(name string, read func() float64) {
		if name == "slots" {
			fmt.Println(read(), "slots")
		}
	})
	// Output: 1000 slots
}
