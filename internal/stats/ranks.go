package stats

import (
	"cmp"
	"math"
	"slices"
)

// A Point is a value Y at a time X.
type Point struct{ X, Y float64 }

// Blocks cuts points into n equal runs, and returns for each its mean X and the summary of its Ys.
// Equal sizes make the summaries comparable, so the remainder is dropped, from the start.
// Neighbors in a series depend on each other, and long blocks hardly do.
func Blocks(points []Point, n int, summary func([]float64) float64) []Point {
	if n < 1 || n > len(points) {
		return nil
	}
	size := len(points) / n
	blocks, ys := make([]Point, 0, n), make([]float64, size)
	for block := range slices.Chunk(points[len(points)-n*size:], size) {
		var x Moments
		for i, p := range block {
			x.Add(p.X)
			ys[i] = p.Y
		}
		blocks = append(blocks, Point{X: x.Mean(), Y: summary(ys)})
	}
	return blocks
}

// MannWhitney returns the one-sided p-values for the Ys of b being higher, and lower, than those
// of a. It uses the normal approximation, corrected for ties and continuity.
func MannWhitney(a, b []Point) (higher, lower float64) {
	var score float64 // 2U - len(a) len(b)
	for _, p := range a {
		for _, q := range b {
			score += float64(cmp.Compare(q.Y, p.Y))
		}
	}
	n := float64(len(a) + len(b))
	tied := sumOverTies(slices.Concat(a, b), func(t float64) float64 { return t*t*t - t })
	return tails(score, float64(len(a))*float64(len(b))/3*(n+1-tied/(n*(n-1))))
}

// MannKendall returns the one-sided p-values for a rising and a falling trend in points, which
// are in order of time. It uses the normal approximation, corrected for ties and continuity.
func MannKendall(points []Point) (rising, falling float64) {
	var score float64
	for i, p := range points {
		for _, later := range points[i+1:] {
			score += float64(cmp.Compare(later.Y, p.Y))
		}
	}
	spread := func(t float64) float64 { return t * (t - 1) * (2*t + 5) / 18 }
	return tails(score, spread(float64(len(points)))-sumOverTies(points, spread))
}

// sumOverTies adds up f of the size of each group of equal Ys.
func sumOverTies(points []Point, f func(size float64) float64) float64 {
	sizes := map[float64]float64{}
	for _, p := range points {
		sizes[p.Y]++
	}
	var sum float64
	for _, p := range points { // in order, so that the sum is repeatable
		sum += f(sizes[p.Y])
		delete(sizes, p.Y)
	}
	return sum
}

// tails returns the chances of a score this high, and this low, if its mean is 0.
func tails(score, variance float64) (high, low float64) {
	if !(variance > 0) {
		return 1, 1
	}
	scale := math.Sqrt(2 * variance)
	return math.Erfc((score-1)/scale) / 2, math.Erfc((-score-1)/scale) / 2
}

// TheilSen returns the line with the median slope of all pairs, which up to 29% of outliers
// cannot pull away. Its slope is 0 if all points have the same X.
func TheilSen(points []Point) (slope, intercept float64) {
	var values []float64
	for i, p := range points {
		for _, q := range points[i+1:] {
			if q.X != p.X {
				values = append(values, (q.Y-p.Y)/(q.X-p.X))
			}
		}
	}
	slope = Median(values)
	values = values[:0]
	for _, p := range points {
		values = append(values, p.Y-slope*p.X)
	}
	return slope, Median(values)
}

// Median sorts values and returns the middle one, the mean of the middle two, or 0 of none.
func Median(values []float64) float64 {
	n := len(values)
	if n == 0 {
		return 0
	}
	slices.Sort(values)
	return values[(n-1)/2]/2 + values[n/2]/2
}
