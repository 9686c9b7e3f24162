package diagnose

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

const (
	muchSlower  = 1.5  // the least ratio to its peers that makes a group slow
	likeSize    = 1.25 // the most by which the token counts of like requests differ
	minMatches  = 15   // how many of a group's sampled requests need like peers for the sample to decide
	enoughPeers = 5    // how many like requests each sampled request is compared with

	// slowByChance is how often a key may name a group that is no slower, whatever the number of groups.
	slowByChance = 0.001
)

// A groupMeasure is a measure on which groups are compared. Queue time is no part of it, since who waits is
// a matter of load and priority.
type groupMeasure struct {
	name            string
	sketch          func(*latency.Group) *quantile.Sketch
	of              func(span.View) (time.Duration, bool)
	queued          bool // the sketch includes queue time
	growsWithInput  bool // a longer prompt makes the measure longer
	growsWithOutput bool // a longer answer does so too
	negligible      time.Duration
}

// groupMeasures returns TTFT and TPOT for a streamed series, and the total for any other.
func (s *seriesCheck) groupMeasures() []groupMeasure {
	if !s.isStreamed() {
		return []groupMeasure{{
			name: "total time", queued: true, growsWithInput: true, growsWithOutput: true, negligible: negligible,
			sketch: func(g *latency.Group) *quantile.Sketch { return g.Total },
			of:     func(v span.View) (time.Duration, bool) { return v.Total(), true },
		}}
	}
	return []groupMeasure{
		{
			name: "TTFT", queued: true, growsWithInput: true, negligible: negligible,
			sketch: func(g *latency.Group) *quantile.Sketch { return g.TTFT }, of: span.View.TTFT,
		},
		{
			name: "TPOT", negligible: time.Millisecond,
			sketch: func(g *latency.Group) *quantile.Sketch { return g.TPOT }, of: span.View.TPOT,
		},
	}
}

// A slowness compares a group with its peers on one measure.
type slowness struct {
	measure     string
	ours, peers time.Duration // the typical value of each
	basis       string        // says which requests were compared
}

func (s slowness) ratio() float64 { return ratio(s.ours, s.peers) }

// slowGroups finds the groups that are much slower than their peers on like requests, as a bad replica is.
func (s *seriesCheck) slowGroups() {
	const mostForAKey = 3
	for _, key := range s.GroupKeys() {
		groups := s.By(key)
		var candidates []*latency.Group
		for i := range groups {
			if isNamed(&groups[i]) && groups[i].Outcomes.Total() >= minRequests {
				candidates = append(candidates, &groups[i])
			}
		}
		c := groupComparison{seriesCheck: s, key: key, groups: groups, chance: slowByChance / float64(max(len(candidates), 1))}
		named := 0
		for _, g := range candidates { // the busiest first
			slow, ok := c.slowestMeasure(g)
			if ok && named < mostForAKey {
				s.reportSlowGroup(span.Label{Key: key, Value: g.Value}, g, slow)
				named++
			}
		}
	}
}

func (s *seriesCheck) reportSlowGroup(label span.Label, g *latency.Group, slow slowness) {
	requests := ratio(g.Outcomes.Total(), s.Outcomes.Total())
	evidence := fmt.Sprintf("Without queue time, its %s is %s times that of %s: %s against %s. It has %s of the requests.",
		slow.measure, text.Number(slow.ratio()), slow.basis, text.Duration(slow.ours), text.Duration(slow.peers), text.Percent(requests))
	if s.InputTokens == 0 && slow.measure != "TPOT" {
		evidence += " No request has a token count, so its requests may simply be larger."
	}
	// The finding says where to look, so it ranks high even if the group has few of the requests.
	s.report(max(requests*(1-1/slow.ratio()), exclusionWeight), Finding{
		Rule: SlowGroup, Label: label,
		Statement: describeLabel(label) + " is much slower than its peers.",
		Evidence:  evidence,
		Remedy:    "If it is a replica or a version, take it out of rotation and look at its hardware and settings. If it is a caller, look at what its requests ask for.",
	})
}

