// Package capacity answers two questions: how many instances and slots a load needs, and how much more
// load a service can take. An instance is one copy of the service, and a slot serves one request at a
// time.
//
// This package works on plain numbers, and assumes that a request takes the same time at any load. The
// packages under it do the rest:
//
//   - [github.com/inferlat/inferlat/capacity/engine] gives the headroom of an LLM engine, such as
//     vLLM or llama.cpp, from its ordinary traffic. Start there if your server batches requests.
//   - [github.com/inferlat/inferlat/capacity/load] generates load, to measure a limit.
//   - [github.com/inferlat/inferlat/capacity/admit] enforces a limit, with a gate that queues and
//     sheds requests.
//
// # Making a plan
//
// Most programs need only [NewPlan]. Put what you know in a [PlanConfig], and it runs every method for
// which it has the inputs:
//
//	plan, err := capacity.NewPlan(capacity.PlanConfig{
//		PeakQPS:     100,
//		Growth:      1.5,
//		InstanceQPS: 50,
//		Derating:    0.2,
//		Spares:      1,
//		MeanService: 192 * time.Millisecond,
//		P99Service:  276 * time.Millisecond,
//		MaxWait:     50 * time.Millisecond,
//	})
//
// The answers are [Plan.Instances] and [Plan.Slots]. Printing the [Plan] shows the arithmetic behind
// them, where the methods disagree, and any [Plan.Warnings]. In a service with a latency.Recorder, a
// Snapshot's Plan method fills in the peak and the service times from what was measured.
//
// # Recorded traffic
//
// Real traffic comes in bursts, which can need several times the slots that its mean rate suggests. A
// [Trace] replays recorded requests, each an [Arrival], through any number of slots. Give one to a
// plan, and the replay decides the slots:
//
//	trace, err := capacity.NewTrace(arrivals)
//	if err != nil {
//		log.Fatal(err)
//	}
//	plan, err := capacity.NewPlan(capacity.PlanConfig{Trace: trace})
//
// [Trace.MaxMultiple] asks the opposite: how many times this traffic a number of slots can hold.
//
// # Formulas and the queue model
//
// Each method can also be used alone. [Concurrency], [Throughput] and [MeanLatency] are Little's law.
// [Instances] and [Slots] size a service for a peak, [MaxQPS] gives the ceiling for fixed batches, and
// [MixQPS] gives the rate of a mix of short and long requests. An impossible input is an error that
// names it.
//
// [Erlang] predicts the waits of traffic that has no bursts. This finds the fewest slots at which 99% of
// requests wait at most 200 ms:
//
//	model := capacity.Erlang{QPS: 100, MeanService: 192 * time.Millisecond}
//	slots, err := model.Slots(0.99, 200*time.Millisecond)
//
// # Reading a load test
//
// A [Sweep] reads a test that tried several loads, each a [Step]. [Sweep.Limit] is the highest load that
// met the objectives, and its QPS is the InstanceQPS to plan with. [Sweep.Knee] is where throughput
// stops growing, which is usually well past that limit.
//
// # Watching a running service
//
// [Assess] compares a service's load with a known capacity:
//
//	usage, err := capacity.Assess(capacity.Live{
//		Capacity:    100,
//		Offered:     64,
//		MeanLatency: 500 * time.Millisecond,
//		InFlight:    33,
//		History:     history,
//	})
//
// The [Usage] has the headroom in QPS and a [Level] from green to red. Given a history of the load,
// [Usage.UntilFull] says how long the headroom will last. A Snapshot's Usage method does the same with
// measured figures, and a [Meter] measures [Rates] for a program that has no Recorder.
package capacity
