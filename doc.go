// Package inferlat measures the latency of inference services: how slow they are, where the slow
// requests spent their time, whether the objectives are met, and how much more load fits.
//
// This package holds no code. Its comment is a map of the library, and the comment of each package
// goes on from here. Import paths begin with github.com/inferlat/inferlat/.
//
// # Measuring a service
//
// Make one Recorder for the process, with package [latency]:
//
//	rec, err := latency.New(latency.Config{})
//
// Wrap the server's handler with package [latency/latencyhttp], whose tour also covers gin, streams
// in a format of your own, clients and gateways:
//
//	handler := latencyhttp.Handler(rec, mux)
//
// The middleware starts and ends each request, and reads token counts and times from the response.
// To see where the time goes inside a request, time its stages with package [span]:
//
//	defer span.Time(ctx, span.Decode).End()
//
// A Snapshot has all the figures, and prints as a report:
//
//	fmt.Print(rec.Snapshot())
//
// Data always runs this way. A live span.Request ends as a span.Record, sinks such as the Recorder add
// Records up, and the report, the live page and the exporters read the same Snapshot.
//
// # Asserting a budget in a test
//
// Package [latency/latencytest] serves a handler in memory, and judges its requests as production
// does. Under [testing/synctest] a sleep takes no real time, and the result is the same on every run:
//
//	synctest.Test(t, func(t *testing.T) {
//		srv := latencytest.NewServer(t, mux) // it adds the middleware itself
//		resp := srv.Post("/v1/chat/completions", `{"messages": [{"role": "user", "content": "hello"}]}`)
//		latencytest.TTFTWithin(t, 200*time.Millisecond, resp.Record)
//	})
//
// # Finding the headroom
//
// Package [capacity/engine] learns an LLM engine from its ordinary traffic, and finds the highest
// rate that would meet your objectives. Give the Recorder a sink, and ask that sink later:
//
//	sink := engine.NewSink(engine.SinkConfig{Limits: limits})
//	rec, err := latency.New(latency.Config{Objectives: objectives, Sinks: []span.Sink{sink}})
//	...
//	headroom, err := sink.Headroom(engine.Question{Objectives: objectives, Growth: 10})
//
// The sink needs streamed requests with token counts, under a load that varies. For a service whose
// requests take the same time at any load, use the Snapshot's Plan method instead.
//
// # The packages
//
// Five core packages build on one another. Each works without those listed after it.
//
//   - [quantile] computes percentiles, exactly or from a sketch that merges.
//   - [span] times one request, with its stages carried in the context.
//   - [slo] has budgets that grow with the prompt, objectives, verdicts and error budgets.
//   - [capacity] has Little's law, instance plans, queue models and a rate meter.
//   - [latency] has the Recorder, which turns finished requests into a Snapshot.
//
// These bring requests in:
//
//   - [latency/latencyhttp] measures HTTP servers and clients.
//   - [latency/latencygrpc] measures gRPC servers and clients.
//   - [latency/latencystream] measures a response on any other transport, such as fasthttp or a WebSocket.
//
// These show the figures:
//
//   - [latency/latencyui] serves a live page.
//   - [latency/latencyprom] exports to Prometheus, and writes alert rules for it.
//   - [latency/latencyotel] exports OpenTelemetry metrics.
//   - [latency/diagnose] says in words why requests are slow, and what changed between two periods.
//
// These act on them:
//
//   - [slo/alert] raises alerts in process, as when an error budget burns or requests hang.
//   - [capacity/engine] predicts the headroom of an engine that batches.
//   - [capacity/admit] is an admission gate, which queues and sheds requests by priority.
//   - [capacity/load] generates load.
//   - [latency/latencytest] asserts budgets in unit tests, and simulates a model.
//   - [slo/check] accepts or rejects a release from its test runs.
//
// Three commands need no Go code. The command examples/gateway measures a model server from in front
// of it, examples/analyze reports on logs, traces and benchmark results, and examples/loadtest drives
// an OpenAI-compatible URL.
//
// # Terms
//
//   - An op is the name of an operation, such as a route's pattern. The requests of one op and one
//     model form a series.
//   - A stage is a named part of a request's time, such as "queue" or "prefill".
//   - A chunk is a piece of a streamed answer. It holds one token or several.
//   - TTFT is the time to the first chunk, ITL is each gap between two chunks, and TPOT is the mean
//     time per output token after the first.
//   - The response time is the TTFT of a streamed request, and the total time of any other.
//   - A queue-excluded time is a request's time less its wait in "queue" stages. An end-to-end time
//     includes that wait.
//   - A budget is the time that one request may take. An objective, or SLO, says what share of the
//     requests must be within their budgets.
//
// # When the answer is unknown
//
// The library says so when it does not know, and does not put a zero or a pass in the answer's place.
//
//   - A percentile of no values is the error quantile.ErrEmpty.
//   - A measure that a request lacks, such as the TTFT of an unstreamed answer, comes with false.
//   - An objective that has judged no request has the verdict "no data", which is not a pass.
//   - A model's response in an unknown format is marked as unread, and the report says so.
//   - Headroom that the traffic cannot support is the error engine.ErrTooLittle, which says what
//     traffic is needed.
//
// Token counts are an exception: there, 0 means unknown.
//
// # For adapters
//
// Much of the exported API is there for the middleware, exporters and reports above, and for others
// that you may write. The tour of each of quantile, span, slo and latency ends with a list of such
// names, which a service can ignore.
//
// [latency]: https://pkg.go.dev/github.com/inferlat/inferlat/latency
// [latency/latencyhttp]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencyhttp
// [span]: https://pkg.go.dev/github.com/inferlat/inferlat/span
// [latency/latencytest]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencytest
// [capacity/engine]: https://pkg.go.dev/github.com/inferlat/inferlat/capacity/engine
// [quantile]: https://pkg.go.dev/github.com/inferlat/inferlat/quantile
// [slo]: https://pkg.go.dev/github.com/inferlat/inferlat/slo
// [capacity]: https://pkg.go.dev/github.com/inferlat/inferlat/capacity
// [latency/latencygrpc]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencygrpc
// [latency/latencystream]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencystream
// [latency/latencyui]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencyui
// [latency/latencyprom]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencyprom
// [latency/latencyotel]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencyotel
// [latency/diagnose]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/diagnose
// [slo/alert]: https://pkg.go.dev/github.com/inferlat/inferlat/slo/alert
// [capacity/admit]: https://pkg.go.dev/github.com/inferlat/inferlat/capacity/admit
// [capacity/load]: https://pkg.go.dev/github.com/inferlat/inferlat/capacity/load
// [slo/check]: https://pkg.go.dev/github.com/inferlat/inferlat/slo/check
package inferlat
