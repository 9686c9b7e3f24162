package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A Source gives an exporter what it collects. Any number of goroutines may use it.
//
// A Recorder's groups come and go, but an exported counter must never go down. So a Source keeps
// counters of its own, and adds to them what each Snapshot has gained on the one before. A value that
// has been exported keeps its counters for good, and whatever is not exported by name goes to "other".
type Source struct {
	snapshot func() *latency.Snapshot
	limit    int // of the groups that are exported by name, for each key

	mu       sync.Mutex
	previous map[groupID]counts // each group in the last Snapshot; under "other" is the sum of all a series' groups
	totals   map[groupID]*groupTotals
	named    map[string]int // for each key, how many groups are exported by name
}

// A Reading is what one collection reads its metrics from.
type Reading struct {
	*latency.Snapshot
	groups []exportedGroup
}

// A groupID names a group of a series.
type groupID struct {
	kind                  span.Kind
	op, model, key, value string
}

// other returns the ID of the group "other" of the same series and key.
func (id groupID) other() groupID {
	id.value = span.Other
	return id
}

// groupTotals holds all that has been exported of one group.
type groupTotals struct {
	counts  counts
	latest  sketches // as the last Snapshot that had the group gave them
	earlier sketches // from before the Recorder last dropped the group
}

const highestMaxGroups = 4096

// NewSource returns a Source that exports up to maxGroups groups for each key, or none if that is 0.
func NewSource(snapshot func() *latency.Snapshot, maxGroups int) (*Source, error) {
	if maxGroups < 0 || maxGroups > highestMaxGroups {
		return nil, fmt.Errorf("MaxGroups is %d, want 0 for none, or up to %d", maxGroups, highestMaxGroups)
	}
	return &Source{snapshot: snapshot, limit: maxGroups, totals: map[groupID]*groupTotals{}, named: map[string]int{}}, nil
}

// Read takes a Snapshot. The result shares nothing that a later call changes.
func (s *Source) Read() Reading {
	if s.limit == 0 {
		return Reading{Snapshot: s.snapshot()}
	}
	s.mu.Lock() // Snapshots must be compared in the order in which they were taken
	defer s.mu.Unlock()
	reading := Reading{Snapshot: s.snapshot()}
	s.update(reading.Snapshot)
	for id, t := range s.totals {
		reading.groups = append(reading.groups, exportedGroup{id, slices.Clone(t.counts), t.sketches()})
	}
	return reading
}

// A groupDelta is the rise in a group's counts since the previous Snapshot.
type groupDelta struct {
	groupID
	group  *latency.Group
	counts counts
	reset  bool // the group is new, or the Recorder dropped it and started it again from zero
}

// update adds the rise since the previous Snapshot to the totals. The busiest groups get their names first.
func (s *Source) update(snap *latency.Snapshot) {
	deltas, current := s.deltasIn(snap)
	unnamed := map[groupID]counts{} // what each series has gained, less what its named groups have
	for id, sum := range current {
		if id.value == span.Other {
			unnamed[id] = sum.minus(s.previous[id])
		}
	}
	seriesDeltas := maps.Clone(unnamed)
	s.previous = current

	slices.SortStableFunc(deltas, func(a, b groupDelta) int { return cmp.Compare(b.counts.requests(), a.counts.requests()) })
	for _, g := range deltas {
		if s.totals[g.groupID] == nil {
			if !s.hasPlaceFor(g, seriesDeltas[g.other()]) {
				continue
			}
			s.named[g.key]++
		}
		s.totalsOf(g.groupID).add(g)
		unnamed[g.other()] = unnamed[g.other()].minus(g.counts)
	}
	for id, delta := range unnamed {
		other := s.totalsOf(id)
		other.counts = delta.plus(other.counts)
	}
}

// deltasIn returns the rise of each group but "other", and the counts to compare the next Snapshot with.
func (s *Source) deltasIn(snap *latency.Snapshot) (deltas []groupDelta, current map[groupID]counts) {
	current = map[groupID]counts{}
	for i := range snap.Series {
		series := &snap.Series[i]
		for _, key := range series.GroupKeys() {
			for _, group := range series.By(key) {
				id := groupID{series.Kind, series.Op, series.Model, key, group.Value}
				now := countsOf(&group, snap)
				current[id.other()] = now.plus(current[id.other()])
				if id.value == span.Other {
					continue
				}
				current[id] = now
				g := groupDelta{groupID: id, group: &group, counts: now, reset: !s.continues(id, now, &group)}
				if !g.reset {
					g.counts = now.minus(s.previous[id])
				}
				deltas = append(deltas, g)
			}
		}
	}
	return deltas, current
}

// continues reports whether a group holds all that it held in the previous Snapshot. If the Recorder
// dropped it meanwhile and it has since outgrown its old self, part of its rise just goes to "other".
func (s *Source) continues(id groupID, now counts, group *latency.Group) bool {
	before, existed := s.previous[id]
	if !existed {
		return false
	}
	for i := range before {
		// A sum of floats can fall in its last digit when it is added up in another order.
		if now[i] < before[i] && i != modelSeconds {
			return false
		}
	}
	if t := s.totals[id]; t != nil {
		for i, sketch := range sketchesOf(group) {
			if !includes(sketch, t.latest[i]) {
				return false
			}
		}
	}
	return true
}

// includes reports whether s has at least the values of part in every bucket, and at least their sum.
func includes(s, part *quantile.Sketch) bool {
	held := map[int]uint64{}
	for b := range s.Buckets() {
		held[b.Index] = b.Count
	}
	for b := range part.Buckets() {
		if held[b.Index] < b.Count {
			return false
		}
	}
	return s.Zeros() >= part.Zeros() && s.SumSeconds() >= part.SumSeconds()
}

// hasPlaceFor reports whether a group may be exported by name from now on, given the rise of its whole series.
// The last quarter of the places is kept for busy values, so that one which comes late still gets in.
func (s *Source) hasPlaceFor(g groupDelta, series counts) bool {
	const leastRequests, leastShare = 20, 0.05
	busy := g.group.Outcomes.Total() >= leastRequests && g.counts.requests() > leastShare*series.requests()
	limit := s.limit
	if !busy {
		limit -= limit / 4
	}
	return s.named[g.key] < limit
}

func (s *Source) totalsOf(id groupID) *groupTotals {
	if s.totals[id] == nil {
		s.totals[id] = new(groupTotals)
	}
	return s.totals[id]
}

func (t *groupTotals) add(g groupDelta) {
	t.counts = g.counts.plus(t.counts)
	if g.reset {
		t.earlier = t.sketches()
	}
	t.latest = sketchesOf(g.group)
}

// sketches returns the sketches of all the requests that the group has ever had. The caller must not change them.
func (t *groupTotals) sketches() sketches {
	sum := t.latest
	for i, earlier := range t.earlier {
		if earlier.Count() > 0 {
			sum[i] = earlier.Clone()
			sum[i].Merge(t.latest[i])
		}
	}
	return sum
}

func (c counts) requests() (n float64) {
	for _, count := range c[:inputTokens] {
		n += count
	}
	return n
}

// plus returns the sum as a new slice. o may be nil.
func (c counts) plus(o counts) counts {
	sum := slices.Clone(c)
	for i, n := range o {
		sum[i] += n
	}
	return sum
}

// minus returns the difference as a new slice, with no count below zero. o may be nil.
func (c counts) minus(o counts) counts {
	difference := slices.Clone(c)
	for i, n := range o {
		difference[i] = max(c[i]-n, 0)
	}
	return difference
}
