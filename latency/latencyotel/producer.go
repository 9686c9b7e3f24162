package latencyotel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/internal/catalog"
)

const scopeName = "github.com/inferlat/inferlat"

// Config sets up a [Producer]. The zero value is a good start.
type Config struct {
	// Provider is the gen_ai.provider.name of every series, such as "openai". "" means "_OTHER".
	Provider string

	// MaxBuckets is for a backend that limits the buckets of a histogram. One that would have more is
	// made coarser, which doubles its error at each step. 0 means no limit; otherwise it is at least 2.
	MaxBuckets int

	// MaxGroups exports the groups of latency.Config.GroupBy, as metrics whose names begin with
	// "inferlat.group.". It is the most groups that are ever exported by name for each key, in all
	// series together, up to 4,096; the rest are counted as "other". 0 exports none.
	MaxGroups int

	// LegacyClientNames names the durations of calls gen_ai.client.operation.*, as semantic
	// conventions 1.41.0 did, rather than gen_ai.client.inference.*.
	LegacyClientNames bool
}

// A Producer is an sdkmetric.Producer that takes one Snapshot of a Recorder for each collection.
// The SDK passes its metrics on as they are: views do not apply, and they stay cumulative.
//
// Make one with [NewProducer]. Any number of goroutines and readers may use it.
type Producer struct {
	source      *catalog.Source
	cfg         Config
	start       time.Time
	instruments []instrument
}

// NewProducer returns a Producer of rec, or an error that names what is wrong with its arguments.
func NewProducer(rec *latency.Recorder, cfg Config) (*Producer, error) {
	switch {
	case rec == nil:
		return nil, errors.New("latencyotel: the Recorder is nil")
	case cfg.MaxBuckets < 0 || cfg.MaxBuckets == 1:
		return nil, fmt.Errorf("latencyotel: MaxBuckets is %d, want 0 for no limit, or at least 2", cfg.MaxBuckets)
	case !text.IsName(cfg.Provider):
		return nil, fmt.Errorf("latencyotel: Provider is %q, want valid UTF-8 of at most %d bytes", text.Name(cfg.Provider), text.MaxName)
	}
	source, err := catalog.NewSource(rec.Snapshot, cfg.MaxGroups)
	if err != nil {
		return nil, fmt.Errorf("latencyotel: %w", err)
	}
	cfg.Provider = cmp.Or(cfg.Provider, unknown)

	// A backend takes a change of start time for a counter's reset. Replaying old requests moves
	// the Recorder's start, so the Producer reads it once.
	start := rec.Meter().Rates().Start
	if now := time.Now(); start.After(now) {
		start = now
	}
	return &Producer{source, cfg, start, instruments(cfg.LegacyClientNames)}, nil
}

// Produce returns the metrics since the Recorder was made, leaving out those that have no data.
// The result belongs to the caller, and the error is always nil.
func (p *Producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	c := collection{p, p.source.Read(), time.Now()}
	scope := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: scopeName}}
	add := func(name, unit, description string, data metricdata.Aggregation, points int) {
		if points > 0 {
			scope.Metrics = append(scope.Metrics, metricdata.Metrics{Name: name, Unit: unit, Description: description, Data: data})
		}
	}
	for _, in := range p.instruments {
		data, points := c.aggregate(in)
		add(in.name, in.unit, in.description, data, points)
	}

	// Users' names are values of an attribute, where any name is valid and none can collide.
	var gauges metricdata.Gauge[float64]
	for _, g := range c.snap.Gauges {
		gauges.DataPoints = append(gauges.DataPoints, point(c, attribute.NewSet(attribute.String("inferlat.gauge.name", g.Name)), g.Value()))
	}
	add("inferlat.gauge", "", "The gauges that the application registered.", gauges, len(gauges.DataPoints))
	return []metricdata.ScopeMetrics{scope}, nil
}

// A collection is one call of Produce.
type collection struct {
	*Producer
	snap catalog.Reading
	now  time.Time
}

// aggregate returns an instrument's data and the number of its points.
func (c collection) aggregate(in instrument) (data metricdata.Aggregation, points int) {
	switch typ := in.sources[0].Type; {
	case typ == catalog.Histogram:
		list := collect(c, in, c.histogram)
		return metricdata.ExponentialHistogram[float64]{DataPoints: list, Temporality: metricdata.CumulativeTemporality}, len(list)
	case in.unit == ratio || in.unit == seconds:
		list := collect(c, in, func(attrs attribute.Set, s catalog.Sample) metricdata.DataPoint[float64] {
			return point(c, attrs, s.Value)
		})
		if typ == catalog.Counter {
			return metricdata.Sum[float64]{DataPoints: list, Temporality: metricdata.CumulativeTemporality, IsMonotonic: true}, len(list)
		}
		return metricdata.Gauge[float64]{DataPoints: list}, len(list)
	default: // a count, which adds up over instances even if it can go down
		list := collect(c, in, func(attrs attribute.Set, s catalog.Sample) metricdata.DataPoint[int64] {
			return point(c, attrs, int64(s.Value))
		})
		return metricdata.Sum[int64]{DataPoints: list, Temporality: metricdata.CumulativeTemporality, IsMonotonic: typ == catalog.Counter}, len(list)
	}
}

func collect[P any](c collection, in instrument, point func(attribute.Set, catalog.Sample) P) (points []P) {
	for _, from := range in.sources {
		from.Read(c.snap, func(s catalog.Sample, labels ...string) {
			if in.kind == "" || in.kind == labels[0] {
				points = append(points, point(in.attributes(from, labels, c.cfg.Provider), s))
			}
		})
	}
	return points
}

func point[N int64 | float64](c collection, attrs attribute.Set, v N) metricdata.DataPoint[N] {
	return metricdata.DataPoint[N]{Attributes: attrs, StartTime: c.start, Time: c.now, Value: v}
}
