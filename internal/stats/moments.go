package stats

// Moments keeps a running mean and variance by Welford's method. The zero value is ready.
type Moments struct{ n, mean, squares float64 }

// Add includes x.
func (m *Moments) Add(x float64) {
	m.n++
	step := x - m.mean
	m.mean += step / m.n
	m.squares += step * (x - m.mean)
}

// Mean returns the mean, or 0 of no values.
func (m *Moments) Mean() float64 { return m.mean }

// Variance returns the population variance, or 0 of no values.
func (m *Moments) Variance() float64 { return m.squares / max(m.n, 1) }

// SquaredCV returns variance / mean², or 0 if the mean is 0.
func (m *Moments) SquaredCV() float64 {
	if m.mean == 0 {
		return 0
	}
	return m.Variance() / (m.mean * m.mean)
}

// Mean returns the mean of values, or 0 of none.
func Mean(values []float64) float64 {
	var m Moments
	for _, v := range values {
		m.Add(v)
	}
	return m.mean
}
