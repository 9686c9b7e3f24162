package latency

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A Group sums up those requests of a [Series] that have one value of a label, such as one tenant's.
// None of its sketches is nil. Its measures mean what those of the Series do.
type Group struct {
	// Value is the label's value. It is "" for the requests without the label, and "other" for those
	// whose values were not busy enough to be kept apart.
	Value string

	Outcomes          Outcomes
	Total, TTFT, TPOT *quantile.Sketch
	Queue             *quantile.Sketch // each request's queue time

	InputTokens, OutputTokens uint64

	// ModelSeconds is the time that the requests spent in the model, added up: in their inference,
	// prefill and decode stages, or else upstream, or else in anything but waiting. A group's share of
	// it is its share of the slots in use.
	ModelSeconds float64

	// Objectives counts the good and the bad requests for each objective; see [Tallies.Of].
	Objectives Tallies

	// Partial says that some requests with this value may be in the group "other", because they came
	// before the value was kept apart or went to an instance that did not keep it. Its counts are
	// then lower bounds.
	Partial bool
}

// A grouping holds the groups of a series for one key, sorted by value.
type grouping struct {
	key    string
	groups []Group
}

// GroupKeys returns the label keys for which the series has groups, sorted.
func (s *Series) GroupKeys() []string {
	var keys []string
	for _, g := range s.groupings {
		keys = append(keys, g.key)
	}
	return keys
}

// By returns the series' groups for a key of [Config.GroupBy], or nil for any other key. They add up
// to the series. The group with the most requests comes first, but "other" is always last.
// The sketches belong to the Series.
func (s *Series) By(key string) []Group {
	groups := slices.Clone(s.groupsOf(key))
	rank := func(g *Group) uint64 {
		if g.Value == span.Other {
			return 0
		}
		return g.Outcomes.Total()
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(rank(&b), rank(&a)) })
	return groups
}

func (s *Series) groupsOf(key string) []Group {
	for _, g := range s.groupings {
		if g.key == key {
			return g.groups
		}
	}
	return nil
}

func newGroup(value string) Group { return groupWith(value, new([4]quantile.Sketch)) }

func groupWith(value string, block *[4]quantile.Sketch) Group {
	return Group{Value: value, Total: &block[0], TTFT: &block[1], TPOT: &block[2], Queue: &block[3]}
}

// sketches lists those fields, in the order of the encoding.
func (g *Group) sketches() [4]*quantile.Sketch {
	return [...]*quantile.Sketch{g.Total, g.TTFT, g.TPOT, g.Queue}
}

// groupFigures are what one request adds to each of its groups.
type groupFigures struct {
	outcome                   span.Outcome
	total, ttft, tpot, queue  time.Duration
	hasTTFT, hasTPOT          bool
	inputTokens, outputTokens uint64
	modelSeconds              float64
}

func (f *groupFigures) read(rec *span.Record) {
	f.outcome, f.total, f.queue = rec.Outcome, rec.Total, rec.Waited(span.QueueTime)
	f.ttft, f.hasTTFT = rec.TTFT()
	if f.hasTTFT {
		f.tpot, f.hasTPOT = rec.TPOT()
	}
	if !rec.InputEstimated {
		f.inputTokens = uint64(rec.InputTokens)
	}
	f.outputTokens = uint64(rec.OutputTokens)
	f.modelSeconds = float64(modelTime(rec)) * 1e-9
}

// modelTime returns the time for which a request occupied the model. See [Group.ModelSeconds].
func modelTime(rec *span.Record) time.Duration {
	if !reachedModel(rec) {
		return 0
	}
	var inference, phases, upstream time.Duration
	totals := rec.StageTotals()
	for i := range totals {
		switch totals[i].Name {
		case span.Inference:
			inference = totals[i].Time
		case span.Prefill, span.Decode:
			phases += totals[i].Time
		case span.Upstream:
			upstream = totals[i].Time
		}
	}
	working := rec.Excluding(span.QueueTime | span.NetworkTime).Total()
	switch {
	case inference > 0 || phases > 0:
		return min(max(inference, phases), working)
	case upstream > 0:
		return min(upstream, working)
	}
	return working
}

func (g *Group) add(f *groupFigures) {
	g.Outcomes[f.outcome]++
	if f.outcome == span.OK {
		g.Total.Add(f.total)
	}
	if f.hasTTFT {
		g.TTFT.Add(f.ttft)
	}
	if f.hasTPOT {
		g.TPOT.Add(f.tpot)
	}
	g.Queue.Add(f.queue)
	g.InputTokens += f.inputTokens
	g.OutputTokens += f.outputTokens
	g.ModelSeconds += f.modelSeconds
}

func (g *Group) merge(o *Group) {
	g.Outcomes.add(&o.Outcomes)
	theirs := o.sketches()
	for i, sketch := range g.sketches() {
		sketch.Merge(theirs[i])
	}
	g.InputTokens += o.InputTokens
	g.OutputTokens += o.OutputTokens
	g.ModelSeconds += o.ModelSeconds
	g.Objectives.merge(&o.Objectives)
	g.Partial = (g.Partial || o.Partial) && g.Value != span.Other
}

func compareValue(g Group, value string) int { return strings.Compare(g.Value, value) }

func hasValue(groups []Group, value string) bool {
	_, found := slices.BinarySearchFunc(groups, value, compareValue)
	return found
}

// mergeGroups adds the groups of o. It must come before the rest of the two series is merged.
func (s *Series) mergeGroups(o *Series) {
	for _, theirs := range o.groupings {
		find(&s.groupings, theirs.key, func(g grouping, key string) int { return strings.Compare(g.key, key) },
			func() grouping { return grouping{theirs.key, s.asOther()} })
	}
	for i := range s.groupings {
		ours := &s.groupings[i]
		theirs := o.groupsOf(ours.key)
		if theirs == nil {
			theirs = o.asOther()
		}
		ours.groups = joinGroups(ours.groups, theirs)
	}
}

// asOther returns the whole series as the group "other", for a key that it was not grouped by.
// A series does not keep queue times, model time or tallies, so that group lacks them.
func (s *Series) asOther() []Group {
	if s.Outcomes.Total() == 0 {
		return nil
	}
	other := newGroup(span.Other)
	other.merge(&Group{
		Outcomes: s.Outcomes, Total: s.Total, TTFT: s.TTFT, TPOT: s.TPOT,
		InputTokens: s.InputTokens, OutputTokens: s.OutputTokens,
	})
	return []Group{other}
}

// joinGroups returns the sum of two sorted lists. It reuses the sketches of ours, and shares nothing
// with theirs. A value that only one side has kept apart may be in the other side's "other".
func joinGroups(ours, theirs []Group) []Group {
	oursHideSome, theirsHideSome := hasValue(ours, span.Other), hasValue(theirs, span.Other)
	sum := make([]Group, 0, max(len(ours), len(theirs)))
	for len(ours) > 0 || len(theirs) > 0 {
		inOurs := len(ours) > 0 && (len(theirs) == 0 || ours[0].Value <= theirs[0].Value)
		inTheirs := len(theirs) > 0 && (len(ours) == 0 || theirs[0].Value <= ours[0].Value)
		var g Group
		if inOurs {
			g, ours = ours[0], ours[1:]
		} else {
			g = newGroup(theirs[0].Value)
		}
		if inTheirs {
			g.merge(&theirs[0])
			theirs = theirs[1:]
		}
		if g.Value != span.Other && (!inOurs && oursHideSome || !inTheirs && theirsHideSome) {
			g.Partial = true
		}
		sum = append(sum, g)
	}
	return sum
}
