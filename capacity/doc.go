// Package capacity answers how much load a service takes and how much of it a load needs.
// It works on plain numbers, from the simplest method to the most faithful:
//
//   - Formulas: Little's law ([Concurrency], [Throughput], [MeanLatency]), [MaxQPS], [MixQPS],
//     [QPSAfterSpeedup], [Slots] and [Instances].
//   - [Erlang], a queue model for smooth arrivals.
//   - [Trace], which replays recorded arrivals, bursts included.
//   - [Sweep], which reads the results of a load test.
//
// [NewPlan] runs every method that its inputs allow, and shows when they disagree.
// For a running service, [Meter] measures rates and [Assess] turns them into headroom.
//
// A slot serves one request at a time. An instance is one copy of the service.
package capacity
