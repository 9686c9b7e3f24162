package latency

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const (
	defaultMaxSeries = 128
	maxMaxSeries     = 4096
)

// A seriesTable holds a Recorder's series. Writers find theirs without a lock.
type seriesTable struct {
	grid       rolling.Grid // the slots of the recent window
	limit      int
	objectives []string  // the objectives' names, in the order of a request's verdicts
	groups     *grouper  // nil if there is nothing to group by
	timeline   *timeline // It is only up to date after a call of all or recent.

	mu      sync.Mutex // held to replace the index, which is never changed in place
	index   atomic.Pointer[seriesIndex]
	places  places
	created int // the series made so far

	reading sync.RWMutex // readers share it, so that no series moves into another while they gather

	foldedSeries, foldedNames atomic.Uint64
}

type seriesIndex struct {
	first []*seriesStore // the first few series; comparing with these in place of hashing the key saves 5% of a request
	byKey map[seriesKey]*seriesStore
}

func newSeriesTable(grid rolling.Grid, limit int) *seriesTable {
	t := &seriesTable{grid: grid, limit: limit, timeline: newTimeline(grid)}
	t.places.ops = map[opKey]int{}
	t.index.Store(&seriesIndex{byKey: map[seriesKey]*seriesStore{}})
	return t
}

// add adds a request to its series, its groups and the timeline. end is its end as an offset on the grid.
func (t *seriesTable) add(rec *span.Record, verdicts []slo.Verdict, end time.Duration) {
	s := t.storeOf(rec)
	cell := s.batches.Lock(end)
	for s.retired.Load() { // The series gave way to another after it was looked up.
		cell.Unlock()
		s = t.storeOf(rec)
		cell = s.batches.Lock(end)
	}
	b := &cell.Value.Data
	if b.series == nil {
		b.series = newSeries(s.key)
	}
	b.series.add(rec, verdicts, s)
	if !rec.Nested {
		t.timeline.add(&b.point, rec, end)
	}
	var evictions []eviction
	if t.groups != nil {
		t.groups.add(&b.groups, s, rec, verdicts)
		evictions, b.groups.evictions = b.groups.evictions, nil
	}
	cell.Unlock()
	for _, e := range evictions {
		t.groups.evict(e)
	}
}

// storeOf returns the store that a request goes to, which may be that of an "other" series.
func (t *seriesTable) storeOf(rec *span.Record) *seriesStore {
	index := t.index.Load()
	for _, s := range index.first {
		if s.key.op == rec.Op && s.key.model == rec.Model && s.key.kind == rec.Kind {
			return s
		}
	}
	key := seriesKey{rec.Op, rec.Model, rec.Kind}
	if s := index.byKey[key]; s != nil {
		return s
	}
	return t.place(key)
}

// create adds a series to the index. The caller holds the table's mutex.
func (t *seriesTable) create(key seriesKey) *seriesStore {
	const few = 4
	old := t.index.Load()
	key = key.clone()
	t.created++
	if key != key.otherOps() {
		t.places.ops[key.opKey()]++
	}
	s := &seriesStore{key: key, serial: t.created, objectives: t.objectives, recent: rolling.NewRing[packed](t.grid, rolling.WindowSlots)}
	if t.groups != nil {
		s.groups.recent = rolling.NewRing[groupParts](t.grid, rolling.WindowSlots)
	}
	s.batches = rolling.NewBatcher(t.grid, 2, func(when rolling.When, b *batch) {
		if b.series == nil {
			return // a writer that finds the store retired leaves its batch empty
		}
		t.timeline.flush(&b.point)
		s.flush(when, b.series)
		s.groups.flush(when, &b.groups)
	})
	s.stages.standard = reservedStages()
	s.stages.folded, s.classes.folded = &t.foldedNames, &t.foldedNames
	grown := &seriesIndex{old.first, maps.Clone(old.byKey)}
	grown.byKey[key] = s
	if len(old.first) < few {
		grown.first = append(slices.Clip(old.first), s)
	}
	t.index.Store(grown)
	return s
}

// all returns each series since the Recorder was made.
func (t *seriesTable) all() []Series {
	return t.collect(func(int64) bool { return true }, func(s *seriesStore, groups groupParts) packed {
		groups.gather(s.groups.all)
		return s.all
	})
}

// recent returns each series over the window that ends at end.
func (t *seriesTable) recent(end time.Time) []Series {
	last := t.grid.Index(end)
	return t.collect(
		func(slot int64) bool { return last-rolling.WindowSlots < slot && slot <= last },
		func(s *seriesStore, groups groupParts) (parts packed) {
			if t.groups != nil {
				for _, slot := range s.groups.recent.Last(s.recent.Length(), end) {
					groups.gather(*slot)
				}
			}
			for _, p := range s.recent.Last(s.recent.Length(), end) {
				parts = append(parts, *p...)
			}
			return parts
		})
}

// collect adds up each series, and leaves out the empty ones. wanted picks among the batches that have not
// been flushed yet. stored returns the parts to take from a store, and adds those of its groups to its
// second argument.
func (t *seriesTable) collect(wanted func(slot int64) bool, stored func(*seriesStore, groupParts) packed) (list []Series) {
	var memory workspace
	gathered := t.gather(wanted, stored)
	for _, key := range slices.SortedFunc(maps.Keys(gathered), seriesKey.compare) {
		sum, groups := newSeries(key), gathered[key].groups
		gathered[key].series.addTo(sum, &memory)
		if sum.Outcomes.Total() > 0 {
			sum.complete()
			sum.groupings = t.groups.groupings(groups)
			list = append(list, *sum)
		}
	}
	return list
}

// seriesParts are the encoded parts of a series and of its groups, which can be read without a lock.
type seriesParts struct {
	series packed
	groups groupParts
}

// gather is the part of collect that holds locks. It only copies references, and decodes nothing.
func (t *seriesTable) gather(wanted func(slot int64) bool, stored func(*seriesStore, groupParts) packed) map[seriesKey]seriesParts {
	t.reading.RLock()
	defer t.reading.RUnlock()
	gathered := map[seriesKey]seriesParts{}
	for key, s := range t.index.Load().byKey {
		var parts packed
		groups := groupParts{}
		s.batches.Unflushed(func(pending iter.Seq2[rolling.When, *batch]) {
			for when, b := range pending {
				t.timeline.flush(&b.point)
				if wanted(t.grid.Index(when.Middle)) {
					parts = append(parts, pack(b.series))
					groups.gather(b.groups.pack())
				}
			}
			parts = append(parts, stored(s, groups)...)
		})
		gathered[key] = seriesParts{parts, groups}
	}
	return gathered
}
