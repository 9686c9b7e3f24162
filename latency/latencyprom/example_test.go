package latencyprom_test

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/span"
)

func ExampleNewCollector() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	prometheus.MustRegister(latencyprom.NewCollector(rec, latencyprom.Config{}))
	http.Handle("/metrics", promhttp.HandlerFor(prometheus.DefaultGatherer, promhttp.HandlerOpts{EnableOpenMetrics: true}))
}

func ExampleWriteText() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	rec.RegisterGauge("kv_cache_hit_ratio", func() float64 { return 0.83 })
	rec.Observe(&span.Record{Op: "embed", Model: "e5", Total: 80 * time.Millisecond})
	rec.Observe(&span.Record{Op: "embed", Model: "e5", Total: 420 * time.Millisecond})

	var text strings.Builder
	cfg := latencyprom.Config{Prefix: "llm", Buckets: []time.Duration{200 * time.Millisecond}}
	if err := latencyprom.WriteText(&text, rec.Snapshot(), cfg); err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(text.String()) {
		if strings.HasPrefix(line, "llm_request_duration") || strings.HasPrefix(line, "llm_kv") {
			fmt.Print(line)
		}
	}
	// Output:
	// llm_kv_cache_hit_ratio 0.83
	// llm_request_duration_seconds_bucket{kind="served",model="e5",op="embed",le="0.2"} 1
	// llm_request_duration_seconds_bucket{kind="served",model="e5",op="embed",le="+Inf"} 2
	// llm_request_duration_seconds_sum{kind="served",model="e5",op="embed"} 0.5
	// llm_request_duration_seconds_count{kind="served",model="e5",op="embed"} 2
}

func ExampleWriteRules() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	cfg := latencyprom.RulesConfig{Match: map[string]string{"job": "chat"}}
	if err := latencyprom.WriteRules(os.Stdout, rec.Evaluator().Objectives(), cfg); err != nil {
		log.Fatal(err)
	}
}
