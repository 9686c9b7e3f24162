package latency

// heavyHitters counts the requests of names that have no place of their own, in bounded memory. It is
// the Misra-Gries summary: a count is never too high, and a name that makes up more than one in
// limit of all that it is given is always in it. The zero value is empty.
type heavyHitters[K comparable] struct {
	counts map[K]uint64
}

// add counts a request of key and returns the count so far. keep gives the copy of key to hold on to.
func (c *heavyHitters[K]) add(key K, limit int, keep func(K) K) uint64 {
	if c.counts == nil {
		c.counts = map[K]uint64{}
	}
	n := c.counts[key]
	if n > 0 || len(c.counts) < limit {
		c.counts[keep(key)] = n + 1 // an assignment replaces the key as well
		return n + 1
	}
	// There is no room. The newcomer cancels one request of each of the others, which clears out one-offs.
	for other, n := range c.counts {
		if n == 1 {
			delete(c.counts, other)
		} else {
			c.counts[other] = n - 1
		}
	}
	return 0
}

// halve halves every count, that many times.
func (c *heavyHitters[K]) halve(times uint64) {
	for key, n := range c.counts {
		if n>>times == 0 {
			delete(c.counts, key)
		} else {
			c.counts[key] = n >> times
		}
	}
}

func (c *heavyHitters[K]) remove(key K) { delete(c.counts, key) }
