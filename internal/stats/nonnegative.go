package stats

import (
	"math"
	"slices"
)

// AddScaled includes all the observations of other, with each x multiplied by factor.
func (l *LeastSquares) AddScaled(other *LeastSquares, factor float64) {
	n := len(l.rows)
	for i, row := range l.rows {
		for j := range n {
			row[j] += factor * factor * other.rows[i][j]
		}
		row[n] += factor * other.rows[i][n]
	}
}

// SolveNonNegative returns the best b with no negative element, by Lawson and Hanson's method. Only the
// unknowns before index first may be above 0. gain is how much b lowers the weighted sum of squared
// errors from that of b = 0. The fit stays as it was.
func (l *LeastSquares) SolveNonNegative(first int) (b []float64, gain float64) {
	n := len(l.rows)
	b = make([]float64, n)
	var free []int // the unknowns that are above 0
	for range 3 * first {
		next := l.steepest(b, first, gain)
		if next < 0 || slices.Contains(free, next) {
			break
		}
		free = l.descend(b, append(free, next))
		before := gain
		gain = 0
		for i, row := range l.rows {
			gain += b[i] * (2*row[n] - dot(row[:n], b))
		}
		if gain <= before {
			break
		}
	}
	return b, gain
}

// steepest returns the unknown whose growth would improve the fit most, or -1 if none would by more
// than rounding errors. Of several that are as good, it returns the first.
func (l *LeastSquares) steepest(b []float64, first int, gain float64) int {
	n := len(l.rows)
	best, bestGain := -1, 1e-16*gain
	for i, row := range l.rows[:first] {
		slope := row[n] - dot(row[:n], b)
		if slope > 0 && row[i] > 0 && slope*slope/row[i] > bestGain*(1+1e-9) {
			best, bestGain = i, slope*slope/row[i]
		}
	}
	return best
}

// descend moves b towards the best fit on the free unknowns, and returns those that stay above 0.
func (l *LeastSquares) descend(b []float64, free []int) []int {
	for len(free) > 0 {
		target := l.restricted(free).Solve()
		step, blocked := 1.0, -1
		for at, i := range free {
			if target[at] > 0 {
				continue
			}
			room := b[i] / math.Max(b[i]-target[at], math.SmallestNonzeroFloat64)
			if room <= step {
				step, blocked = room, at
			}
		}
		for at, i := range free {
			b[i] = max(b[i]+step*(target[at]-b[i]), 0)
		}
		if blocked < 0 {
			break
		}
		b[free[blocked]] = 0
		free = slices.Delete(free, blocked, blocked+1)
	}
	return free
}

// SolveFor returns the best b in which all but the given unknowns are 0, and leaves the fit as it was.
func (l *LeastSquares) SolveFor(unknowns []int) []float64 {
	b := make([]float64, len(l.rows))
	for at, v := range l.restricted(unknowns).Solve() {
		b[unknowns[at]] = v
	}
	return b
}

// restricted returns the fit on some of the unknowns.
func (l *LeastSquares) restricted(unknowns []int) *LeastSquares {
	part := NewLeastSquares(len(unknowns))
	for at, i := range unknowns {
		for column, j := range unknowns {
			part.rows[at][column] = l.rows[i][j]
		}
		part.rows[at][len(unknowns)] = l.rows[i][len(l.rows)]
	}
	return part
}
