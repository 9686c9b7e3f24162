package capacity_test

import (
	"fmt"
	"log"
	"time"

	"github.com/inferlat/inferlat/capacity"
)

func ExampleNewPlan() {
	plan, err := capacity.NewPlan(capacity.PlanConfig{
		PeakQPS:     100,
		Growth:      1.5,
		InstanceQPS: 50,
		Derating:    0.2,
		Spares:      1,
		MeanService: 192 * time.Millisecond,
		P99Service:  276 * time.Millisecond,
		MaxWait:     50 * time.Millisecond,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan)
	// Output:
	// Capacity plan for 150 QPS (peak 100 x growth 1.5)
	//   6 instances: 150 QPS / (50 QPS each, less 20%) x margin 1.3, rounded up, + 1 spare
	//   46 slots in all, by peak x p99, for a p99 wait within 50ms
	//     method      slots  from
	//     peak x p99     46  150 QPS x 276ms x 1.1, a rule of thumb
	//     Erlang C       38  a smooth 150 QPS, mean service 192ms
}

// bursts is ten minutes of traffic in which 60 requests come in the first 3 seconds of each minute.
func bursts() []capacity.Arrival {
	var arrivals []capacity.Arrival
	for minute := range time.Duration(10) {
		for i := range time.Duration(60) {
			arrivals = append(arrivals, capacity.Arrival{At: minute*time.Minute + i*50*time.Millisecond, Service: 2 * time.Second})
		}
	}
	return arrivals
}

func ExampleNewPlan_trace() {
	arrivals := bursts()
	trace, err := capacity.NewTrace(arrivals)
	if err != nil {
		log.Fatal(err)
	}
	plan, err := capacity.NewPlan(capacity.PlanConfig{Trace: trace})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan)
	// Output:
	// Capacity plan for 20 QPS
	//   30 slots in all, by replay, for a p99 wait within 500ms
	//     method         slots  replayed wait  from
	//     peak x p99        44             0s  20 QPS x 2s x 1.1, a rule of thumb
	//     Erlang C           7          13.2s  a smooth 1.11 QPS, mean service 2s
	//     Allen-Cunneen      7          13.2s  Erlang C with variability 29.26
	//     replay            30          500ms  the recorded arrivals, bursts included
	//   The methods disagree, from 7 to 44 slots. Only the replay sees the real bursts.
}

func ExampleConcurrency() {
	fmt.Println(capacity.Concurrency(100, 200*time.Millisecond))
	fmt.Println(capacity.Throughput(20, 200*time.Millisecond))
	fmt.Println(capacity.MeanLatency(20, 100))
	// Output:
	// 20 <nil>
	// 100 <nil>
	// 200ms <nil>
}

func ExampleInstances() {
	fmt.Println(capacity.Instances(300, 50, capacity.DefaultMargin))
	fmt.Println(capacity.Instances(300, 50, 0.3))
	// Output:
	// 8 <nil>
	// 0 capacity: margin is 0.3, want a finite value of at least 1
}

func ExampleMixQPS() {
	qps, err := capacity.MixQPS(
		capacity.Workload{Share: 0.8, QPS: 12}, // 2k tokens
		capacity.Workload{Share: 0.2, QPS: 3},  // 32k tokens
	)
	fmt.Printf("%.1f %v\n", qps, err)
	// Output: 7.5 <nil>
}

func ExampleErlang() {
	model := capacity.Erlang{QPS: 100, MeanService: 192 * time.Millisecond}
	slots, err := model.Slots(0.99, 200*time.Millisecond)
	if err != nil {
		log.Fatal(err)
	}
	waits, err := model.Waits(slots)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(waits)
	// Output: 23 slots, 83% busy: 31% of requests wait, mean 15.7ms, p99 174ms
}

func ExampleTrace_MaxMultiple() {
	trace, err := capacity.NewTrace(bursts())
	if err != nil {
		log.Fatal(err)
	}
	multiple, err := trace.MaxMultiple(48, 0.99, 500*time.Millisecond)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("48 slots hold %.1f times this traffic\n", multiple)
	// Output: 48 slots hold 1.6 times this traffic
}

func ExampleSweep() {
	sweep, err := capacity.NewSweep([]capacity.Step{
		{Concurrency: 1, QPS: 5, Met: true},
		{Concurrency: 4, QPS: 17, Met: true},
		{Concurrency: 16, QPS: 42, Met: true},
		{Concurrency: 32, QPS: 53},
		{Concurrency: 64, QPS: 55},
		{Concurrency: 128, QPS: 47},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(sweep)
	// Output:
	// limit: 42 QPS at concurrency 16 is the highest load that met the objectives
	// knee:  throughput stops growing at 53 QPS at concurrency 32
	// USL:   alpha 0.0524, beta 0.000353, gamma 4.92 (R² 1.000); peak 55.5 QPS at concurrency 51.8
}

func ExampleAssess() {
	var history []capacity.Reading
	midnight := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	for hour := range 13 {
		at := midnight.Add(time.Duration(hour) * time.Hour)
		history = append(history, capacity.Reading{At: at, QPS: float64(40 + 2*hour)})
	}

	usage, err := capacity.Assess(capacity.Live{
		Capacity:    100,
		Offered:     64,
		MeanLatency: 500 * time.Millisecond,
		InFlight:    33,
		History:     history,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(usage)
	// Output:
	// load:      64 of 100 QPS (64%), headroom 36 QPS
	// in flight: 33 measured, 32 by Little's law
	// trend:     up 2 QPS an hour over 12h; at that pace, full in 18h
}
