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
	previous map[groupID]counts // each group of the last Snapshot, but for "other", which here holds the sum of all
	accounts map[groupID]*account
	named    map[string]int // by key, the accounts that are not "other"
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

func (id groupID) other() groupID {
	id.value = span.Other
	return id
}

// An account holds what has been exported of a group.
type account struct {
	counts counts
	latest sketches // as the last Snapshot that had the group gave them
	closed sketches // from before the Recorder last dropped the group
}

const maxMaxGroups = 4096

// NewSource returns a Source that exports up to maxGroups groups for each key, or none if that is 0.
func NewSource(snapshot func() *latency.Snapshot, maxGroups int) (*Source, error) {
	if maxGroups < 0 || maxGroups > maxMaxGroups {
		return nil, fmt.Errorf("MaxGroups is %d, want 0 for none, or up to %d", maxGroups, maxMaxGroups)
	}
	return &Source{snapshot: snapshot, limit: maxGroups, accounts: map[groupID]*account{}, named: map[string]int{}}, nil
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
	for id, a := range s.accounts {
		reading.groups = append(reading.groups, exportedGroup{id, slices.Clone(a.counts), a.sketches()})
	}
	return reading
}

// A gain is what a group has had since the previous Snapshot.
type gain struct {
	groupID
	group  *latency.Group
	counts counts
	fresh  bool // the group began again from nothing meanwhile, or is new
}

func (s *Source) update(snap *latency.Snapshot) {
	gains, current := s.gainsIn(snap)
	rest := map[groupID]counts{} // what each series has gained, less what its named groups have
	for id, sum := range current {
		if id.value == span.Other {
			rest[id] = sum.less(s.previous[id])
		}
	}
	whole := maps.Clone(rest)
	s.previous = current

	slices.SortStableFunc(gains, func(a, b gain) int { return cmp.Compare(b.counts.requests(), a.counts.requests()) })
	for _, g := range gains {
		if s.accounts[g.groupID] == nil && !s.admit(g, whole[g.other()]) {
			continue
		}
		s.account(g.groupID).add(g)
		rest[g.other()] = rest[g.other()].less(g.counts)
	}
	for id, gained := range rest {
		other := s.account(id)
		other.counts = gained.plus(other.counts)
	}
}

// gainsIn returns the gain of each group but "other", and the counts to compare the next Snapshot with.
func (s *Source) gainsIn(snap *latency.Snapshot) (gains []gain, current map[groupID]counts) {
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
				g := gain{groupID: id, group: &group, counts: now, fresh: !s.continues(id, now, &group)}
				if !g.fresh {
					g.counts = now.less(s.previous[id])
				}
				gains = append(gains, g)
			}
		}
	}
	return gains, current
}

// continues reports whether a group holds all that it held in the previous Snapshot. If the Recorder
// dropped it meanwhile and it has since outgrown its old self, part of its gain just goes to "other".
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
	if a := s.accounts[id]; a != nil {
		for i, sketch := range sketchesOf(group) {
			if !includes(sketch, a.latest[i]) {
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

// admit decides whether a group is exported by name from now on, given what its whole series has gained.
// The last quarter of the places is kept for busy values, so that one which comes late still gets in.
func (s *Source) admit(g gain, series counts) bool {
	const leastRequests, leastShare = 20, 0.05
	busy := g.group.Outcomes.Total() >= leastRequests && g.counts.requests() > leastShare*series.requests()
	limit := s.limit
	if !busy {
		limit -= limit / 4
	}
	if s.named[g.key] >= limit {
		return false
	}
	s.named[g.key]++
	return true
}

func (s *Source) account(id groupID) *account {
	if s.accounts[id] == nil {
		s.accounts[id] = new(account)
	}
	return s.accounts[id]
}

func (a *account) add(g gain) {
	a.counts = g.counts.plus(a.counts)
	if g.fresh {
		a.closed = a.sketches()
	}
	a.latest = sketchesOf(g.group)
}

// sketches returns all that the group has ever had. Nobody changes the result.
func (a *account) sketches() sketches {
	sum := a.latest
	for i, closed := range a.closed {
		if closed.Count() > 0 {
			sum[i] = closed.Clone()
			sum[i].Merge(a.latest[i])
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

// plus and less return a new slice. o may be nil, and no result is below zero.
func (c counts) plus(o counts) counts {
	sum := slices.Clone(c)
	for i, n := range o {
		sum[i] += n
	}
	return sum
}

func (c counts) less(o counts) counts {
	difference := slices.Clone(c)
	for i, n := range o {
		difference[i] = max(c[i]-n, 0)
	}
	return difference
}
