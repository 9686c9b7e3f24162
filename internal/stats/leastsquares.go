package stats

// LeastSquares gathers the normal equations of a weighted linear fit with a few unknowns.
type LeastSquares struct {
	rows [][]float64 // X'WX, with X'Wy as a last column
}

// NewLeastSquares returns an empty fit.
func NewLeastSquares(unknowns int) *LeastSquares {
	l := &LeastSquares{rows: make([][]float64, unknowns)}
	for i := range l.rows {
		l.rows[i] = make([]float64, unknowns+1)
	}
	return l
}

// Add includes the observation x . b = y.
func (l *LeastSquares) Add(x []float64, y, weight float64) {
	for i, row := range l.rows {
		w := weight * x[i]
		for j, v := range x {
			row[j] += w * v
		}
		row[len(x)] += w * y
	}
}

// Solve returns the best b. It overwrites the equations, so the fit cannot be used again.
// A column that earlier ones already explain gets 0.
func (l *LeastSquares) Solve() []float64 {
	n := len(l.rows)
	b, diagonal := make([]float64, n), make([]float64, n)
	for i, row := range l.rows {
		diagonal[i] = row[i]
	}
	// The matrix is positive semidefinite, so elimination needs no pivoting.
	independent := func(i int) bool { return l.rows[i][i] > 1e-13*diagonal[i] }
	for i, pivot := range l.rows {
		if !independent(i) {
			continue
		}
		for _, row := range l.rows[i+1:] {
			factor := row[i] / pivot[i]
			for j := i; j <= n; j++ {
				row[j] -= factor * pivot[j]
			}
		}
	}
	for i := n - 1; i >= 0; i-- {
		if row := l.rows[i]; independent(i) {
			b[i] = (row[n] - dot(row[i+1:n], b[i+1:])) / row[i]
		}
	}
	return b
}

func dot(a, b []float64) float64 {
	var sum float64
	for i, v := range a {
		sum += v * b[i]
	}
	return sum
}
