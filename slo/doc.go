// Package slo judges requests against service level objectives.
//
// An [Objective] picks requests, a measure, a [Budget] that may grow with the prompt, and a target
// such as 99%. An [Evaluator] compares each request with its own budget as it ends, so a verdict
// is an exact count, not an estimate from a histogram. Its [Status] always has two tallies,
// end-to-end and queue-excluded, and a rolling [ErrorBudget]. No data is never a pass.
//
// A latency.Recorder has an Evaluator built in. Package alert pages on its burn rate, and package
// check accepts or rejects a test run.
package slo
