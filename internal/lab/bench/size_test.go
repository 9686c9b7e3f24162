package bench

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	hdr "github.com/HdrHistogram/hdrhistogram-go"
	vm "github.com/VictoriaMetrics/metrics"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/quantile"
)

// A summary is one library's summary of some durations.
type summary struct {
	add     func(time.Duration)
	p99     func() float64 // seconds, as the library or its query language gives it
	encoded func() []byte  // nil if it has no such form
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func summaries(tb testing.TB) map[string]func() summary {
	dd := func(s *ddsketch.DDSketch) summary {
		return summary{
			func(d time.Duration) { _ = s.Add(d.Seconds()) },
			func() float64 { return must(s.GetValueAtQuantile(0.99)) },
			func() (b []byte) { s.Encode(&b, false); return b },
		}
	}
	return map[string]func() summary{
		"inferlat": func() summary {
			s := new(quantile.Sketch)
			return summary{s.Add, func() float64 { return must(s.Quantile(0.99)).Seconds() }, func() []byte { return must(s.MarshalBinary()) }}
		},
		"sketches-go":         func() summary { return dd(defaultDDSketch(tb)) },
		"sketches-go-fastest": func() summary { return dd(fastDDSketch(tb)) },
		"hdr": func() summary {
			h := newHDR()
			return summary{
				func(d time.Duration) { _ = h.RecordValue(int64(d)) },
				func() float64 { return time.Duration(h.ValueAtQuantile(99)).Seconds() },
				func() []byte { return must(h.Encode(hdr.V2CompressedEncodingCookieBase)) },
			}
		},
		"prometheus-native":  func() summary { return promSummary(native()) },
		"prometheus-classic": func() summary { return promSummary(prometheus.HistogramOpts{Name: "seconds"}) },
		"victoriametrics":    victoriaSummary,
	}
}

type bucket struct{ lo, hi, count float64 }

// interpolated is histogram_quantile(0.99, ...): linear within the bucket that holds the rank.
func interpolated(buckets []bucket) float64 {
	rank := 0.0
	for _, b := range buckets {
		rank += 0.99 * b.count
	}
	for _, b := range buckets {
		if rank <= b.count {
			return b.lo + (b.hi-b.lo)*rank/b.count
		}
		rank -= b.count
	}
	return math.NaN()
}

func promSummary(opts prometheus.HistogramOpts) summary {
	h := prometheus.NewHistogram(opts)
	read := func() *dto.Histogram {
		var m dto.Metric
		return must(&m, h.Write(&m)).GetHistogram()
	}
	p99 := func() float64 {
		m := read()
		buckets, seen := []bucket{{count: float64(m.GetZeroCount())}}, uint64(0)
		index, count, deltas := 0.0, int64(0), m.GetPositiveDelta()
		for _, s := range m.GetPositiveSpan() {
			index += float64(s.GetOffset())
			for range s.GetLength() {
				count, deltas = count+deltas[0], deltas[1:]
				buckets = append(buckets, bucket{math.Exp2((index - 1) / 64), math.Exp2(index / 64), float64(count)})
				index++
			}
		}
		for _, b := range m.GetBucket() {
			buckets = append(buckets, bucket{buckets[len(buckets)-1].hi, b.GetUpperBound(), float64(b.GetCumulativeCount() - seen)})
			seen = b.GetCumulativeCount()
		}
		if top := buckets[len(buckets)-1].hi; len(m.GetBucket()) > 0 {
			buckets = append(buckets, bucket{top, top, float64(m.GetSampleCount() - seen)})
		}
		return interpolated(buckets)
	}
	return summary{func(d time.Duration) { h.Observe(d.Seconds()) }, p99, func() []byte { return must(proto.Marshal(read())) }}
}

func victoriaSummary() summary {
	h := new(vm.Histogram)
	return summary{add: func(d time.Duration) { h.Update(d.Seconds()) }, p99: func() float64 {
		var buckets []bucket
		h.VisitNonZeroBuckets(func(bounds string, count uint64) {
			b := bucket{count: float64(count)}
			must(fmt.Sscanf(dots.Replace(bounds), "%g %g", &b.lo, &b.hi))
			buckets = append(buckets, b)
		})
		return interpolated(buckets)
	}}
}

var dots = strings.NewReplacer("...", " ")

func liveHeap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

// sizes reports each summary's memory, encoded size and p99 error for some values. It times nothing.
func sizes(b *testing.B, values []time.Duration) {
	exact := must(quantile.Exact(values, 0.99)).Seconds()
	for name, create := range summaries(b) {
		b.Run(name, func(b *testing.B) {
			all, before := make([]summary, 50), liveHeap()
			for i := range all {
				all[i] = create()
				for _, v := range values {
					all[i].add(v)
				}
			}
			b.ReportMetric((liveHeap()-before)/float64(len(all)), "heap-bytes")
			b.ReportMetric(100*math.Abs(all[0].p99()/exact-1), "p99-error-%")
			if all[0].encoded != nil {
				b.ReportMetric(float64(len(all[0].encoded())), "encoded-bytes")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func BenchmarkSizeOfLatencies(b *testing.B) { sizes(b, dataset.Latencies(1, numValues)) }

func BenchmarkSizeOfRealGaps(b *testing.B) {
	var gaps []time.Duration
	for _, request := range dataset.JSON[struct{ ITLs [][]float64 }](b, "data/vllm-gaps/h100_16qps.json").ITLs {
		for _, seconds := range request {
			gaps = append(gaps, time.Duration(seconds*1e9))
		}
	}
	require.Len(b, gaps, 120_017)
	sizes(b, gaps)
}
