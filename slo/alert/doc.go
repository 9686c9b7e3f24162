// Package alert tells someone when a service is in trouble, and when it no longer is.
//
// A [Watcher] has six kinds of rule, all plain data with ready defaults:
//
//   - [Burn]: an objective's error budget is going too fast.
//   - [Percentile]: a percentile is over its limit for some windows in a row.
//   - [Drop]: QPS is far under its baseline, or traffic has stopped.
//   - [Load]: the offered load is near a known capacity.
//   - [Stuck]: requests in flight have gone far too long without output.
//   - [Share]: too many requests are abandoned, invalid, shed or degraded, or fail after being deferred.
//
// Most callers get one from latency.Recorder.NewWatcher and run [Watcher.Watch]. Alerts see one
// process; for a fleet, package latencyprom writes the Burn, Stuck and Share alerts as Prometheus rules.
package alert
