package diagnose

import (
	"math"
)

// This file charges the time that requests lose to each other to whatever made more work for the server.

// A contention is a change in the time that a series' requests lose to others in one stage, by waiting
// for them or by sharing the model with them.
type contention struct {
	stage         string
	change        effect
	was           float64   // the mean in the first period
	before, after []float64 // for each request of the samples
	ambiguous     bool      // another speed would explain it as well
}

// A driver is a cause of more or less work. growth is the logarithm of the factor by which it
// multiplies the work that arrives each second.
type driver struct {
	growth float64
	cause  func() *cause // makes the cause, which is only wanted once something is charged to it
}

// rateGrowth returns the logarithm of the ratio of two rates, or 0 if they are unknown or within noise.
func rateGrowth(before, after estimate) float64 {
	if before.value == 0 || after.value == 0 {
		return 0
	}
	growth := math.Log(after.value / before.value)
	if math.Abs(growth) < meanSigmas*math.Hypot(before.err/before.value, after.err/after.value) {
		return 0
	}
	return growth
}

// burstGrowth is rateGrowth for the busiest second. One second proves little, so it must have doubled or halved.
func (c *comparison) burstGrowth() float64 {
	before, after := c.before.snap.Rates.Peak, c.after.snap.Rates.Peak
	low, high := min(before, after), max(before, after)
	if low == 0 || c.before.rate.value == 0 || c.after.rate.value == 0 || high < 2*low || high-low < 4*math.Sqrt(low)+4 {
		return 0
	}
	return math.Log(after / before)
}

// withBursts returns the growth of a rate, or that of the busiest second if the rate has not changed.
func (c *comparison) withBursts(growth float64) float64 {
	if growth != 0 {
		return growth
	}
	return c.burstGrowth()
}

// loadGrowth returns the growth of the load on the whole service.
func (c *comparison) loadGrowth() float64 {
	return c.withBursts(rateGrowth(c.before.rate, c.after.rate))
}

// rateOf returns the rate of a part of the period's arrivals.
func (p *period) rateOf(arrivals float64) estimate {
	return estimate{arrivals, p.rate.err * math.Sqrt(ratio(arrivals, p.rate.value))}
}

// ownDrivers returns the causes that changed how much work one series brings.
func (c *comparison) ownDrivers(p *seriesPair) []driver {
	var drivers []driver
	work := p.before.QueueExcluded.Total.Mean().Seconds()
	for _, known := range c.causes {
		if known.about == p {
			drivers = append(drivers, driver{workGrowth(known.direct[p].total, work), func() *cause { return known }})
		}
	}

	// What the series gained while the others lost it is a shift, and the rest is more load.
	growth := rateGrowth(c.before.rateOf(p.before.rate), c.after.rateOf(p.after.rate))
	othersBefore, othersAfter := c.before.rate.value-p.before.rate, c.after.rate.value-p.after.rate
	var shifted float64
	if growth*rateGrowth(c.before.rateOf(othersBefore), c.after.rateOf(othersAfter)) < 0 {
		shifted = min((othersBefore-othersAfter)/(p.after.rate-p.before.rate), 1)
	}
	load := func() *cause { return c.addCause(MoreLoad, p, "", c.describeLoad(p.before.rate, p.after.rate)) }
	return append(drivers, driver{c.withBursts(growth) * (1 - shifted), load}, driver{growth * shifted, c.shiftCause})
}

// sharedDrivers returns what changed the work of the whole service.
func (c *comparison) sharedDrivers() []driver {
	load := func() *cause {
		return c.addCause(MoreLoad, nil, "", c.describeLoad(c.before.rate.value, c.after.rate.value))
	}
	drivers := []driver{{c.loadGrowth(), load}}
	work := c.before.whole.QueueExcluded.Total.Mean().Seconds()
	for _, known := range c.causes {
		drivers = append(drivers, driver{workGrowth(c.overall(known.direct).total, work), func() *cause { return known }})
	}
	return drivers
}

// workGrowth returns the logarithm of the factor by which some added time multiplies the time that there was.
func workGrowth(added, was float64) float64 { return math.Log1p(max(ratio(added, was), -0.99)) }