// A groupComparison compares the groups that one series has for one label key.
type groupComparison struct {
	*seriesCheck
	key    string
	groups []latency.Group
	chance float64                   // the allowed chance of a false finding, for each group
	all    *groupSum                 // the sum of the groups that have a label; nil until it is needed
	timed  map[string][]timedRequest // the usable part of the sample, by the name of a groupMeasure
}

// slowestMeasure returns the measure on which a group is furthest behind its peers, if it is much slower on any.
func (c *groupComparison) slowestMeasure(g *latency.Group) (worst slowness, found bool) {
	for _, p := range c.groupMeasures() {
		slow, decided, ok := c.bySample(g, p)
		if !decided {
			slow, ok = c.bySketches(g, p)
		}
		if ok && slow.ratio() >= muchSlower && slow.ours-slow.peers >= p.negligible && slow.ratio() > worst.ratio() {
			worst, found = slow, true
		}
	}
	return worst, found
}

// A timedRequest is a sampled request with its time on one groupMeasure, in nanoseconds.
type timedRequest struct {
	*span.Record
	value string // of the label
	time  float64
}

// timedSample returns the sampled requests that can be compared on a measure, in the order of their starts.
func (c *groupComparison) timedSample(p groupMeasure) []timedRequest {
	if list, known := c.timed[p.name]; known {
		return list
	}
	var list []timedRequest
	for _, rec := range c.sample {
		d, measured := p.of(rec.Excluding(span.QueueTime))
		if measured && d > 0 && rec.Outcome == span.OK && !rec.Cold && rec.Streamed == c.isStreamed() && rec.Label(c.key) != "" {
			list = append(list, timedRequest{rec, rec.Label(c.key), float64(d)})
		}
	}
	slices.SortFunc(list, func(a, b timedRequest) int { return a.Start.Compare(b.Start) })
	if c.timed == nil {
		c.timed = map[string][]timedRequest{}
	}
	c.timed[p.name] = list
	return list
}

// bySample compares each sampled request of a group with the other groups' requests of its size that
// are nearest in time, and so met the same load. It cannot decide if there are too few such requests.
func (c *groupComparison) bySample(g *latency.Group, p groupMeasure) (slow slowness, decided, ok bool) {
	sample := c.timedSample(p)
	var ratios, expected []float64
	var clearlySlower float64
	used := map[*span.Record]bool{}
	for at, ours := range sample {
		if ours.value != g.Value {
			continue
		}
		peers := likePeers(sample, at, p)
		if len(peers) == 0 {
			continue
		}
		times := make([]float64, len(peers))
		for i, peer := range peers {
			times[i] = peer.time
			used[peer.Record] = true
		}
		typical := stats.Median(times)
		ratios = append(ratios, ours.time/typical)
		expected = append(expected, typical)
		if ours.time > likeSize*typical {
			clearlySlower++
		}
	}
	// Comparisons that share their peers are not independent, so they count as no more than those peers.
	n := min(len(ratios), len(used))
	if n < minMatches || math.Pow(0.5, float64(n)) > c.chance {
		return slowness{}, false, false
	}
	slower := uint64(clearlySlower * float64(n) / float64(len(ratios)))
	peers := stats.Median(expected)
	slow = slowness{p.name, nanos.Round(peers * stats.Median(ratios)), nanos.Round(peers), "the others' requests of the same size"}
	return slow, true, stats.BinomialTail(slower, uint64(n), 0.5) <= c.chance
}

// likePeers returns the like requests of other groups that arrived nearest before and after sample[at].
func likePeers(sample []timedRequest, at int, p groupMeasure) (peers []timedRequest) {
	ours := sample[at]
	for step := 1; step < len(sample) && len(peers) < enoughPeers; step++ {
		for _, i := range [...]int{at - step, at + step} {
			if i >= 0 && i < len(sample) && alike(ours.Record, sample[i].Record, p) && sample[i].value != ours.value {
				peers = append(peers, sample[i])
			}
		}
	}
	return peers
}

