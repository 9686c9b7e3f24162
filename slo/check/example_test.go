package check_test

import (
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

func ExampleAccept() {
	var c check.Collector // a span.Sink: put &c among the Sinks of a Recorder or a load run
	queue{requests: 10_000}.serve(c.Observe)
	c.AddReading("gpu_memory", 0.91)

	report, err := check.Accept(check.Requirement{
		Total:        check.Limits{0.5: 600 * time.Millisecond, 0.99: 2 * time.Second},
		QPS:          30,
		For:          5 * time.Minute,
		MaxErrorRate: 0.001,
		Gauges:       map[string]float64{"gpu_memory": 0.85},
	}, c.Run())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
	// Output:
	// acceptance check: missed
	//   met     total p50         214ms, limit 600ms
	//   met     total p99         652ms, limit 2s
	//   met     QPS               32.3, want 30
	//   met     duration          5m9s, want 5m
	//   met     errors            0% (0 of 10000), limit 0.1%
	//   MISSED  gauge gpu_memory  peak 0.91, limit 0.85
}

func ExampleRequirement_Warnings() {
	req, err := check.ParseRequirement([]byte(`{"total": {"p50": "600ms", "p99": "2s"}, "concurrency": 100, "qps": 50}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(req.Warnings()[0])
	// Output:
	// by Little's law, 50 QPS at concurrency 100 is a mean latency of 2s, but the limits allow about 1.3s: a run that meets them at that concurrency does 76.9 QPS or more
}

func ExampleCompare() {
	lastRelease := queue{seed: 1, requests: 10_000}.run()
	candidate := queue{seed: 2, requests: 10_000, slower: 0.2}.run()

	saved, err := json.Marshal(lastRelease) // keep this in a file
	if err != nil {
		log.Fatal(err)
	}
	baseline, err := check.ParseRun(saved)
	if err != nil {
		log.Fatal(err)
	}
	report, err := check.Compare(baseline, candidate, check.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
	// Output:
	// regression check: missed
	//   MISSED  total p50  211ms to 254ms (+20%), Mann-Whitney p<0.001 on 16 and 16 groups
	//   MISSED  total p99  652ms to 759ms (+16%), Mann-Whitney p<0.001 on 16 and 16 groups
	//   met     errors     0% to 0%
}

func ExampleDrift() {
	var c check.Collector
	queue{requests: 50_000}.serve(func(rec *span.Record) {
		c.Observe(rec)
		leaked := 0.3 * rec.Start.Sub(after(0)).Hours()
		c.AddReadingAt("gpu_memory", 0.6+leaked, rec.Start)
	})

	report, err := check.Drift(c.Run(), check.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
	// Output:
	// drift check: missed
	//   met     total p50         214ms to 214ms (+0%), 0s an hour, Mann-Kendall p=0.5
	//   met     total p99         633ms to 656ms (+4%), 53.5ms an hour, Mann-Kendall p=0.248
	//   MISSED  gauge gpu_memory  0.603 to 0.731 (+21%), 0.3 an hour, Mann-Kendall p<0.001
}
