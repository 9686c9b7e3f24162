// Package latencyprom exports a latency.Recorder to Prometheus.
//
// Register a [Collector], and serve the registry as usual:
//
//	prometheus.MustRegister(latencyprom.NewCollector(rec, latencyprom.Config{}))
//	http.Handle("/metrics", promhttp.HandlerFor(prometheus.DefaultGatherer, promhttp.HandlerOpts{EnableOpenMetrics: true}))
//
// docs/exporting.md lists the metrics, and docs/grafana.json is a dashboard of them. Sampled traces
// become exemplars. [WriteText] writes the same metrics from a Snapshot, with no server.
//
// # Histograms
//
// Have Prometheus scrape native histograms: set scrape_native_histograms in version 3.8 or later, or
// pass --enable-feature=native-histograms to an earlier one. They keep the Recorder's own buckets, so
// a percentile over a whole fleet is within 1.1%. Otherwise Prometheus gets the classic buckets of
// [Config.Buckets], and by default a percentile can be off by a factor of two.
//
// # Alerts for a fleet
//
// [WriteRules] writes a rule file with the burn rates, error budgets and alerts of the Recorder's
// objectives, added up over all instances:
//
//	cfg := latencyprom.RulesConfig{Match: map[string]string{"job": "chat"}}
//	if err := latencyprom.WriteRules(os.Stdout, rec.Evaluator().Objectives(), cfg); err != nil {
//		log.Fatal(err)
//	}
package latencyprom
