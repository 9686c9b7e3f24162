// Package latency is the front door: a [Recorder] takes in requests, and a [Snapshot] says how slow
// they were, where the slow ones spent their time, whether the objectives hold and what load there is.
//
// Start each request with [Recorder.Start], or let the middleware in latencyhttp or latencygrpc do
// it, and time its stages with package span. Everything that shows a number reads a Snapshot: the
// report, the live page, the exporters and the assertions for tests.
package latency
