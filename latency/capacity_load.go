package latency

import (
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/queueing"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/span"
)

// sustained returns the highest rate over a run of the Timeline's steps that lasts about twice the
// mean service time, and that run's length. It returns zeros if the busiest second is the better
// figure: for short requests, and for steps so long that they would hide a burst.
func (s *Snapshot) sustained(meanService time.Duration) (qps float64, over time.Duration) {
	window, ok := queueing.PeakWindow(meanService)
	if !ok || len(s.Timeline) == 0 {
		return 0, 0
	}
	step := s.Timeline[0].step()
	if step <= 0 || step/2 > window || window > s.Rates.Period()/2 {
		return 0, 0
	}
	steps := max(int(window/step), 1)
	var ended, most uint64
	for i := range s.Timeline {
		ended += s.Timeline[i].Ended
		if i >= steps {
			ended -= s.Timeline[i-steps].Ended
		}
		most = max(most, ended)
	}
	// The Timeline counts requests as they end, which in an overload is slower than they arrive.
	over = time.Duration(steps) * step
	qps = max(float64(most)/over.Seconds(), s.Rates.Offered())
	if qps >= s.Rates.Peak {
		return 0, 0
	}
	return qps, over
}

// slowdown returns a warning if, in some series, the sampled requests took longer when more ran beside them.
func (s *Snapshot) slowdown() (warning string, found bool) {
	sample := s.Sample()
	for i := range s.Series {
		warning, found = queueing.Slowdown(s.Series[i].timesByLoad(sample))
		if found {
			break
		}
	}
	return warning, found
}

// timesByLoad returns the load and the service time of the series' ok requests in a sample. The
// lengths of answers vary enough to hide a slowdown in so few requests, so where all are known, each
// time is scaled to the mean length.
func (s *Series) timesByLoad(sample []*span.Record) []stats.Point {
	var points []stats.Point
	var lengths []float64
	for _, rec := range sample {
		if rec.Outcome != span.OK || rec.Op != s.Op || rec.Model != s.Model || rec.Kind != s.Kind {
			continue
		}
		beside, known := s.LoadBeside(rec, rec.Waited(span.QueueTime), rec.Total)
		if known {
			points = append(points, stats.Point{X: 1 + beside.Requests, Y: float64(rec.Excluding(span.QueueTime).Total())})
			lengths = append(lengths, float64(rec.OutputTokens))
		}
	}
	if len(lengths) == 0 || slices.Contains(lengths, 0) {
		return points
	}
	meanLength := stats.Mean(lengths)
	for i := range points {
		points[i].Y *= meanLength / lengths[i]
	}
	return points
}
