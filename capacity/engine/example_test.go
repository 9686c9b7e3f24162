package engine_test

import (
	"errors"
	"fmt"
	"log"
	"math"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// recordedTraffic stands in for a log: a few minutes of light chat traffic on a simulated engine.
func recordedTraffic() []engine.Request {
	requests, err := gpu().Replay(chat(1, 1000, 3))
	if err != nil {
		log.Fatal(err)
	}
	return requests
}

func Example() {
	objectives := []slo.Objective{
		{Name: "ttft", Measure: slo.TTFT, Budget: slo.Budget{Base: time.Second}, Target: 0.99},
		{Name: "tpot", Measure: slo.TPOT, Budget: slo.Budget{Base: 40 * time.Millisecond}, Target: 0.99},
	}
	sink := engine.NewSink(engine.SinkConfig{
		Limits: engine.Limits{Sequences: 128, KVTokens: 400_000, StepTokens: 2048},
	})
	rec, err := latency.New(latency.Config{Objectives: objectives, Sinks: []span.Sink{sink}})
	if err != nil {
		log.Fatal(err)
	}

	record(rec, time.Now().Add(-10*time.Minute), recordedTraffic()) // the service runs for a while

	headroom, err := sink.Headroom(engine.Question{Objectives: objectives})
	switch {
	case errors.Is(err, engine.ErrTooLittle):
		fmt.Println("no figure yet:", err)
	case err != nil:
		log.Fatal(err)
	case headroom.MaxQPS.Likely == 0:
		fmt.Println("missed at any load:", headroom.EndedBy)
	default:
		fmt.Printf("%.0f QPS now; likely room for %.0f, and %.0f to be safe\n",
			headroom.QPS, headroom.MaxQPS.Likely, headroom.MaxQPS.Low)
	}
	// Output: 3 QPS now; likely room for 10, and 7 to be safe
}

func ExampleSink_Headroom() {
	objectives := []slo.Objective{
		{Name: "ttft", Measure: slo.TTFT, Budget: slo.Budget{Base: time.Second}, Target: 0.99},
		{Name: "tpot", Measure: slo.TPOT, Budget: slo.Budget{Base: 40 * time.Millisecond}, Target: 0.99},
	}
	sink := engine.NewSink(engine.SinkConfig{
		Limits: engine.Limits{Sequences: 128, KVTokens: 400_000, StepTokens: 2048},
	})
	record(sink, time.Now().Add(-10*time.Minute), recordedTraffic())

	// How many engines would ten times the load need?
	headroom, err := sink.Headroom(engine.Question{Objectives: objectives, Growth: 10})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(headroom.Instances.Likely, "engines, or", headroom.Instances.High, "to be safe")
	fmt.Println("the first objective to be missed is", headroom.EndedBy)
	// Output:
	// 4 engines, or 5 to be safe
	// the first objective to be missed is tpot
}

func ExampleFit() {
	requests := recordedTraffic()

	model, err := engine.Fit(requests, engine.Limits{Sequences: 128, KVTokens: 400_000, StepTokens: 2048})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("a step of one short request:", model.Step.For(1, 0, 100).Round(time.Millisecond))
	fmt.Println("doubts:", len(model.Doubts))
	// Output:
	// a step of one short request: 10ms
	// doubts: 0
}

func ExampleModel_Forecast() {
	requests := recordedTraffic()
	model, err := engine.Fit(requests, engine.Limits{Sequences: 128, KVTokens: 400_000, StepTokens: 2048})
	if err != nil {
		log.Fatal(err)
	}

	// What if there were twice the requests, with prompts half as long again?
	forecast, err := model.Forecast(requests, engine.Question{Growth: 2, InputScale: 1.5})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("the median answer takes about %.0f s\n", forecast.Total.P50.Likely.Seconds())
	// Output: the median answer takes about 4 s
}

func ExampleSink_Load() {
	objectives := []slo.Objective{{Name: "ttft", Measure: slo.TTFT, Budget: slo.Budget{Base: time.Second}, Target: 0.99}}
	sink := engine.NewSink(engine.SinkConfig{})
	rec, err := latency.New(latency.Config{Objectives: objectives, Sinks: []span.Sink{sink}})
	if err != nil {
		log.Fatal(err)
	}

	var latest atomic.Pointer[engine.Headroom]
	rec.RegisterGauge("engine_load", func() float64 {
		load, known := sink.Load(latest.Load())
		if !known {
			return math.NaN() // which is not exported
		}
		return load
	})

	// Do this every few minutes.
	headroom, err := sink.Headroom(engine.Question{Objectives: objectives})
	if err == nil {
		latest.Store(headroom)
	}

	fmt.Println(errors.Is(err, engine.ErrTooLittle))
	// Output: true
}
