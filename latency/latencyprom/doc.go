// Package latencyprom exports a latency.Recorder to Prometheus:
//
//	prometheus.MustRegister(latencyprom.NewCollector(rec, latencyprom.Config{}))
//
// A sketch's buckets are those of a native histogram, so a percentile over a fleet is as accurate
// as one process's. Text scrapes get classic buckets, and sampled traces become exemplars.
//
// [WriteRules] makes recording and alert rules from the same objectives. docs/exporting.md lists the
// metrics, and docs/grafana.json is a dashboard of them.
package latencyprom
