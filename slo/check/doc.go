// Package check accepts or rejects a release from its test runs.
//
// A [Collector] turns requests into a [Run]. It is a span.Sink, so put it among the Sinks of a
// latency.Recorder or of a load run. Three checks read runs, and each returns a [Report]. Print that, or
// call [Report.Err], which is nil only for a pass. No data is never a pass, and all three judge
// end-to-end time, queueing included.
//
// # Does the service meet a requirement?
//
// [Accept] holds the run of a Collector c to a [Requirement]:
//
//	report, err := check.Accept(check.Requirement{
//		Total:        check.Limits{0.5: 600 * time.Millisecond, 0.99: 2 * time.Second},
//		QPS:          30,
//		For:          5 * time.Minute,
//		MaxErrorRate: 0.001,
//		Gauges:       map[string]float64{"gpu_memory": 0.85},
//	}, c.Run())
//
// The error is for a requirement or a run that is not valid. A miss is in the report.
//
// # Is it slower than the last version?
//
// Save each release's Run with json.Marshal, and give the next release the same load. [Compare] reports
// a figure that rose by 5% and by more than chance:
//
//	baseline, err := check.ParseRun(saved)
//	if err != nil {
//		log.Fatal(err)
//	}
//	report, err := check.Compare(baseline, candidate, check.Config{})
//
// # Does it get worse over time?
//
// [Drift] looks for a trend over one long run under steady load, in the percentiles and in the readings
// given to [Collector.AddReading], such as of memory:
//
//	report, err := check.Drift(c.Run(), check.Config{})
package check
