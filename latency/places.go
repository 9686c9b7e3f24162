package latency

import (
	"maps"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/span"
)

// places decides which series a table keeps apart. The table's mutex guards it.
//
// The table has a limited number of places, and series get them in the order of their arrival. After
// that, a request goes to the series that holds the other models of its op, or failing that to the one
// for other ops. A key that has had over twice the requests of the least busy series then takes that
// series' place.
//
// The series that gives way is added to the one that takes its requests from then on, and it never
// returns under its own key. So no count under any key goes down, which exporters rely on. Each series
// that takes over a place has at least twice the requests of the last, so a place changes hands only a
// few times.
type places struct {
	taken     int                     // the number of places that series hold
	overflow  int                     // the number of series for the other models of an op; they hold no place
	ops       map[opKey]int           // the number of series that each op has
	retired   map[seriesKey]bool      // the keys that have given way
	waiting   heavyHitters[seriesKey] // the requests of the keys that have no place
	threshold uint64                  // no key with fewer requests than this can take a place
}

type opKey struct {
	op   string
	kind span.Kind
}

// requestsToDisplace returns the requests that a key needs to take the place of a series that has had n.
func requestsToDisplace(n uint64) uint64 { return 2*n + 6 }

func (k seriesKey) opKey() opKey { return opKey{k.op, k.kind} }

func (k seriesKey) otherModels() seriesKey { return seriesKey{k.op, span.Other, k.kind} }

func (k seriesKey) otherOps() seriesKey { return seriesKey{span.Other, span.Other, k.kind} }

// clone returns k with strings of its own, since those of a request may be parts of longer ones.
func (k seriesKey) clone() seriesKey {
	return seriesKey{strings.Clone(k.op), strings.Clone(k.model), k.kind}
}

// place returns the store for a request whose key had none when the caller looked.
func (t *seriesTable) place(key seriesKey) *seriesStore {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.lookUp(key); s != nil {
		return s
	}
	if t.places.taken < t.limit {
		t.places.taken++
		return t.create(key)
	}
	if s := t.tryToDisplace(key); s != nil {
		return s
	}
	t.foldedSeries.Add(1)
	if s := t.otherModelsOf(key); s != nil {
		return s
	}
	// The op as a whole may be busy though none of its models is.
	if s := t.tryToDisplace(key.otherModels()); s != nil {
		return s
	}
	return t.lookUpOrCreate(key.otherOps())
}

func (t *seriesTable) lookUp(key seriesKey) *seriesStore { return t.index.Load().byKey[key] }

func (t *seriesTable) lookUpOrCreate(key seriesKey) *seriesStore {
	if s := t.lookUp(key); s != nil {
		return s
	}
	return t.create(key)
}

// otherModelsOf returns the store for the models of an op that have no place, or nil if there are
// too many ops for it to have one.
func (t *seriesTable) otherModelsOf(key seriesKey) *seriesStore {
	if s := t.lookUp(key.otherModels()); s != nil {
		return s
	}
	p := &t.places
	known := p.ops[key.opKey()] > 0
	if p.overflow == t.limit || !known && len(p.ops) >= t.limit {
		return nil
	}
	p.overflow++
	return t.create(key.otherModels())
}

// tryToDisplace counts a request of a key that has no place, and returns its new store if it has won one.
func (t *seriesTable) tryToDisplace(key seriesKey) *seriesStore {
	p := &t.places
	if p.retired[key] || key == key.otherOps() {
		return nil
	}
	requests := p.waiting.add(key, max(4*t.limit, 256), seriesKey.clone)
	if requests < max(p.threshold, requestsToDisplace(1)) {
		return nil
	}
	least, leastRequests := t.leastBusy()
	if least == nil {
		p.threshold = 2 * requests
		return nil
	}
	p.threshold = requestsToDisplace(leastRequests)
	// A request never waits for a reader. If there is one, the key's next request tries again.
	if requests < p.threshold || !t.reading.TryLock() {
		return nil
	}
	defer t.reading.Unlock()
	p.waiting.remove(key)
	s := t.create(key)
	s.requestsAtStart = requests
	t.retire(least)
	return s
}

// leastBusy returns the series with the fewest requests, and of several the newest. Series that
// hold other models or ops never give way, so there may be none.
func (t *seriesTable) leastBusy() (least *seriesStore, fewest uint64) {
	for key, s := range t.index.Load().byKey {
		if key.model == span.Other {
			continue
		}
		n := s.requestsAtStart + s.requests()
		if least == nil || n < fewest || n == fewest && s.serial > least.serial {
			least, fewest = s, n
		}
	}
	return least, fewest
}

// retire removes a series, and adds all that it held to the one that takes its requests from now on.
func (t *seriesTable) retire(s *seriesStore) {
	p := &t.places
	if p.retired == nil {
		p.retired = map[seriesKey]bool{}
	}
	p.retired[s.key] = true
	p.ops[s.key.opKey()]--
	if p.ops[s.key.opKey()] == 0 {
		delete(p.ops, s.key.opKey())
	}
	old := t.index.Load()
	index := &seriesIndex{slices.DeleteFunc(slices.Clone(old.first), func(first *seriesStore) bool { return first == s }), maps.Clone(old.byKey)}
	delete(index.byKey, s.key)
	t.index.Store(index)

	successor := t.otherModelsOf(s.key)
	if successor == nil {
		successor = t.lookUpOrCreate(s.key.otherOps())
	}
	// Writers look at this flag while they hold a batch, so after the flush nothing more is added.
	s.retired.Store(true)
	s.batches.Flushed(func() {
		t.foldedSeries.Add(s.flushed)
		successor.batches.Flushed(func() { successor.inherit(s) })
	})
}
