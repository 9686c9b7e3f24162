package latencyotel_test

import (
	"context"
	"fmt"
	"log"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyotel"
	"github.com/inferlat/inferlat/span"
)

func ExampleNewProducer() {
	var exporter sdkmetric.Exporter // such as one from otlpmetrichttp.New
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}

	producer, err := latencyotel.NewProducer(rec, latencyotel.Config{Provider: "openai"})
	if err != nil {
		log.Fatal(err)
	}
	reader := sdkmetric.NewPeriodicReader(exporter, sdkmetric.WithProducer(producer))
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))

	_ = provider.Shutdown(context.Background()) // at exit; it exports once more
}

func ExampleProducer_Produce() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	producer, err := latencyotel.NewProducer(rec, latencyotel.Config{})
	if err != nil {
		log.Fatal(err)
	}
	rec.Observe(&span.Record{Op: "embeddings", Model: "e5", Total: 80 * time.Millisecond})
	rec.Observe(&span.Record{Op: "embeddings", Model: "e5", Total: 420 * time.Millisecond})

	scopes, _ := producer.Produce(context.Background())
	m := scopes[0].Metrics[0]
	p := m.Data.(metricdata.ExponentialHistogram[float64]).DataPoints[0]
	fmt.Println(m.Name, "has", p.Count, "values that add up to", p.Sum, m.Unit, "at scale", p.Scale)
	// Output: gen_ai.server.request.duration has 2 values that add up to 0.5 s at scale 6
}
