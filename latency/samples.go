package latency

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/span"
)

// Whole requests are kept in several lists, each of which holds the requests with the highest scores of
// some kind. Such lists give the same result in whatever order they are merged. Each failed outcome has
// a list of its own, so that a storm of one outcome hides no other.
const (
	randomList       = iota // The score is a random number, which makes the list a uniform sample.
	slowestList             // The score is the total.
	slowestTTFTList         // The score is the TTFT.
	firstFailureList        // The score is the time of the end. There is a list for each outcome from span.Error on.
	numLists         = firstFailureList + int(span.Invalid)
)

const (
	sampleSize       = 512 // the length of the random list
	sampleSizeInSlot = 48  // the length of the random list in each slot of the recent window
	requestsInList   = 8   // the length of the other lists
)

// keptRequests holds a list of each kind.
type keptRequests [numLists]topList

// A topList holds the requests with the highest scores.
type topList struct {
	items []scoredRecord // highest score first
	floor int64          // the highest score that did not fit, or 0
}

type scoredRecord struct {
	score  int64  // above 0
	record []byte // encoded, and never changed
}

func compareScores(a, b scoredRecord) int {
	if a.score != b.score {
		return cmp.Compare(b.score, a.score)
	}
	return bytes.Compare(a.record, b.record)
}

// listSize returns the length of a list of some kind, given the length of the random list.
func listSize(kind, uniform int) int {
	if kind == randomList {
		return uniform
	}
	return requestsInList
}

func (s *topList) add(item scoredRecord, size int) {
	if item.score > s.floor {
		i, _ := slices.BinarySearchFunc(s.items, item, compareScores)
		s.items = slices.Insert(s.items, i, item)
		s.trim(size)
	}
}

func (s *topList) trim(size int) {
	if len(s.items) > size {
		s.floor = max(s.floor, s.items[size].score)
		clear(s.items[size:])
		s.items = s.items[:size]
	}
}

func (s *keptRequests) merge(o *keptRequests) {
	for kind := range s {
		to, from := &s[kind], &o[kind]
		to.floor = max(to.floor, from.floor)
		wanted := func(items []scoredRecord) []scoredRecord {
			// A sample is uniform only above the floors of all its parts.
			for kind == randomList && len(items) > 0 && items[len(items)-1].score <= to.floor {
				items = items[:len(items)-1]
			}
			return items
		}
		to.items = slices.Concat(wanted(to.items), wanted(from.items))
		slices.SortFunc(to.items, compareScores)
		to.trim(listSize(kind, sampleSize))
	}
}

// samples keeps a Recorder's whole requests, for all time and for each slot of the recent window.
type samples struct {
	// A request whose scores are below the floors enters no list. These copies of the floors, which hold for
	// the slot that begins at slotStart, turn most requests away without the lock.
	slotStart atomic.Int64
	floors    [firstFailureList]atomic.Int64

	mu      sync.Mutex
	ever    keptRequests
	window  rolling.Ring[keptRequests] // Its lists of failures stay empty, since the latest failures are in ever.
	scratch []byte
}

func newSamples(grid rolling.Grid) *samples {
	return &samples{window: rolling.NewRing[keptRequests](grid, rolling.WindowSlots)}
}

func (s *samples) add(rec *span.Record, end time.Duration) {
	random, ttft := rand.Int64(), int64(0)
	if d, ok := rec.TTFT(); ok {
		ttft = durationScore(d)
	}
	inSlot := uint64(int64(end)-s.slotStart.Load()) < uint64(s.window.Width())
	if rec.Outcome != span.OK || !inSlot || random > s.floors[randomList].Load() ||
		durationScore(rec.Total) > s.floors[slowestList].Load() || ttft > s.floors[slowestTTFTList].Load() {
		s.keep(rec, end, [numLists]int64{randomList: random, slowestList: durationScore(rec.Total), slowestTTFTList: ttft})
	}
}

// keep offers a request to each list, for all time and for its slot, and then updates the floors.
func (s *samples) keep(rec *span.Record, end time.Duration, scores [numLists]int64) {
	if rec.Outcome != span.OK {
		// The grid's time goes on evenly when the wall clock is stepped, and the window is drawn on it.
		scores[firstFailureList+int(rec.Outcome-span.Error)] = timeScore(s.window.Time(end))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var record []byte
	offer := func(to *keptRequests, kind, uniform int) {
		if scores[kind] > to[kind].floor {
			if record == nil {
				s.scratch, _ = rec.AppendBinary(s.scratch[:0])
				record = bytes.Clone(s.scratch)
			}
			to[kind].add(scoredRecord{scores[kind], record}, listSize(kind, uniform))
		}
	}
	for kind := range s.ever {
		offer(&s.ever, kind, sampleSize)
	}
	current := s.window.At(s.window.Time(end))
	for kind := range s.floors {
		floor := s.ever[kind].floor
		if current != nil {
			offer(current, kind, sampleSizeInSlot)
			floor = min(floor, current[kind].floor)
		}
		s.floors[kind].Store(floor)
	}
	slotStart, _ := rolling.Around(end, s.window.Width())
	s.slotStart.Store(int64(slotStart))
}

// durationScore returns a score that rises with d, and is above 0 even if d is 0.
func durationScore(d time.Duration) int64 { return int64(min(d, math.MaxInt64-1)) + 1 }

// timeScore returns the microseconds from the year 1 to t.
func timeScore(t time.Time) int64 { return t.UnixMicro() - time.Time{}.UnixMicro() }

func (s *samples) all() (kept keptRequests) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for kind, list := range s.ever {
		kept[kind] = topList{slices.Clone(list.items), list.floor}
	}
	return kept
}

func (s *samples) recent(end time.Time) (kept keptRequests) {
	grid := &s.window.Grid
	last := grid.Index(end)
	from, to := timeScore(grid.Start(last-rolling.WindowSlots+1)), timeScore(grid.Start(last+1))
	var slots []keptRequests
	s.mu.Lock()
	for slot, held := range s.window.All() {
		if last-rolling.WindowSlots < slot && slot <= last {
			slots = append(slots, keptRequests{})
			for kind, list := range held {
				slots[len(slots)-1][kind] = topList{slices.Clone(list.items), list.floor}
			}
		}
	}
	for kind := firstFailureList; kind < numLists; kind++ {
		kept[kind].items = slices.DeleteFunc(slices.Clone(s.ever[kind].items), func(item scoredRecord) bool { return item.score < from || item.score >= to })
	}
	s.mu.Unlock()
	for i := range slots {
		kept.merge(&slots[i])
	}
	return kept
}
