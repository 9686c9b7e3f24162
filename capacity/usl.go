package capacity

import (
	"fmt"
	"math"

	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
)

// USL is Gunther's Universal Scalability Law, which gives the throughput at concurrency N:
//
//	Gamma x N / (1 + Alpha x (N-1) + Beta x N x (N-1))
type USL struct {
	Alpha float64 `json:"alpha"` // contention: the share of the work that is serial, 0 to 1
	Beta  float64 `json:"beta"`  // coherency: the cost of each pair of requests, which makes throughput fall
	Gamma float64 `json:"gamma"` // QPS at concurrency 1
	R2    float64 `json:"r2"`    // the share of the variance in QPS that the fit explains
}

// QPS returns the throughput that the law predicts.
func (u USL) QPS(concurrency float64) float64 {
	n := concurrency
	if n <= 0 {
		return 0
	}
	return u.Gamma * n / (1 + u.Alpha*(n-1) + u.Beta*n*(n-1))
}

// Peak returns the concurrency with the highest throughput, sqrt((1 - Alpha) / Beta) and at least 1.
// It reports false if Beta is 0, when throughput never falls.
func (u USL) Peak() (concurrency float64, ok bool) {
	if u.Beta <= 0 {
		return 0, false
	}
	return max(1, math.Sqrt((1-u.Alpha)/u.Beta)), true
}

// String gives the coefficients and the throughput that they lead to.
func (u USL) String() string {
	s := fmt.Sprintf("alpha %.3g, beta %.3g, gamma %s (R² %.3f)", u.Alpha, u.Beta, text.Number(u.Gamma), u.R2)
	if n, ok := u.Peak(); ok {
		return fmt.Sprintf("%s; peak %v", s, Step{QPS: u.QPS(n), Concurrency: n})
	}
	if u.Alpha > 0 {
		return fmt.Sprintf("%s; levels off at %s QPS", s, text.Number(u.Gamma/u.Alpha))
	}
	return s + "; scales linearly"
}

// USL fits the law to the steps' QPS and Concurrency by nonlinear least squares. It reports false
// unless there was throughput at four or more different concurrencies.
func (s *Sweep) USL() (USL, bool) {
	var points uslPoints
	distinct := map[float64]bool{}
	for _, step := range s.steps {
		if step.QPS > 0 && step.Concurrency > 0 {
			points = append(points, step)
			distinct[step.Concurrency] = true
		}
	}
	if len(distinct) < 4 {
		return USL{}, false
	}
	var measured stats.Moments
	for _, p := range points {
		measured.Add(p.QPS)
	}
	total := measured.Variance() * float64(len(points))
	noise := 1e-14 * (total + measured.Mean()*measured.Mean())

	// Each coefficient is either free or held at its bound of 0, and each choice is tried. The choices
	// with fewer free coefficients come first, so that rounding noise does not invent one.
	best, least := uslCurve{}, math.Inf(1)
	for _, free := range [][]int{{0}, {1}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}} {
		c := points.fit(free)
		e := points.squaredError(c)
		if min(c[0], c[1], c[2]) >= 0 && e < least-noise {
			best, least = c, e
		}
	}
	if math.IsInf(least, 0) {
		return USL{}, false
	}
	gamma := 1 / (best[0] + best[1])
	return USL{Alpha: min(1, best[1]*gamma), Beta: best[2] * gamma, Gamma: gamma, R2: max(0, 1-least/(total+noise))}, true
}

// A uslCurve is the law as latency, N / QPS = c0 + c1 N + c2 N (N-1), which is linear in c.
// Its bounds are simply c >= 0.
type uslCurve [3]float64

// uslTerms returns what each coefficient of a uslCurve is multiplied by at concurrency n.
func uslTerms(n float64) [3]float64 { return [3]float64{1, n, n * (n - 1)} }

func (c uslCurve) latency(n float64) float64 {
	t := uslTerms(n)
	return c[0]*t[0] + c[1]*t[1] + c[2]*t[2]
}

// uslPoints are the steps that the law is fitted to. All have some throughput and concurrency.
type uslPoints []Step

func (ps uslPoints) squaredError(c uslCurve) float64 {
	var sum float64
	for _, p := range ps {
		latency := c.latency(p.Concurrency)
		if !(latency > 0) {
			return math.Inf(1)
		}
		miss := p.QPS - p.Concurrency/latency
		sum += miss * miss
	}
	return sum
}

// fit runs Gauss-Newton over the free coefficients, halving any step that makes the fit worse.
func (ps uslPoints) fit(free []int) uslCurve {
	c := ps.linearized(free, func(p Step) float64 { return p.QPS })
	for range 200 {
		next := ps.linearized(free, func(p Step) float64 { return p.Concurrency / c.latency(p.Concurrency) })
		before := ps.squaredError(c)
		for halved := 0; !(ps.squaredError(next) < before); halved++ {
			if halved == 30 {
				return c
			}
			for i := range next {
				next[i] = (next[i] + c[i]) / 2
			}
		}
		c = next
	}
	return c
}

// linearized solves the fit with QPS = N / latency replaced by its tangent at QPS = around(p).
func (ps uslPoints) linearized(free []int, around func(Step) float64) uslCurve {
	normal := stats.NewLeastSquares(len(free))
	row := make([]float64, len(free))
	for _, p := range ps {
		qps, terms := around(p), uslTerms(p.Concurrency)
		for i, term := range free {
			row[i] = terms[term] * qps * qps / p.Concurrency
		}
		normal.Add(row, 2*qps-p.QPS, 1)
	}
	var c uslCurve
	for i, v := range normal.Solve() {
		c[free[i]] = v
	}
	return c
}
