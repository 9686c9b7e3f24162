// Package latency sums up requests. A [Recorder] takes them in, and a [Snapshot] says how slow they
// were, where the slow ones spent their time, whether the objectives hold and what load there is.
//
// # Recording
//
// Make one Recorder for the process, with [New]. It runs no goroutine, and its memory is bounded:
//
//	rec, err := latency.New(latency.Config{})
//
// The zero [Config] has two objectives. By the first, 99% of requests respond within 200 ms plus 15 ms
// for each 1,000 input tokens, not counting queue time. By the second, 99.9% succeed. Set
// [Config.Objectives] for your own; package [slo] explains them.
//
// In a server, give the Recorder to the middleware of package [latency/latencyhttp] or
// [latency/latencygrpc], which starts and ends each request. Anywhere else, call [Recorder.Start].
// Either way the context carries the request, and package [span] adds stages and tokens to it:
//
//	ctx, req := rec.Start(context.Background(), "embed")
//	req.SetInputTokens(2048)
//	model := span.Time(ctx, span.Inference)
//	time.Sleep(5 * time.Millisecond)
//	model.End()
//	req.End()
//
// "embed" is the op, the name of the operation. [Recorder.StartCall] starts a request that this process
// sends to another, and [Recorder.Observe] takes one that has already ended.
//
// # Reading the figures
//
// [Recorder.Snapshot] covers everything since New, and [Recorder.Recent] the last 5 minutes. Print a
// Snapshot for the whole report, or give it to json.Marshal:
//
//	fmt.Print(rec.Snapshot())
//
// The requests of one op and one model form a [Series]. [Snapshot.Select] adds up the series that you
// name, where "" stands for any. Under HTTP middleware the op is the route's pattern, such as
// "POST /v1/chat/completions", or under the gin recipe "/v1/chat/completions".
//
//	snap := rec.Snapshot()
//	chat := snap.Select("chat", "") // all its models
//	p99, err := chat.TTFT.Quantile(0.99)
//
// Each measure of a Series is a [quantile.Sketch]. [Series.Total] has the total times of the requests
// that ended ok, [Series.TTFT] the times to first token, [Series.TPOT] the times per output token, and
// [Series.Stage] the times of one stage.
//
// [Snapshot.Met] reports whether every objective holds, and [Snapshot.Status] gives the standing of one.
// [Snapshot.Rates] has the requests and tokens a second.
//
// Packages [latency/latencyprom] and [latency/latencyotel] export the same figures, and
// [latency/latencyui] shows them on a live page. Package [latency/latencytest] asserts budgets in unit tests.
//
// # Finding out why it is slow
//
// [Series.TotalShares] and [Series.TTFTShares] say in which stages the requests between two quantiles
// spent their time. For the slowest 1%:
//
//	shares, err := chat.TTFTShares(0.99, 1)
//
// [Snapshot.Slowest] and [Snapshot.Failures] return whole requests, which print as waterfalls. Package
// [latency/diagnose] turns a Snapshot into findings in words.
//
// To see which tenant or replica is slow, put a label on each request with [span.Request.SetLabel], and
// list its key in [Config.GroupBy]. [Series.By] then returns a [Group] for each value:
//
//	rec, err := latency.New(latency.Config{GroupBy: []string{"tenant", "replica"}})
//	...
//	for _, g := range rec.Snapshot().Select("chat", "").By("tenant") {
//		fmt.Printf("%s: %d requests, %.0fs in the model\n", g.Value, g.Outcomes.Total(), g.ModelSeconds)
//	}
//
// [Recorder.NewWatcher] raises alerts, as when an error budget burns too fast or requests hang.
//
// # Capacity
//
// For the headroom of an LLM engine, which batches its requests, add a Sink of package [capacity/engine]
// to [Config.Sinks]. For a service whose requests take the same time at any load, [Snapshot.Plan] says
// how many instances a load needs.
//
// # Several instances
//
// A Recorder sees one process. Send each instance's Snapshot with [Snapshot.MarshalBinary], and add
// them up with [Snapshot.Merge]. The sum has the percentiles of one Recorder that saw every request.
//
// # When the answer is unknown
//
//   - Select never returns nil. If nothing matches, or no request had a measure, the sketch is empty and
//     its quantiles are the error [quantile.ErrEmpty]. The report leaves such a measure out.
//   - Met is false while any objective has judged no request, and while any request is stuck.
//   - A request that is stuck in flight has no time yet, so it is in no percentile. [Snapshot.Stuck]
//     reports such requests.
//   - Series, stages and groups past their limits are counted under the name "other".
//   - [Snapshot.Anomalies] counts input that was clamped, dropped or not read. Look there first if a
//     figure seems wrong.
//
// # For adapters
//
// [Measures], [MeasureNamed] and [Counters] list the sketches and sums of a Series, so that an exporter
// can loop over them. [Series.GroupKeys], [Series.LoadBeside], [Series.Symptom], [Snapshot.Symptom],
// [Snapshot.InputObjective], [Point] and [Exemplar] serve the exporters, the findings and the live page.
// Most programs need none of them.
//
// [latency/latencyhttp]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencyhttp
// [latency/latencygrpc]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencygrpc
// [latency/latencyprom]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencyprom
// [latency/latencyotel]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencyotel
// [latency/latencyui]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencyui
// [latency/latencytest]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencytest
// [latency/diagnose]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/diagnose
// [capacity/engine]: https://pkg.go.dev/github.com/inferlat/inferlat/capacity/engine
package latency
