package diagnose

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// This file finds requests that moved among series or groups which differ in speed.

// compareShares accounts for a change in the shares that the series have of all requests.
func (c *comparison) compareShares() {
	var change effect
	var moved bool
	for _, p := range c.pairs {
		change = change.plus(c.shiftEffect(p), 1)
		was := shareEstimate(float64(p.before.Total.Count()), c.before.succeeded())
		is := shareEstimate(float64(p.after.Total.Count()), c.after.succeeded())
		// A rare series with long requests moves the mean much, so it must be the one whose change is proven.
		if is.differsFrom(was, meanSigmas+0.5) && c.shiftEffect(p).matters(c.before.whole, c.after.whole) {
			moved = true
		}
	}
	if moved {
		c.shiftCause().addDirect(nil, change)
	}
}

// shiftEffect returns what the change in one series' share does to the means of all requests.
func (c *comparison) shiftEffect(p *seriesPair) effect {
	typical := p.before
	if typical.Total.Count() < min(minRequests, p.after.Total.Count()) {
		typical = p.after // the series is new
	}
	streamsBefore, streamsAfter := c.before.whole.TTFT, c.after.whole.TTFT
	e := effect{total: (p.after.share - p.before.share) * (typical.Total.Mean() - c.before.whole.Total.Mean()).Seconds()}
	if streamsBefore.Count() > 0 && streamsAfter.Count() > 0 && typical.TTFT.Count() > 0 {
		gained := ratio(p.after.TTFT.Count(), streamsAfter.Count()) - ratio(p.before.TTFT.Count(), streamsBefore.Count())
		e.ttft = gained * (typical.TTFT.Mean() - streamsBefore.Mean()).Seconds()
	}
	return e
}

// shiftCause returns the cause that stands for a shift of traffic among the series. Of the series that gained
// requests, it names the one that moved the mean most.
func (c *comparison) shiftCause() *cause {
	weight := func(p *seriesPair) float64 {
		if p.after.share <= p.before.share {
			return -1
		}
		return math.Abs(c.shiftEffect(p).total)
	}
	winner := slices.MaxFunc(c.pairs, func(a, b *seriesPair) int { return cmp.Compare(weight(a), weight(b)) })
	mix := c.addCause(TrafficShift, nil, "", c.describeShift(winner))
	mix.toward = winner
	return mix
}

// A labelGroup sums up the sampled requests that have one value of a label, or one class.
type labelGroup struct {
	key, value string
	requests   [2]float64 // each array has the earlier period and then the later
	time       [2]float64 // the sum of their times in one stagePart
	predicted  [2]float64 // that sum as the formula predicts it, at the first period's speed
}

// relativeTime returns how many times as long as predicted the requests took in the first period.
func (l *labelGroup) relativeTime() float64 { return ratio(l.time[0], l.predicted[0]) }

// byLabel returns the groups of the samples for each key, in a fixed order.
func (f *partFit) byLabel() [][]*labelGroup {
	groups := map[string]map[string]*labelGroup{}
	for period, s := range f.series {
		for j, r := range s.requests {
			predicted := f.predict(period, j)
			if period == 1 {
				predicted /= f.speed
			}
			add := func(key, value string) {
				if groups[key] == nil {
					groups[key] = map[string]*labelGroup{}
				}
				group := cmp.Or(groups[key][value], &labelGroup{key: key, value: value})
				groups[key][value] = group
				group.requests[period]++
				group.time[period] += f.times[period][j]
				group.predicted[period] += predicted
			}
			for _, label := range r.Labels {
				add(label.Key, label.Value)
			}
			if r.Class != "" {
				add("class", r.Class)
			}
		}
	}
	var byKey [][]*labelGroup
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		byKey = append(byKey, slices.SortedFunc(maps.Values(groups[key]), func(a, b *labelGroup) int { return cmp.Compare(a.value, b.value) }))
	}
	return byKey
}

// whole returns all the requests of the samples as one group.
func (f *partFit) whole() *labelGroup {
	all := new(labelGroup)
	for period, times := range f.times {
		for j, time := range times {
			all.requests[period]++
			all.time[period] += time
			all.predicted[period] += f.predict(period, j)
		}
	}
	all.predicted[1] /= f.speed
	return all
}

// A groupShift is a move of requests among the values of one label.
type groupShift struct {
	change     float64 // the logarithm of the factor by which it multiplies the time
	group, all *labelGroup
}

// groupShift returns the shift that changes a part's time most, if any is beyond noise. It goes by how
// fast each group was in the first period, so a group that is new or has become slow is not a shift.
func (f *partFit) groupShift() (best groupShift, found bool) {
	all := f.whole()
	for _, groups := range f.byLabel() {
		var added, most float64
		var mover *labelGroup
		for _, g := range groups {
			if g.requests[0] < minCases {
				continue
			}
			gained := ratio(g.predicted[1], all.predicted[1]) - ratio(g.predicted[0], all.predicted[0])
			effect := gained * (ratio(g.relativeTime(), all.relativeTime()) - 1)
			added += effect
			was, is := shareEstimate(g.requests[0], all.requests[0]), shareEstimate(g.requests[1], all.requests[1])
			// Of two groups that trade requests, the one that gained is the one to name.
			weight := math.Abs(effect)
			if gained < 0 {
				weight /= 100
			}
			if is.differsFrom(was, meanSigmas) && weight > most {
				most, mover = weight, g
			}
		}
		change := workGrowth(added, 1)
		if mover != nil && math.Abs(change) > max(math.Abs(best.change), 0.02) {
			best, found = groupShift{change, mover, all}, true
		}
	}
	return best, found
}

// changedGroup returns a group that accounts for nearly all of a change of speed although it does not have most of
// the requests, or nil.
func (f *partFit) changedGroup() *labelGroup {
	all := f.whole()
	excess := func(g *labelGroup) float64 {
		pace := all.relativeTime()
		if g.requests[0] >= minCases {
			pace = g.relativeTime()
		}
		return g.time[1] - pace*g.predicted[1]
	}
	for _, groups := range f.byLabel() {
		for _, g := range groups {
			if g.requests[1] >= minCases && g.predicted[1] < 0.6*all.predicted[1] && ratio(excess(g), excess(all)) > 0.85 {
				return g
			}
		}
	}
	return nil
}
