package latencyprom

import (
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/inferlat/inferlat/latency/internal/catalog"
	"github.com/inferlat/inferlat/quantile"
)

// A bound is the top of a classic bucket. It is compared with a sketch's buckets by index alone,
// so a value never moves from one classic bucket to another between scrapes.
type bound struct {
	seconds float64
	index   int // of the sketch bucket that holds it, at finestScale
}

// finestScale is the highest scale that a sketch can have: 2^8 buckets to each doubling.
const finestScale = 8

func powerOfTwo(power int) bound { return bound{math.Ldexp(1, power), power<<finestScale - 1} }

func boundAt(d time.Duration) bound {
	const finestError = 0.0014        // gives a sketch of finestScale
	s, _ := quantile.New(finestError) // a valid accuracy, so there is no error
	s.Add(d)
	return bound{d.Seconds(), slices.Collect(s.Buckets())[0].Index}
}

// covers reports whether a sketch's bucket counts towards the classic bucket that ends at b.
func (b bound) covers(bucket quantile.Bucket) bool {
	return bucket.Index <= b.index>>(finestScale-bucket.Scale)
}

func exemplar(e catalog.Exemplar) *dto.Exemplar {
	return &dto.Exemplar{
		Label: []*dto.LabelPair{
			{Name: new("span_id"), Value: new(e.SpanID.String())},
			{Name: new("trace_id"), Value: new(e.TraceID.String())},
		},
		Value: new(e.Value.Seconds()), Timestamp: timestamppb.New(e.End),
	}
}

// A histogramMetric has native and classic buckets at once, which no constant metric of the
// client library does. Each Write builds its result anew, so that callers may add to it.
type histogramMetric struct {
	catalog.Sample
	desc      *prometheus.Desc
	labels    []string
	bounds    []bound
	maxNative int
}

func (m *histogramMetric) Desc() *prometheus.Desc { return m.desc }

func (m *histogramMetric) Write(out *dto.Metric) error {
	s := m.Sketch
	steps := 0
	if m.maxNative > 0 {
		steps, _, _ = catalog.Coarsen(s, m.maxNative)
	}
	h := &dto.Histogram{
		SampleCount: new(s.Count()), SampleSum: new(s.SumSeconds()), Schema: new(int32(s.Scale() - steps)),
		ZeroThreshold: new(float64(prometheus.DefNativeHistogramZeroThreshold)), ZeroCount: new(s.Zeros()),
	}
	classic := make([]uint64, len(m.bounds)+1) // the last is +Inf
	classic[0] = s.Zeros()
	native, at := nativeBuckets{h: h}, 0
	for b := range s.Buckets() {
		native.add(b.Index>>steps+1, int64(b.Count)) // Prometheus numbers a bucket one higher than a sketch does
		for at < len(m.bounds) && !m.bounds[at].covers(b) {
			at++
		}
		classic[at] += b.Count
	}
	m.setClassic(h, classic)
	m.setExemplars(h)
	out.Label, out.Histogram = prometheus.MakeLabelPairs(m.desc, m.labels), h
	return nil
}

// setClassic gives h its classic buckets. It makes counts cumulative, and h keeps pointers into it.
func (m *histogramMetric) setClassic(h *dto.Histogram, counts []uint64) {
	n := len(m.bounds)
	buckets, tops := make([]dto.Bucket, n), make([]float64, n)
	h.Bucket = make([]*dto.Bucket, n)
	for i, b := range m.bounds {
		counts[i+1] += counts[i]
		tops[i] = b.seconds
		buckets[i].UpperBound, buckets[i].CumulativeCount = &tops[i], &counts[i]
		h.Bucket[i] = &buckets[i]
	}
}

// setExemplars gives the native histogram every exemplar, and each classic bucket its latest.
func (m *histogramMetric) setExemplars(h *dto.Histogram) {
	for _, e := range m.Exemplars {
		proto := exemplar(e)
		h.Exemplars = append(h.Exemplars, proto)
		i := slices.IndexFunc(h.Bucket, func(b *dto.Bucket) bool { return proto.GetValue() <= b.GetUpperBound() })
		if i < 0 {
			i = len(h.Bucket)
			h.Bucket = append(h.Bucket, &dto.Bucket{UpperBound: new(math.Inf(1)), CumulativeCount: h.SampleCount})
		}
		h.Bucket[i].Exemplar = proto
	}
}

// nativeBuckets writes rising buckets as runs of indexes, and each count as its difference from the last.
type nativeBuckets struct {
	h      *dto.Histogram
	length *uint32 // of the current run
	next   int     // the index that would continue it
	last   int64
}

func (n *nativeBuckets) add(index int, count int64) {
	const maxFill = 2 // empty buckets that cost less than a new run
	if n.length != nil && index < n.next {
		// At a coarser schema, several of a sketch's buckets fall into one.
		n.h.PositiveDelta[len(n.h.PositiveDelta)-1] += count
		n.last += count
		return
	}
	if n.length == nil || index-n.next > maxFill {
		n.length = new(uint32)
		n.h.PositiveSpan = append(n.h.PositiveSpan, &dto.BucketSpan{Offset: new(int32(index - n.next)), Length: n.length})
		n.next = index
	}
	for n.next < index {
		n.push(0)
	}
	n.push(count)
}

func (n *nativeBuckets) push(count int64) {
	n.h.PositiveDelta = append(n.h.PositiveDelta, count-n.last)
	n.last = count
	n.next++
	*n.length++
}