// overall returns the effect on the mean of all requests, given that on each series.
func (c *comparison) overall(bySeries map[*seriesPair]effect) effect {
	sum := bySeries[nil]
	for _, p := range c.pairs {
		sum.total += p.after.share * bySeries[p].total
		sum.ttft += ratio(p.after.TTFT.Count(), c.after.whole.TTFT.Count()) * bySeries[p].ttft
	}
	return sum
}

// driversToward returns the drivers that push in a direction, and by how much they do together.
func driversToward(drivers []driver, direction float64) (same []driver, growth float64) {
	for _, d := range drivers {
		if d.growth*direction > 0 {
			same = append(same, d)
			growth += d.growth
		}
	}
	return same, growth
}

// chargeContention divides the change in a series' contention among the drivers that changed the work in the same
// direction, by how much work each added. What they cannot account for is put down to a slower stage, if it is
// beyond noise.
func (c *comparison) chargeContention(p *seriesPair) {
	for _, contended := range p.contention {
		direction := contended.change.total
		// The series may have a server of its own or share one, so it is the larger push that counts.
		drivers, growth := driversToward(c.ownDrivers(p), direction)
		shared, sharedGrowth := driversToward(c.sharedDrivers(), direction)
		if math.Abs(sharedGrowth) > 1.001*math.Abs(growth) {
			drivers, growth = shared, sharedGrowth
		}

		explained := p.explained(contended, growth)
		for _, d := range drivers {
			cause := d.cause()
			cause.indirect[p] = cause.indirect[p].plus(contended.change, explained*d.growth/growth)
			if contended.ambiguous && cause.rule == MoreLoad {
				cause.ambiguous += p.after.share * contended.change.total * explained * d.growth / growth
			}
		}
		if max(explained, p.explained(contended, c.chanceGrowth(p))) < 0.5 && contended.proven() {
			rule := SlowerStage
			if c.before.rate.value == 0 || c.after.rate.value == 0 {
				rule = UnexplainedChange // the load may have changed unseen
			}
			cause := c.addCause(rule, p, contended.stage, c.describeContention(contended))
			cause.indirect[p] = cause.indirect[p].plus(contended.change, 1-explained)
		}
	}
}

// explained returns the share of a change in contention that a growth of the work can account for.
func (p *seriesPair) explained(contended contention, growth float64) float64 {
	// Even at 96% utilization, each 1% more work makes the waits only a quarter longer.
	const steepest = 25
	change := contended.change.total
	if growth*change <= 0 {
		return 0
	}
	// Where there was no waiting, it starts from a tenth of the time that a request works.
	lower := min(contended.was, max(contended.was+change, 0)) + p.before.QueueExcluded.Total.Mean().Seconds()/10
	return min(lower*math.Expm1(steepest*math.Abs(growth))/math.Abs(change), 1)
}

// chanceGrowth returns the growth of the work that a series brought, whether or not it is beyond noise. Near
// saturation, even a growth within noise can move the waits far.
func (c *comparison) chanceGrowth(p *seriesPair) float64 {
	if c.before.rate.value == 0 || c.after.rate.value == 0 {
		return 0
	}
	work := p.before.QueueExcluded.Total.Mean().Seconds()
	return math.Log(c.after.rate.value/c.before.rate.value) + workGrowth(p.fromLengths, work)
}

// proven reports whether the change is more than the ups and downs of a queue.
func (c contention) proven() bool {
	const blocks = 5 // few and long, since a busy queue remembers its past for a long time
	if min(len(c.before), len(c.after)) < minRequests {
		return false
	}
	was, is := blockMean(c.before, blocks), blockMean(c.after, blocks)
	if is.differsFrom(was, waitSigmas) {
		return true
	}
	// A queue that grows without end has a huge error. It shows in that nearly every request waits, and far longer.
	low, high := min(was.value, is.value), max(was.value, is.value)
	return is.differsFrom(was, 2.5) && low >= 0 && high > 10*low && max(shareAboveZero(c.before), shareAboveZero(c.after)) > 0.9
}

// shareAboveZero returns the share of the values that are above 0.
func shareAboveZero(values []float64) float64 {
	var n float64
	for _, v := range values {
		if v > 0 {
			n++
		}
	}
	return n / float64(len(values))
}
