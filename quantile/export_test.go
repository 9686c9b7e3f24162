package quantile

import "time"

// AddN lets tests reach counts that would take hours to add one by one.
func (s *Sketch) AddN(d time.Duration, n uint64) { s.addN(d, n) }
