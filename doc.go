// Package inferlat measures the latency of inference services: how slow they are, where the slow
// requests spent their time, whether the objectives are met, and how much more load fits.
//
// This package holds no code. Most programs start with [latency.New] and the middleware in
// latency/latencyhttp. Five core packages build on one another, and each works without those
// listed after it:
//
//   - quantile: percentiles, exact or from a mergeable sketch.
//   - span: one request, with its stage timers carried in the context.
//   - slo: token-aware budgets, objectives, verdicts and error budgets.
//   - capacity: Little's law, instance plans, queue models and a rate meter.
//   - latency: the Recorder, which turns finished requests into a Snapshot.
//
// Data runs one way. A live span.Request ends as a span.Record, sinks such as the Recorder add
// Records up, and every report, page, exporter and test assertion reads the same Snapshot.
//
// The packages under those five add alerts (slo/alert), release checks (slo/check), an admission
// gate (capacity/admit), a load generator (capacity/load), findings (latency/diagnose) and
// adapters for HTTP, gRPC, unit tests, Prometheus, OpenTelemetry and the browser.
//
// [latency.New]: https://pkg.go.dev/github.com/inferlat/inferlat/latency#New
package inferlat
