package slo

import (
	"math"
	"strings"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/span"
)

// usualWaits learns which long waits are normal for an op, such as a minute for an unstreamed answer or
// for a tool call in mid-stream. A wait is usual once three ok requests have had it that did not overlap
// in time. The requests that one freeze holds up all overlap, so a freeze teaches nothing.
type usualWaits struct {
	mu   sync.Mutex
	byOp map[waitKey]*waitHistogram
}

// A waitKey says whose waits a histogram counts.
type waitKey struct {
	op       string
	kind     span.Kind
	inStream bool // the wait is between chunks, not for the first chunk or the whole answer
}

const (
	// shortestLearned is the shortest wait worth learning. Twice a shorter one is under minOverdueWait.
	shortestLearned = minOverdueWait / 2

	repeatsToLearn     = 3   // how many requests make a wait usual
	maxLearnedOps      = 256 // the most keys in byOp
	bucketsPerDoubling = 2
)

// A waitHistogram has a bucket for each length of wait, from 15 seconds to about 12 hours. It is
// cumulative: a wait counts in every bucket whose lower bound it reaches.
type waitHistogram [24]struct {
	repeats int       // requests in a row that waited at least this long and did not overlap
	lastEnd time.Time // when the last of those requests ended
}

// lowerBound returns the shortest wait that counts in a bucket.
func lowerBound(bucket int) time.Duration {
	return nanos.Round(float64(shortestLearned) * math.Exp2(float64(bucket)/bucketsPerDoubling))
}

// forgotten reports whether a wait has not been seen for so long that it is no longer usual.
func forgotten(bucket int, lastEnd, now time.Time) bool {
	return now.Sub(lastEnd) > max(time.Hour, 10*lowerBound(bucket))
}

// learn counts the waits of a request that ended ok: the one for its first chunk or its answer, and
// the longest one after that.
func (u *usualWaits) learn(rec *span.Record) {
	first, begun := rec.TTFT()
	if !begun {
		u.add(rec, false, rec.Total)
		return
	}
	u.add(rec, false, first)
	gap, _ := rec.LongestGap()
	u.add(rec, true, max(gap, rec.Silence()))
}

func (u *usualWaits) add(rec *span.Record, inStream bool, wait time.Duration) {
	if wait < shortestLearned {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	end := rec.EndTime()
	histogram := u.histogramFor(waitKey{rec.Op, rec.Kind, inStream}, end)
	if histogram == nil {
		return
	}
	start := end.Add(-rec.Total)
	for i := 0; i < len(histogram) && lowerBound(i) <= wait; i++ {
		bucket := &histogram[i]
		switch {
		case forgotten(i, bucket.lastEnd, end):
			bucket.repeats = 1
			bucket.lastEnd = end
		case !start.Before(bucket.lastEnd): // It did not overlap the last request that counted.
			bucket.repeats = min(bucket.repeats+1, repeatsToLearn)
			bucket.lastEnd = end
		}
	}
}

// histogramFor returns the histogram for a key. If the key is new and the map is full, it replaces a
// key that has no usual wait, or returns nil if there is none.
func (u *usualWaits) histogramFor(key waitKey, now time.Time) *waitHistogram {
	if known := u.byOp[key]; known != nil {
		return known
	}
	if u.byOp == nil {
		u.byOp = map[waitKey]*waitHistogram{}
	}
	for other, histogram := range u.byOp {
		if len(u.byOp) == maxLearnedOps && histogram.usual(now) == 0 {
			delete(u.byOp, other)
		}
	}
	if len(u.byOp) == maxLearnedOps {
		return nil
	}
	key.op = strings.Clone(key.op) // it may be part of a longer string
	u.byOp[key] = new(waitHistogram)
	return u.byOp[key]
}

// usual returns the upper bound of the highest bucket whose wait is usual, or 0 if there is none.
func (h *waitHistogram) usual(now time.Time) (longest time.Duration) {
	for i, bucket := range h {
		if bucket.repeats == repeatsToLearn && !forgotten(i, bucket.lastEnd, now) {
			longest = lowerBound(i + 1)
		}
	}
	return longest
}

// longest returns the longest usual wait for a request in flight. Middleware may learn a request's op only
// when it ends, so one that has none yet gets the longest of any op.
func (u *usualWaits) longest(rec *span.Record, inStream bool) (longest time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if rec.Op != "" {
		histogram := u.byOp[waitKey{rec.Op, rec.Kind, inStream}]
		if histogram == nil {
			return 0
		}
		return histogram.usual(rec.EndTime())
	}
	for key, histogram := range u.byOp {
		if key.kind == rec.Kind && key.inStream == inStream {
			longest = max(longest, histogram.usual(rec.EndTime()))
		}
	}
	return longest
}
