// Package slo judges requests against service level objectives.
//
// Each request is compared with its own budget when it ends, so a verdict is an exact count and not
// an estimate from a histogram.
//
// # Budgets
//
// A [Budget] is the time that a request may take, given its size. [DefaultBudget] is 200 ms, plus 15 ms
// for each 1,000 input tokens, and [Budget.For] works it out for one request. A long answer that is
// not streamed also needs time for its output:
//
//	budget := slo.DefaultBudget()
//	...
//	budget.PerOutputToken = 25 * time.Millisecond
//
// [FitBudget] finds the budget that measured requests just meet.
//
// # Objectives
//
// An [Objective] says what share of some requests must be good. It has a name, a [Measure], a budget
// and a target. A target of 0.99 makes the budget a p99:
//
//	objectives := []slo.Objective{
//		{Name: "first token", Op: "chat", Measure: slo.TTFT, Budget: slo.DefaultBudget(), Target: 0.99},
//		{Name: "no stalls", Op: "chat", Measure: slo.LongestGap, Budget: slo.Budget{Base: time.Second}, Target: 0.95},
//		{Name: "up", Measure: slo.Availability, Target: 0.999},
//	}
//
// The default measure is [ResponseTime]: the time to first token ([TTFT]) of a stream, and the [Total]
// of any other request. [TPOT] is the time per output token.
//
// Op, Model, Class and Labels (see [Labeled]) pick the requests, and an empty one picks all. Under HTTP
// middleware the op is the route's pattern, such as "POST /v1/chat/completions", or under the gin
// recipe "/v1/chat/completions".
//
// [ParseObjectives] reads objectives from JSON. [DefaultObjectives] apply where none are given.
//
// # Verdicts
//
// Most programs put their objectives in a latency.Config, and find a [Status] for each in the
// Recorder's Snapshot. Package latency/latencytest asserts the same objectives in a unit test. To judge
// requests without a Recorder, use an [Evaluator], which is a [span.Sink]:
//
//	judge, err := slo.NewEvaluator(slo.Config{}) // the default objectives
//	...
//	judge.Observe(&span.Record{Total: 600 * time.Millisecond, InputTokens: 32_768})
//	judge.Observe(&span.Record{Total: 600 * time.Millisecond, InputTokens: 512})
//	for _, status := range judge.Results().Objectives {
//		fmt.Println(status)
//	}
//
// That prints:
//
//	SLO "latency" missed queue-excluded: 1 of 2 requests over budget, 0 allowed
//	SLO "availability" met end-to-end: 0 of 2 requests failed, 0 allowed
//
// A Status always has two tallies of good and bad requests. The end-to-end one has the times that
// callers saw. The queue-excluded one takes each request's queue time out, and leaves rejected requests
// out. [Status.Verdict] comes from the binding tally, which is the end-to-end one unless the objective
// sets [Objective.ExcludeQueue], as the default "latency" does.
//
// An error, a timeout or a truncated stream is bad however fast it was. [Objective.Judge] has the rule
// for each outcome.
//
// # Error budgets
//
// The [ErrorBudget] in a Status covers a rolling period, 30 days by default. [ErrorBudget.Remaining] is
// the share of the allowed bad requests that is left, and [ErrorBudget.BurnRate] says how fast it is being
// spent. [Evaluator.SaveBudgets] and [Evaluator.RestoreBudgets] carry it over a restart.
//
// Package slo/alert raises alerts on the burn rate, and package slo/check accepts or rejects a test run.
//
// # When the answer is unknown
//
// Only [Met] is a pass, so test for that and not for the absence of [Missed].
//
//   - [NoData] means that no request was judged. Check that the objective's Op is that of your requests.
//   - [Inconclusive] means that there are too few requests for the [Objective.Confidence], or that some
//     are stuck in flight. [Status.Needed] says how many more good requests it would take.
//   - A request that cannot be judged, such as an unstreamed answer under a TTFT objective, is neither
//     good nor bad. [Status.LeftOut] counts those by their reason.
//   - A request without a token count gets only the base of its budget, and is counted in
//     [Status.NoTokenCount].
//
// # For adapters
//
// [Evaluator.ObserveVerdicts], [Evaluator.Overdue], [Evaluator.TallyAt], [Status.HoldBack],
// [Status.VerdictOn] and [Symptom.Judge] are for the Recorder, alerts and exporters. Most programs need
// none of them.
package slo
