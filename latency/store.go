package latency

import (
	"iter"
	"sync/atomic"

	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/span"
)

// A seriesStore holds one series. Only the current slot of the window is held as sketches, in two stripes.
// The rest is packed, at an eighth of the size, which is what keeps a busy series under 600 KiB.
type seriesStore struct {
	key             seriesKey
	objectives      []string // the objectives' names, in the order of a request's verdicts
	stages, classes nameSet

	serial          int         // how many series the table had made, this one included
	requestsAtStart uint64      // the requests with which it won its place; the table's mutex guards it
	retired         atomic.Bool // it has given way to a busier series

	batches *rolling.Batcher[batch] // Its lock guards the fields below.
	flushed uint64                  // the number of requests in all
	all     packed                  // every request that has been flushed
	recent  rolling.Ring[packed]
	older   packed // what has left recent; see Recorder.Periods
	groups  groupStore
}

// A batch is what the writers of one stripe have added to a series in the current slot.
type batch struct {
	series *Series
	groups groupBatch
	point  pendingPoint
}

// flush moves the series of a batch into the store, and leaves it empty.
func (s *seriesStore) flush(when rolling.When, series *Series) {
	part := pack(series)
	s.flushed += series.Outcomes.Total()
	series.reset()
	s.all.append(part)
	s.addToWindow(s.recent.Index(when.Middle), part)
}

// addToWindow adds an encoded series to a slot of the window. What leaves the window goes to older,
// but not in a replay of the past, which has no use for it and would be slowed down.
func (s *seriesStore) addToWindow(slot int64, part []byte) {
	live := slot >= 0 // slot 0 is the one in which the Recorder was made
	parts := s.recent.Slot(slot, func(leaving *packed) {
		if live {
			for _, part := range *leaving {
				s.older.append(part)
			}
		}
	})
	if parts != nil {
		parts.append(part)
	} else if live {
		s.older.append(part)
	}
}

// requests returns the number of requests that s holds.
func (s *seriesStore) requests() (n uint64) {
	s.batches.Unflushed(func(pending iter.Seq2[rolling.When, *batch]) {
		n = s.flushed
		for _, b := range pending {
			n += b.series.Outcomes.Total()
		}
	})
	return n
}

// inherit moves the requests of a retired store to s.
func (s *seriesStore) inherit(from *seriesStore) {
	s.flushed += from.flushed
	s.all.append(s.repack(from.all))
	s.older.append(s.repack(from.older))
	for slot, parts := range from.recent.All() {
		s.addToWindow(slot, s.repack(*parts))
		*parts = nil
	}
	s.groups.all.add(from.groups.all.asOther())
	for slot, parts := range from.groups.recent.All() {
		if to := s.groups.recent.Slot(slot, nil); to != nil {
			to.add(parts.asOther())
		}
	}
	from.all, from.older, from.groups = nil, nil, groupStore{} // The places of its groups may keep the retired store alive.
}

// asOther returns all the groups of p as parts of "other", but for those without the label.
func (p groupParts) asOther() groupParts {
	others := groupParts{}
	for id, parts := range p {
		if id.value != "" {
			id.value = span.Other
		}
		others[id] = append(others[id], parts...)
	}
	return others
}

// repack packs the sum of another store's parts, with their names within the limits of s.
func (s *seriesStore) repack(parts packed) []byte {
	theirs := newSeries(s.key)
	parts.addTo(theirs, new(workspace))
	for i := range theirs.Stages {
		theirs.Stages[i].Name = s.stages.admit(theirs.Stages[i].Name)
	}
	for i := range theirs.Classes {
		theirs.Classes[i].Name = s.classes.admit(theirs.Classes[i].Name)
	}
	ours := newSeries(s.key)
	ours.merge(theirs) // This joins the stages and classes that now have the same name.
	return pack(ours)
}
