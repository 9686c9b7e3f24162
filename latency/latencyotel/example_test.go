package latencyotel_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyotel"
	"github.com/inferlat/inferlat/span"
)

func ExampleNewProducer() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	exporter := printer{} // in production, one from otlpmetrichttp.New or the like

	producer, err := latencyotel.NewProducer(rec, latencyotel.Config{Provider: "openai", MaxBuckets: 160})
	if err != nil {
		log.Fatal(err)
	}
	reader := sdkmetric.NewPeriodicReader(exporter, sdkmetric.WithProducer(producer))
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))

	rec.Observe(&span.Record{Op: "embeddings", Model: "e5", Total: 80 * time.Millisecond})
	rec.Observe(&span.Record{Op: "embeddings", Model: "e5", Total: 420 * time.Millisecond})
	if err := provider.Shutdown(context.Background()); err != nil { // exports once more
		log.Fatal(err)
	}
	// Output: gen_ai.server.request.duration: 2 values that add up to 0.5 s, at scale 6
}

// printer is an exporter that prints the GenAI histograms.
type printer struct{ sdkmetric.Exporter }

func (printer) Shutdown(context.Context) error { return nil }

func (printer) Temporality(k sdkmetric.InstrumentKind) metricdata.Temporality {
	return sdkmetric.DefaultTemporalitySelector(k)
}

func (printer) Export(_ context.Context, all *metricdata.ResourceMetrics) error {
	for _, m := range all.ScopeMetrics[0].Metrics {
		if h, ok := m.Data.(metricdata.ExponentialHistogram[float64]); ok && strings.HasPrefix(m.Name, "gen_ai.") {
			p := h.DataPoints[0]
			fmt.Printf("%s: %d values that add up to %v %s, at scale %d\n", m.Name, p.Count, p.Sum, m.Unit, p.Scale)
		}
	}
	return nil
}
