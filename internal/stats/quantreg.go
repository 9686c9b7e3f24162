package stats

import (
	"cmp"
	"math"
	"slices"
)

// QuantileFit returns the b >= 0 for which x[i] . b best predicts quantile q of y[i]: the one
// with the least pinball loss (Koenker and Bassett, 1978). q is in (0, 1), and x is not empty.
// A column that earlier ones already explain gets 0.
func QuantileFit(x [][]float64, y []float64, q float64) []float64 {
	return quantileFit(x, y, q, make([]bool, len(x[0])))
}

// quantileFit is QuantileFit with the held coefficients fixed at 0. The loss is convex, so if the best fit
// has negative coefficients, then the best fit without negative ones has one of those at 0.
func quantileFit(x [][]float64, y []float64, q float64, held []bool) []float64 {
	free := unbounded(x, y, q, held)
	best, least := free, math.Inf(1)
	for j, v := range free {
		if v >= 0 {
			continue
		}
		more := slices.Clone(held)
		more[j] = true
		b := quantileFit(x, y, q, more)
		if loss := pinball(x, y, q, b); loss < least {
			best, least = b, loss
		}
	}
	return best
}

// unbounded finds the best fit of any sign. Only the points near the line decide it, so it guesses
// the line from a quarter of them, and merges those well above it into one point and those well
// below into another (Portnoy and Koenker, 1997). That is exact if all stay on their side.
func unbounded(x [][]float64, y []float64, q float64, held []bool) []float64 {
	n := len(y)
	if n <= 2000 {
		return newInterior(x, y, q, held).solve()
	}
	someX, someY := make([][]float64, n/4), make([]float64, n/4)
	for i := range someY {
		someX[i], someY[i] = x[4*i+i/7%4], y[4*i+i/7%4] // uneven, so as not to follow a cycle in the data
	}
	guess, misses := unbounded(someX, someY, q, held), make([]float64, n)
	for i, row := range x {
		misses[i] = y[i] - dot(row, guess)
	}
	sorted := slices.Sorted(slices.Values(misses))
	line, _ := slices.BinarySearch(sorted, 0)
	band := 300 + int(20*math.Sqrt(q*(1-q)*float64(n)))
	lo, hi := sorted[max(0, line-band)], sorted[min(n-1, line+band)]
	sides := make([]int, n) // -1 below, 1 above, 0 too near to say
	for i, miss := range misses {
		sides[i] = max(0, cmp.Compare(miss, hi)) + min(0, cmp.Compare(miss, lo))
	}
	for {
		mergedX, mergedY := merge(x, y, sides)
		b := newInterior(mergedX, mergedY, q, held).solve()
		settled := true
		for i, side := range sides {
			if float64(side)*(y[i]-dot(x[i], b)) < 0 {
				sides[i], settled = 0, false
			}
		}
		if settled {
			return b
		}
	}
}

// merge returns the sum of the points on side -1, the sum of those on side 1, and the rest.
func merge(x [][]float64, y []float64, sides []int) ([][]float64, []float64) {
	mergedX, mergedY := [][]float64{make([]float64, len(x[0])), make([]float64, len(x[0]))}, []float64{0, 0}
	for i, side := range sides {
		if side == 0 {
			mergedX, mergedY = append(mergedX, x[i]), append(mergedY, y[i])
			continue
		}
		sum := max(0, side)
		mergedY[sum] += y[i]
		for j, v := range x[i] {
			mergedX[sum][j] += v
		}
	}
	return mergedX, mergedY
}

// pinball returns the loss of the fit b: the sum of its misses, weighted by q above the line and 1-q below.
func pinball(x [][]float64, y []float64, q float64, b []float64) float64 {
	var sum float64
	for i, row := range x {
		miss := y[i] - dot(row, b)
		sum += max(q*miss, (q-1)*miss)
	}
	return sum
}

// interior solves the fit as a linear program, by a primal-dual interior point method. Each step
// is a weighted least squares fit, and a few dozen are enough for some thousand points.
type interior struct {
	x      [][]float64
	held   []bool
	b      []float64
	points []interiorPoint
	scale  float64 // the sum of |y|
}

// An interiorPoint splits a residual into over - under, both positive. At the optimum the dual
// variable is 1 for a point above the line and 0 for one below it.
type interiorPoint struct{ dual, over, under float64 }

func newInterior(x [][]float64, y []float64, q float64, held []bool) *interior {
	p := &interior{x: x, held: held, b: make([]float64, len(held)), points: make([]interiorPoint, len(y))}
	for _, v := range y {
		p.scale += math.Abs(v)
	}
	slack := p.scale / float64(len(y))
	for i, v := range y {
		p.points[i] = interiorPoint{dual: 1 - q, over: max(v, 0) + slack/q, under: max(-v, 0) + slack/q}
	}
	return p
}

func (p *interior) solve() []float64 {
	steps, length := make([]interiorPoint, len(p.points)), 0.5
	for i := 0; i < 1000 && length > 0; i++ {
		var gap float64 // an upper bound on how far the loss is from the least
		for _, pt := range p.points {
			gap += pt.dual*pt.under + (1-pt.dual)*pt.over
		}
		if !(gap > 1e-13*p.scale) {
			break
		}
		// After a short step, aim for the middle of the region rather than for its edge.
		length = p.step(steps, max(0.05, 0.5*(1-length))*gap/float64(2*len(p.points)))
	}
	return p.b
}

// step takes a Newton step toward dual x under = (1-dual) x over = target at every point, as
// far as all three stay in range, and returns the share of the full step that it took.
func (p *interior) step(steps []interiorPoint, target float64) float64 {
	linearized := func(pt interiorPoint) (y, weight float64) {
		return pt.over - pt.under + target/pt.dual - target/(1-pt.dual), 1 / (pt.over/(1-pt.dual) + pt.under/pt.dual)
	}
	fit, row := NewLeastSquares(len(p.b)), make([]float64, len(p.b))
	for i, pt := range p.points {
		for j, held := range p.held {
			if !held {
				row[j] = p.x[i][j]
			}
		}
		y, weight := linearized(pt)
		fit.Add(row, y, weight)
	}
	move := fit.Solve()
	worst := 0.99 // the largest share that a full step takes off a variable
	for i, pt := range p.points {
		y, weight := linearized(pt)
		d := weight * (y - dot(p.x[i], move))
		s := interiorPoint{d, (target+pt.over*d)/(1-pt.dual) - pt.over, (target-pt.under*d)/pt.dual - pt.under}
		steps[i] = s
		worst = max(worst, -d/pt.dual, d/(1-pt.dual), -s.over/pt.over, -s.under/pt.under)
	}
	length := 0.99 / worst
	if !(length > 0) { // rounding has put a point on the edge: this is as close as it gets
		return 0
	}
	for i, s := range steps {
		pt := &p.points[i]
		pt.dual, pt.over, pt.under = pt.dual+length*s.dual, pt.over+length*s.over, pt.under+length*s.under
	}
	for j, v := range move {
		p.b[j] += length * v
	}
	return length
}
