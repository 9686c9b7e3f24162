package latency

import (
	"math/bits"

	"github.com/inferlat/inferlat/span"
)

// traits are facts about a request that say which measures and counters it can add to. Testing
// them is much cheaper than calling the functions of every row.
type traits uint16

const (
	endedOK traits = 1 << iota
	endedNotOK
	warm
	cold
	chunked       // it has chunk times
	chunksCounted // it has a number of chunks, which a Record may have without their times
	inputCounted  // it has input tokens, and they are not an estimate
	outputCounted
	cacheHit
	connected // something is known of its connection

	allTraits traits = 1<<iota - 1
)

func (t traits) include(needed traits) bool { return t&needed == needed }

func traitsOf(r *span.Record) traits {
	t := endedOK
	if r.Outcome != span.OK {
		t = endedNotOK
	}
	if r.Cold {
		t |= cold
	} else {
		t |= warm
	}
	if _, ok := r.TTFT(); ok {
		t |= chunked
	}
	if r.Chunks > 0 {
		t |= chunksCounted
	}
	if r.InputTokens > 0 && !r.InputEstimated {
		t |= inputCounted
	}
	if r.OutputTokens > 0 {
		t |= outputCounted
	}
	if r.CachedTokens > 0 && !r.InputEstimated {
		t |= cacheHit
	}
	if r.RTT > 0 || r.Retransmits > 0 {
		t |= connected
	}
	return t
}

// rowsFor is a constant table that gives, for each set of traits, a bit for each row of measures and
// of counters that a request adds to. Most requests add to few.
var rowsFor = func() (table [allTraits + 1]struct{ measures, counters uint64 }) {
	for has := range allTraits + 1 {
		for i := range measures {
			if has.include(measures[i].needs) && !measures[i].derived {
				table[has].measures |= 1 << i
			}
		}
		for i := range counters {
			if has.include(counters[i].needs) {
				table[has].counters |= 1 << i
			}
		}
	}
	return table
}()

// addMeasures adds a request to each measure and counter that it has.
func (s *Series) addMeasures(rec *span.Record) {
	rows := rowsFor[traitsOf(rec)]
	for left := rows.measures; left != 0; left &= left - 1 {
		m := &measures[bits.TrailingZeros64(left)]
		if m.values != nil {
			m.values(rec, *m.field(s))
		} else if d, ok := m.value(rec); ok {
			(*m.field(s)).Add(d)
		}
	}
	for left := rows.counters; left != 0; left &= left - 1 {
		c := &counters[bits.TrailingZeros64(left)]
		*c.field(s) += uint64(c.value(rec))
	}
}
