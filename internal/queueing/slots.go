// Package queueing has the queue of slots that plans and what-if predictions replay requests through,
// and a test of its assumption that a request takes the same time at any load.
package queueing

// Slots is a number of slots behind one first-come-first-served queue, as a min-heap of the times at
// which each is next free. Make it with make(Slots, n); clearing it frees every slot at time 0.
type Slots []float64

// Take gives the slot that frees first to a request, and returns its wait. Call it in order of arrival.
func (s Slots) Take(arrival, hold float64) (wait float64) {
	start := arrival
	if s[0] > arrival {
		start = s[0]
	}
	// The slot is next free at end, which is sifted down from the top of the heap.
	end := start + hold
	i := 0
	for child := 1; child < len(s); i, child = child, 2*child+1 {
		if child+1 < len(s) && s[child+1] < s[child] {
			child++
		}
		if s[child] >= end {
			break
		}
		s[i] = s[child]
	}
	s[i] = end
	return start - arrival
}
