package latency_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func ExampleSeries_By() {
	rec, err := latency.New(latency.Config{GroupBy: []string{"tenant", "replica"}})
	if err != nil {
		log.Fatal(err)
	}
	serveTenants(rec)

	for _, g := range rec.Snapshot().Select("chat", "").By("tenant") {
		fmt.Printf("%s: %d requests, %.0fs in the model\n", g.Value, g.Outcomes.Total(), g.ModelSeconds)
	}
	// Output:
	// acme: 75 requests, 150s in the model
	// globex: 25 requests, 5s in the model
}

func serveTenants(rec *latency.Recorder) {
	for i := range 100 {
		tenant, total := "acme", 2*time.Second
		if i%4 == 0 {
			tenant, total = "globex", 200*time.Millisecond
		}
		start := time.Now().Add(-total)
		ctx, req := rec.StartAt(context.Background(), "chat", start)
		span.FromContext(ctx).SetLabel("tenant", tenant)
		req.EndAt(start.Add(total))
	}
}

func ExampleConfig_objectiveForOneTenant() {
	acme := slo.Objective{
		Name:    "acme",
		Labels:  slo.Labeled(map[string]string{"tenant": "acme"}),
		Measure: slo.Total, Budget: slo.Budget{Base: time.Second}, Target: 0.99,
	}
	rec, err := latency.New(latency.Config{Objectives: []slo.Objective{acme}})
	if err != nil {
		log.Fatal(err)
	}
	serveTenants(rec)
	fmt.Println(rec.Snapshot().Objectives[0].EndToEnd.Bad, "late")
	// Output: 75 late
}

func ExampleMeasures() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	serveTenants(rec)
	chat := rec.Snapshot().Select("chat", "")
	for _, m := range latency.Measures() {
		if m.Useful(chat) {
			fmt.Println(m.Name, m.In(chat).Max())
		}
	}
	// Output: total 2s
}
