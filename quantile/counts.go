package quantile

import "slices"

// bucketCounts holds a count for each bucket in an unbroken range. The zero value is empty.
//
// A Sketch keeps the range equal to that of its values, so adding a value inside it is one increment.
// The dense store of sketches-go has to check its range again for each value, which doubles the cost.
type bucketCounts struct {
	first  int      // the index of the bucket that counts[0] is for
	counts []uint64 // memory past the length may hold old counts
	total  uint64
}

// add adds n values to bucket i, which must be in the range.
func (c *bucketCounts) add(i int, n uint64) {
	c.counts[i-c.first] += n
	c.total += n
}

// cover widens the range to include the buckets from first to last.
func (c *bucketCounts) cover(first, last int) {
	old := c.counts
	if len(old) == 0 {
		c.first = first
	}
	before := max(c.first-first, 0)
	length := before + max(len(old), last-c.first+1)
	if length == len(old) {
		return
	}
	if length > cap(old) {
		// Sketches are many, so each keeps little room to spare. Append would double the memory.
		const spare = 32
		c.counts = slices.Grow([]uint64(nil), length+spare)
	}
	c.first -= before
	c.counts = c.counts[:length]
	copy(c.counts[before:], old)
	clear(c.counts[:before])
	clear(c.counts[before+len(old):])
}

// merge adds the counts of other, whose range must lie within that of c. other may be c.
func (c *bucketCounts) merge(other *bucketCounts) {
	to := c.counts[other.first-c.first:][:len(other.counts)]
	for i, n := range other.counts {
		to[i] += n
	}
	c.total += other.total
}

// atRank returns the bucket that holds the rank-th smallest value, counting from 1.
func (c *bucketCounts) atRank(rank uint64) int {
	for i, n := range c.counts {
		if rank <= n {
			return c.first + i
		}
		rank -= n
	}
	return c.first + len(c.counts) - 1
}

// upTo returns the number of values in bucket last and those below it.
func (c *bucketCounts) upTo(last int) (sum uint64) {
	for _, n := range c.counts[:min(max(last-c.first+1, 0), len(c.counts))] {
		sum += n
	}
	return sum
}

// emptied returns empty counts that reuse the memory of c.
func (c *bucketCounts) emptied() bucketCounts { return bucketCounts{counts: c.counts[:0]} }
