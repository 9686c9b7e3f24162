// Package diagnose says why a service is slow, what has changed, and what would help. It reads a
// [latency.Snapshot], so it works alike on a running service, a stored snapshot and a merged fleet.
//
// # What is wrong
//
// [Findings] returns what a Snapshot shows to be wrong, the most important first. A healthy service
// gets none. For a running service use the recent window, since over a long time an incident is
// averaged away:
//
//	for _, f := range diagnose.Findings(rec.Recent()) {
//		fmt.Println(f)
//	}
//
// A [Finding] prints as a statement, such as "chat: requests lose much of their time in the queue",
// with its evidence and the usual remedy. That wording may change, so in code match on its [Rule],
// such as [QueueHigh], [SlowExecution] or [StuckRequests].
//
// The findings can only be as precise as the stages that are timed: see [span.Time]. [NewReport] puts
// them on top of the Snapshot's percentiles, to print or to give to json.Marshal:
//
//	fmt.Print(diagnose.NewReport(rec.Snapshot()))
//
// # What changed
//
// [Changes] compares two Snapshots, and splits a rise or a fall in latency among its causes, such as
// [LongerInputs], [LongerOutputs], [MoreLoad] and [SlowerStage]. [Finding.Effect] is what each adds to
// the mean total:
//
//	for _, change := range diagnose.Changes(before, after) {
//		fmt.Println(change.Rule, change.Effect.Round(time.Millisecond))
//	}
//
// The two must not share requests. [latency.Recorder.Periods] gives such a pair from a running service.
//
// # What would help
//
// [WhatIf] predicts the percentiles, and how well each objective would be met, if some stages became
// faster. It returns a [Prediction] for each [Change], with the most time saved for its cost first.
// Set [Config.Slots] to how many requests run at once, so that it works out the shorter queue too:
//
//	predictions, err := diagnose.WhatIf(rec.Snapshot(), diagnose.Config{Slots: 1},
//		diagnose.Change{Name: "faster GPU", Stages: []string{span.Prefill, span.Decode}, Speedup: 2, Cost: 10},
//		diagnose.Change{Name: "prefix cache", Stages: []string{span.Prefill}, Speedup: 3, Cost: 2},
//	)
//
// WhatIf assumes that a stage's time does not depend on the load. For an engine that batches, and for
// how much more load fits, see [github.com/inferlat/inferlat/capacity/engine].
//
// Nothing in this package changes a Snapshot, and any number of goroutines may call any of it. The
// thresholds, methods and measured errors are in docs/diagnosing.md and docs/changes.md.
package diagnose
