package latencyotel

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/inferlat/inferlat/latency/internal/catalog"
	"github.com/inferlat/inferlat/quantile"
)

func (c collection) histogram(attrs attribute.Set, sample catalog.Sample) metricdata.ExponentialHistogramDataPoint[float64] {
	s := sample.Sketch
	p := metricdata.ExponentialHistogramDataPoint[float64]{
		Attributes: attrs, StartTime: c.start, Time: c.now,
		Count: s.Count(), ZeroCount: s.Zeros(), Sum: s.SumSeconds(),
		Min: metricdata.NewExtrema(s.Min().Seconds()), Max: metricdata.NewExtrema(s.Max().Seconds()),
	}
	p.Scale, p.PositiveBucket = buckets(s, c.cfg.MaxBuckets)
	for _, e := range sample.Exemplars {
		p.Exemplars = append(p.Exemplars, metricdata.Exemplar[float64]{
			Time: e.End, Value: e.Value.Seconds(), TraceID: e.TraceID[:], SpanID: e.SpanID[:],
		})
	}
	return p
}

// buckets returns the positive values of s at the finest scale that takes at most limit buckets.
// A limit of 0 means none.
func buckets(s *quantile.Sketch, limit int) (scale int32, out metricdata.ExponentialBucket) {
	shift, first, last := catalog.Coarsen(s, limit)
	if first > last {
		return int32(s.Scale()), out
	}
	out = metricdata.ExponentialBucket{Offset: int32(first), Counts: make([]uint64, last-first+1)}
	for b := range s.Buckets() {
		out.Counts[b.Index>>shift-first] += b.Count
	}
	return int32(s.Scale() - shift), out
}