// alike reports whether two requests asked for about the same work, as far as the measure depends on that.
func alike(a, b *span.Record, p groupMeasure) bool {
	within := func(x, y int, factor float64) bool { return float64(max(x, y)) <= factor*float64(min(x, y)) }
	if !p.growsWithInput {
		return within(a.InputTokens, b.InputTokens, 2) // a much longer context slows each token a little
	}
	uncached := func(r *span.Record) int { return max(r.InputTokens-r.CachedTokens, 0) }
	return within(uncached(a), uncached(b), likeSize) && (!p.growsWithOutput || within(a.OutputTokens, b.OutputTokens, likeSize))
}

// bySketches is for a group that the sample has too little of. It compares all its requests with all
// the labeled ones, which is fair only if its requests are no larger on average.
func (c *groupComparison) bySketches(g *latency.Group, p groupMeasure) (slowness, bool) {
	if c.all == nil {
		c.all = new(newGroupSum())
		for i := range c.groups {
			if c.groups[i].Value != "" {
				c.all.add(&c.groups[i])
			}
		}
	}
	ours, all := p.sketch(g), p.sketch(c.all.Group)
	peersN := all.Count() - ours.Count()
	if ours.Count() < minRequests || peersN < minRequests || !c.noLarger(g, p) {
		return slowness{}, false
	}
	slow := slowness{p.name, ours.Mean(), meanOfRest(all, ours), "the others, whose requests are no smaller"}
	if p.queued {
		// Queue time includes that of requests without this measure, so only a little of it can be taken out.
		if c.all.Queue.SumSeconds() > all.SumSeconds()/5 || g.Queue.SumSeconds() > ours.SumSeconds()/5 {
			return slowness{}, false
		}
		slow.ours -= g.Queue.Mean()
		slow.peers -= meanOfRest(c.all.Queue, g.Queue)
	}
	if slow.ratio() < muchSlower {
		return slowness{}, false
	}
	// A few outliers can raise a mean, so the median must surely be slow as well.
	median, err := ours.Interval(0.5, 1-c.chance)
	return slow, err == nil && float64(median.Lo) >= likeSize*float64(c.medianOfPeers(g, p))
}

func (c *groupComparison) medianOfPeers(g *latency.Group, p groupMeasure) time.Duration {
	var peers quantile.Sketch
	for i := range c.groups {
		other := &c.groups[i]
		if other != g && other.Value != "" {
			peers.Merge(p.sketch(other))
		}
	}
	return quantileOf(&peers, 0.5)
}

// meanOfRest returns the mean of the values in all that are not in part.
func meanOfRest(all, part *quantile.Sketch) time.Duration {
	return nanos.FromSeconds(max(ratio(all.SumSeconds()-part.SumSeconds(), float64(all.Count()-part.Count())), 0))
}

// noLarger reports whether a group's requests are known to be no more work than the others' on average.
func (c *groupComparison) noLarger(g *latency.Group, p groupMeasure) bool {
	ours := float64(g.Outcomes[span.OK])
	theirs := float64(c.all.Outcomes[span.OK]) - ours
	within := func(tokens, allTokens uint64, factor float64) bool {
		uncounted := tokens == 0 && allTokens > 0
		return !uncounted && float64(tokens)*theirs <= factor*float64(allTokens-tokens)*ours
	}
	if !p.growsWithInput {
		return within(g.InputTokens, c.all.InputTokens, 2)
	}
	// Groups do not count cached tokens or cold starts, either of which could explain the difference.
	unexplained := c.CachedTokens <= c.InputTokens/10 && c.Cold.Total.Count() < g.Outcomes.Total()/4
	return unexplained && within(g.InputTokens, c.all.InputTokens, likeSize) &&
		(!p.growsWithOutput || within(g.OutputTokens, c.all.OutputTokens, likeSize))
}
