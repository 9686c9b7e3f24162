package latency

import (
	"math"
	"slices"
	"time"
)

// A band is a range of durations, eight to each doubling, so at most 12.5% wide. That is coarser
// than a sketch's buckets, since there is a figure for every stage in every band.
const (
	bandShift = 52 - 3
	firstBand = 1023 << 3
	numBands  = 63<<3 + 1
)

// band returns the band that holds d. It is the exponent of d as a float, and the top three bits of its mantissa.
func band(d time.Duration) int {
	return int(math.Float64bits(float64(max(d, 1)))>>bandShift) - firstBand
}

// bandStart returns where band i begins, in nanoseconds.
func bandStart(i int) float64 { return math.Float64frombits(uint64(i+firstBand) << bandShift) }

// A column holds a sum for each band in some range. The zero value is empty.
type column struct {
	first int
	sums  []float64
}

func (c *column) add(band int, v float64) {
	if !c.addInside(band, v) {
		c.cover(band, band+1)
		c.addInside(band, v)
	}
}

// addInside adds to a band that c already covers. Unlike add, it is inlined.
func (c *column) addInside(band int, v float64) bool {
	i := uint(band - c.first)
	if i >= uint(len(c.sums)) {
		return false
	}
	c.sums[i] += v
	return true
}

// cover widens the column to include the bands from from up to, but not including, to.
func (c *column) cover(from, to int) {
	if len(c.sums) == 0 {
		c.first = from
	}
	if from < c.first {
		c.sums, c.first = slices.Insert(c.sums, 0, make([]float64, c.first-from)...), from
	}
	if more := to - c.first - len(c.sums); more > 0 {
		c.sums = append(c.sums, make([]float64, more)...)
	}
}

func (c *column) merge(o *column) {
	if len(o.sums) == 0 {
		return
	}
	c.cover(o.first, o.first+len(o.sums))
	for i, v := range o.sums {
		c.sums[o.first+i-c.first] += v
	}
}

func (c *column) total() (sum float64) {
	for _, v := range c.sums {
		sum += v
	}
	return sum
}

// dot returns the sum of c, each band weighted by that of weights.
func (c *column) dot(weights *column) (sum float64) {
	for i, v := range c.sums {
		if at := c.first + i - weights.first; uint(at) < uint(len(weights.sums)) {
			sum += v * weights.sums[at]
		}
	}
	return sum
}

// bands holds a figure by the band of each request's total, and by that of its TTFT.
type bands struct{ byTotal, byTTFT column }

func (b *bands) merge(o *bands) {
	b.byTotal.merge(&o.byTotal)
	b.byTTFT.merge(&o.byTTFT)
}

func (b *bands) reset() { b.byTotal.sums, b.byTTFT.sums = b.byTotal.sums[:0], b.byTTFT.sums[:0] }
