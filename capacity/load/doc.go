// Package load tests how much traffic a server holds. It calls a function of yours at a chosen rate or
// concurrency, and judges the calls against objectives.
//
// # One run
//
// [Run] takes a [Config] and the function. Each call is a request: it can record stages, chunks and
// tokens through its context, and its error is the outcome.
//
//	result, err := load.Run(context.Background(), load.Config{
//		Schedule:   load.Poisson(500, 1),
//		Warmup:     20 * time.Millisecond,
//		Requests:   50,
//		Objectives: []slo.Objective{{Name: "chat", Budget: slo.Budget{Base: 30 * time.Second}, Target: 0.99}},
//	}, callModel)
//
// The server held the load if [Result.Met] is true and [Result.Overloaded] is false. Print the [Result]
// for a summary, which also says if the run was too short or the generator fell behind. For the full
// report, add a latency.Recorder to [Config.Sinks].
//
// # Open and closed loops
//
// With a [Schedule] from [Poisson], [Constant] or [Trace], the loop is open: it sends whether or not
// earlier requests have returned, as users do. It times each request from when it should have been sent,
// so a stall shows in every request that it held up.
//
// Without one, the loop is closed, and keeps [Config.Concurrency] requests in flight. That finds the most
// that a server can do, but hides stalls, so its percentiles are not what users would get.
//
// # Finding the limit
//
// [Search] raises and lowers the rate until it finds the highest that the server holds, which is
// [Results.Best]:
//
//	cfg := load.Config{Schedule: load.Poisson(10, 1), Warmup: 5 * time.Second, Duration: 30 * time.Second}
//	results, err := load.Search(context.Background(), cfg, callModel)
//	if err != nil {
//		log.Fatal(err)
//	}
//	if best, ok := results.Best(); ok {
//		fmt.Printf("holds %.1f QPS\n", best.QPS)
//	}
//
// [Sweep] instead does one run at each load that you list. If requests take many seconds, set
// [Config.Settle], so that either makes its runs long enough.
//
// The package keeps no clock of its own, so under [testing/synctest] minutes of traffic take a moment.
package load
