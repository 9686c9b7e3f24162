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

// Whole requests are kept on shelves, each of which holds those with the highest scores of some kind.
// That merges in any order. Each failed outcome has a shelf, so that a storm of one hides no other.
const (
	uniformShelf = iota // by a random number
	totalShelf
	ttftShelf
	failureShelves // by the time of the end, for span.Error and up
	numShelves     = failureShelves + int(span.Invalid)
)

const (
	sampleSize        = 512
	sampleSizeInSlot  = 48
	requestsOnShelves = 8
)

type shelves [numShelves]shelf

type shelf struct {
	items []shelved // highest score first
	floor int64     // the highest score that did not fit, or 0
}

type shelved struct {
	score  int64  // above 0
	record []byte // encoded, and never changed
}

func compareShelved(a, b shelved) int {
	if a.score != b.score {
		return cmp.Compare(b.score, a.score)
	}
	return bytes.Compare(a.record, b.record)
}

func shelfSize(kind, uniform int) int {
	if kind == uniformShelf {
		return uniform
	}
	return requestsOnShelves
}

func (s *shelf) add(item shelved, size int) {
	if item.score > s.floor {
		i, _ := slices.BinarySearchFunc(s.items, item, compareShelved)
		s.items = slices.Insert(s.items, i, item)
		s.trim(size)
	}
}

func (s *shelf) trim(size int) {
	if len(s.items) > size {
		s.floor = max(s.floor, s.items[size].score)
		clear(s.items[size:])
		s.items = s.items[:size]
	}
}

func (s *shelves) merge(o *shelves) {
	for kind := range s {
		to, from := &s[kind], &o[kind]
		to.floor = max(to.floor, from.floor)
		wanted := func(items []shelved) []shelved {
			// A sample is uniform only above the floors of all its parts.
			for kind == uniformShelf && len(items) > 0 && items[len(items)-1].score <= to.floor {
				items = items[:len(items)-1]
			}
			return items
		}
		to.items = slices.Concat(wanted(to.items), wanted(from.items))
		slices.SortFunc(to.items, compareShelved)
		to.trim(shelfSize(kind, sampleSize))
	}
}

// samples keeps a Recorder's whole requests, for all time and for each slot of the recent window.
type samples struct {
	// Most requests are turned away by these, without the lock.
	slotStart atomic.Int64
	floors    [failureShelves]atomic.Int64

	mu      sync.Mutex
	ever    shelves
	window  rolling.Ring[shelves] // with no failures, since the latest ones are in ever
	scratch []byte
}

func newSamples(grid rolling.Grid) *samples {
	return &samples{window: rolling.NewRing[shelves](grid, rolling.WindowSlots)}
}

func (s *samples) add(rec *span.Record, end time.Duration) {
	lot, ttft := rand.Int64(), int64(0)
	if d, ok := rec.TTFT(); ok {
		ttft = positive(d)
	}
	inSlot := uint64(int64(end)-s.slotStart.Load()) < uint64(s.window.Width())
	if rec.Outcome != span.OK || !inSlot || lot > s.floors[uniformShelf].Load() ||
		positive(rec.Total) > s.floors[totalShelf].Load() || ttft > s.floors[ttftShelf].Load() {
		s.shelve(rec, end, [numShelves]int64{uniformShelf: lot, totalShelf: positive(rec.Total), ttftShelf: ttft})
	}
}

func (s *samples) shelve(rec *span.Record, end time.Duration, scores [numShelves]int64) {
	if rec.Outcome != span.OK {
		// The grid's time goes on evenly when the wall clock is stepped, and the window is drawn on it.
		scores[failureShelves+int(rec.Outcome-span.Error)] = timeScore(s.window.Time(end))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var record []byte
	offer := func(to *shelves, kind, uniform int) {
		if scores[kind] > to[kind].floor {
			if record == nil {
				s.scratch, _ = rec.AppendBinary(s.scratch[:0])
				record = bytes.Clone(s.scratch)
			}
			to[kind].add(shelved{scores[kind], record}, shelfSize(kind, uniform))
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

func positive(d time.Duration) int64 { return int64(min(d, math.MaxInt64-1)) + 1 }

// timeScore counts microseconds from the year 1.
func timeScore(t time.Time) int64 { return t.UnixMicro() - time.Time{}.UnixMicro() }

func (s *samples) all() (kept shelves) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for kind, sh := range s.ever {
		kept[kind] = shelf{slices.Clone(sh.items), sh.floor}
	}
	return kept
}

func (s *samples) recent(end time.Time) (kept shelves) {
	grid := &s.window.Grid
	last := grid.Index(end)
	from, to := timeScore(grid.Start(last-rolling.WindowSlots+1)), timeScore(grid.Start(last+1))
	var slots []shelves
	s.mu.Lock()
	for slot, held := range s.window.All() {
		if last-rolling.WindowSlots < slot && slot <= last {
			slots = append(slots, shelves{})
			for kind, sh := range held {
				slots[len(slots)-1][kind] = shelf{slices.Clone(sh.items), sh.floor}
			}
		}
	}
	for kind := failureShelves; kind < numShelves; kind++ {
		kept[kind].items = slices.DeleteFunc(slices.Clone(s.ever[kind].items), func(item shelved) bool { return item.score < from || item.score >= to })
	}
	s.mu.Unlock()
	for i := range slots {
		kept.merge(&slots[i])
	}
	return kept
}
