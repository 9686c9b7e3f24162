// Package alert tells someone when a service is in trouble, and when it no longer is.
//
// Get a [Watcher] from a latency.Recorder, and run it. This turns on every preset, for a process that
// holds 120 QPS; leave Loads out if you do not know that figure:
//
//	watcher, err := rec.NewWatcher(alert.Config{Loads: alert.CapacityLevels(120)})
//	if err != nil {
//		log.Fatal(err)
//	}
//	go watcher.Watch(ctx, func(e alert.Event) { slog.Warn("alert", "event", e) })
//
// The function gets an [Event] once when an alert fires, and once when it resolves. [Watcher.Firing]
// lists the alerts that are on.
//
// # Rules
//
// There are six kinds of rule:
//
//   - [Burn]: an objective's error budget is going too fast.
//   - [Percentile]: a percentile is over its limit for some windows in a row.
//   - [Drop]: QPS is far under its baseline, or traffic has stopped.
//   - [Load]: the offered load is near a known capacity.
//   - [Stuck]: requests in flight have gone far too long without output.
//   - [Share]: too many requests are abandoned, invalid, shed or degraded, or fail after being deferred.
//
// Rules are plain data. In a [Config], nil means the presets and an empty list means none. The presets'
// limits suit a streamed model with short prompts, so edit them to suit yours:
//
//	percentiles := alert.DefaultPercentiles()
//	percentiles[0].Objective.Budget = slo.DefaultBudget() // execution_p99 now allows for long prompts
//
// A Watcher sees one process. For a fleet, package latencyprom writes the Burn, Stuck and Share alerts
// as Prometheus rules.
package alert
