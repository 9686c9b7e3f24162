package latency

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/internal/wire"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const (
	defaultMaxSeries = 128
	maxMaxSeries     = 4096
)

// A seriesTable holds a Recorder's series. Writers find theirs without a lock.
type seriesTable struct {
	grid       rolling.Grid // of the recent window
	limit      int
	objectives []string  // their names, in the order of a request's verdicts
	groups     *grouper  // nil if there is nothing to group by
	timeline   *timeline // up to date after all or recent

	mu      sync.Mutex // for replacing the index, which is never changed in place
	index   atomic.Pointer[seriesIndex]
	places  places
	created int // the series made so far

	reading sync.RWMutex // readers share it, so that no series moves into another while they gather

	foldedSeries, foldedNames atomic.Uint64
}

type seriesIndex struct {
	first []*store // the first few, which are quicker to compare with than a key is to hash
	byKey map[seriesKey]*store
}

func newSeriesTable(grid rolling.Grid, limit int) *seriesTable {
	t := &seriesTable{grid: grid, limit: limit, timeline: newTimeline(grid)}
	t.places.ops = map[opKey]int{}
	t.index.Store(&seriesIndex{byKey: map[seriesKey]*store{}})
	return t
}

func (t *seriesTable) add(rec *span.Record, verdicts []slo.Verdict, end time.Duration) {
	s := t.storeOf(rec)
	cell := s.batches.Lock(end)
	for s.retired.Load() { // it gave way to another series after it was looked up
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
		t.timeline.add(&b.draft, rec, end)
	}
	var evictions []eviction
	if t.groups != nil {
		evictions = t.groups.add(&b.groups, s, rec, verdicts)
	}
	cell.Unlock()
	for _, e := range evictions {
		t.groups.evict(e)
	}
}

func (t *seriesTable) storeOf(rec *span.Record) *store {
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
func (t *seriesTable) create(key seriesKey) *store {
	const few = 4
	old := t.index.Load()
	key = key.clone()
	t.created++
	if key != key.otherOps() {
		t.places.ops[key.opKey()]++
	}
	s := &store{key: key, serial: t.created, objectives: t.objectives, recent: rolling.NewRing[packed](t.grid, rolling.WindowSlots)}
	if t.groups != nil {
		s.groups.recent = rolling.NewRing[groupParts](t.grid, rolling.WindowSlots)
	}
	s.batches = rolling.NewBatcher(t.grid, 2, func(when rolling.When, b *batch) {
		if b.series == nil {
			return // a writer that finds the store retired leaves its batch empty
		}
		t.timeline.take(&b.draft)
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

func (t *seriesTable) all() []Series {
	return t.collect(func(int64) bool { return true }, func(s *store, groups groupParts) packed {
		groups.gather(s.groups.all)
		return s.all
	})
}

func (t *seriesTable) recent(end time.Time) []Series {
	last := t.grid.Index(end)
	return t.collect(
		func(slot int64) bool { return last-rolling.WindowSlots < slot && slot <= last },
		func(s *store, groups groupParts) (parts packed) {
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

// collect adds up each series' wanted batches and stored parts, and leaves out the empty series.
func (t *seriesTable) collect(wanted func(slot int64) bool, stored func(*store, groupParts) packed) (list []Series) {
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

func (t *seriesTable) gather(wanted func(slot int64) bool, stored func(*store, groupParts) packed) map[seriesKey]seriesParts {
	t.reading.RLock()
	defer t.reading.RUnlock()
	gathered := map[seriesKey]seriesParts{}
	for key, s := range t.index.Load().byKey {
		var parts packed
		groups := groupParts{}
		s.batches.Unflushed(func(pending iter.Seq2[rolling.When, *batch]) {
			for when, b := range pending {
				t.timeline.take(&b.draft)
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

// A store holds one series. Only the current slot of the window is held as sketches, in two stripes.
// The rest is packed, at an eighth of the size, which is what keeps a busy series under 600 KiB.
type store struct {
	key             seriesKey
	objectives      []string // as in the table
	stages, classes names

	serial  int         // how many series the table had made, this one included
	earned  uint64      // the requests with which it won its place; the table's mutex guards it
	retired atomic.Bool // it has given way to a busier series

	batches *rolling.Batcher[batch] // its lock guards the rest
	flushed uint64                  // the requests in all
	all     packed
	recent  rolling.Ring[packed]
	older   packed // what has left recent; see Recorder.Periods
	groups  groupStore
}

type batch struct {
	series *Series
	groups groupBatch
	draft  draft
}

func (s *store) flush(when rolling.When, series *Series) {
	part := pack(series)
	s.flushed += series.Outcomes.Total()
	series.reset()
	s.all.append(part)
	s.addToWindow(s.recent.Index(when.Middle), part)
}

// packed is a list of encoded Series that stands for their sum. Whoever has a copy of the slice can
// read it without a lock: items are only ever added, or the slice replaced.
type packed [][]byte

func pack(s *Series) []byte {
	var e encoder
	e.series(s)
	writeSections(&e, seriesSections(), s)
	return slices.Clone(e.b)
}

// worthMerging reports whether the later parts of a list are half the size of the first, and at least
// slack bytes. Merging then bounds the memory, and spreads the cost if a replay flushes every request
// on its own.
func worthMerging(parts [][]byte, slack int) bool {
	later := 0
	for _, part := range parts[1:] {
		later += len(part)
	}
	return later >= max(len(parts[0])/2, slack)
}

// append adds a part, and merges the parts from time to time.
func (p *packed) append(part []byte) {
	const slack = 4 << 10
	*p = append(*p, part)
	if worthMerging(*p, slack) {
		sum := newSeries(seriesKey{})
		p.addTo(sum, new(workspace))
		*p = packed{pack(sum)}
	}
}

// addTo merges the parts into sum. It adds them up in borrowed memory first, so that sum's own
// sketches grow once rather than with every part.
func (p packed) addTo(sum *Series, memory *workspace) {
	if len(p) == 0 {
		return
	}
	subtotal := unpack(p[0], &memory.subtotal)
	for _, part := range p[1:] {
		subtotal.merge(unpack(part, &memory.part))
		memory.part.takeBack()
	}
	sum.merge(subtotal)
	memory.subtotal.takeBack()
}

func unpack(part []byte, memory *scratch) *Series {
	d := decoder{Reader: wire.NewReader(part), memory: memory}
	series := d.series()
	d.sectionsOfSeries(d.Reader, series)
	return series
}
