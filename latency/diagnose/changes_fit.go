package diagnose

import (
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/stats"
)

// This file answers, for one part of a series' time, whether like requests under like load take longer.
// One formula is fitted to the requests of both periods:
//
//	time = speed x (c1 x term1 + c2 x term2 + ...)
//
// The terms depend on a request's lengths and on the load beside it, and no c is negative. speed is 1
// in the first period. It is 1 in the second too, unless the requests clearly say otherwise.

// A partFit fits the formula to one stagePart. Each of its arrays of two has the earlier period and then the
// later.
type partFit struct {
	series   [2]*periodSeries
	phase    phase
	terms    []term
	loadFree int // how many of the terms do not depend on the load; those come first

	// On an engine that batches, a slower prefill also holds up the other requests' tokens for longer.
	prefillSlowdown float64

	times   [2][]float64
	values  [2][][]float64 // of each term, for each request
	typical [2][]float64   // each request's time by the last fit, which sets its weight
	sums    [2]*stats.LeastSquares

	formula
	ambiguous bool // the load or another speed would explain the change equally well
}

// A formula is one choice of the costs and the speed.
type formula struct {
	costs []float64 // by term
	speed float64   // above 1, the second period is slower
	gain  float64   // by how much it lowers the sum of squared errors
}

// A change of speed, or the load, enters the formula only if it lowers the sum of squared errors by this
// many times the variance of the noise. 16 times corresponds to four standard errors.
const (
	leastSpeedGain = 16
	leastLoadGain  = 20
)

// fitPart fits one part. prefillSlowdown is how many times as long prefill is known to take in the second period.
func fitPart(before, after *periodSeries, p stagePart, prefillSlowdown float64) *partFit {
	f := &partFit{series: [2]*periodSeries{before, after}, phase: p.phase, prefillSlowdown: prefillSlowdown}
	hasInput, hasOutput := before.input.known && after.input.known, before.output.known && after.output.known
	for _, t := range allTerms() {
		usable := (hasInput || t.inputPower() == 0) && (t.load == noLoad || before.hasLoad && after.hasLoad)
		if !hasOutput && t.load != noLoad {
			t.output = 0 // the load still counts, for a request of unknown length
		}
		if t.phases&p.phase == 0 || !usable || !hasOutput && t.output > 0 {
			continue
		}
		f.terms = append(f.terms, t)
		if t.load == noLoad {
			f.loadFree++
		}
	}
	for i, s := range f.series {
		f.times[i] = s.each(func(r *sampledRequest) float64 { return r.times[p] })
		f.typical[i] = slices.Repeat([]float64{stats.Mean(f.times[i])}, len(s.requests))
	}

	// Errors grow with the time, so each request is weighted by the time that the last fit gave it.
	bends := f.bends()
	f.setBend(bends[len(bends)/2])
	for range 2 {
		f.sumUp()
		f.formula = f.solveWithSpeed(len(f.terms))
		f.reweigh()
	}
	f.pickBend(bends)
	f.dropUnproven()
	return f
}

// bends returns the numbers of running requests at which to try the bend: the point beyond which one more request
// has another cost. See belowBend.
func (f *partFit) bends() []float64 {
	if f.loadFree == len(f.terms) {
		return []float64{0}
	}
	var running []float64
	for _, s := range f.series {
		running = append(running, s.each(func(r *sampledRequest) float64 {
			if f.phase == afterChunk {
				return r.running.Requests
			}
			return r.atStart.Requests
		})...)
	}
	slices.Sort(running)
	var bends []float64
	for _, q := range []float64{0.15, 0.3, 0.5, 0.7} {
		bends = append(bends, running[int(q*float64(len(running)))])
	}
	return slices.Compact(bends)
}

// setBend works out the value of each term for each request, with the bend at so many running requests.
func (f *partFit) setBend(bend float64) {
	n := len(f.terms)
	for i, s := range f.series {
		if f.values[i] == nil {
			f.values[i] = slices.Collect(slices.Chunk(make([]float64, n*len(s.requests)), n))
		}
		for j := range s.requests {
			r := &s.requests[j]
			for k, t := range f.terms {
				f.values[i][j][k] = t.size(r.input, r.output) * t.loadOf(r, i == 1, bend)
				if i == 1 {
					f.values[i][j][k] *= power(f.prefillSlowdown, t.prefillPower())
				}
			}
		}
	}
}

// pickBend keeps the bend, and its formula, that fits best.
func (f *partFit) pickBend(bends []float64) {
	var best formula
	var bestBend float64
	for i, bend := range bends {
		f.setBend(bend)
		f.sumUp()
		solution := f.solveWithSpeed(len(f.terms))
		if i == 0 || solution.gain > best.gain {
			best, bestBend = solution, bend
		}
	}
	f.setBend(bestBend)
	f.sumUp()
	f.formula = best
}

// relativeTimes returns each request's time over its typical time. The highest hundredth are cut
// down to the next, so that a few stalls do not drown what happened to all the others.
func (f *partFit) relativeTimes(period int) []float64 {
	relative := make([]float64, len(f.times[period]))
	for j, t := range f.times[period] {
		relative[j] = t / f.typical[period][j]
	}
	sorted := slices.Sorted(slices.Values(relative))
	highest := sorted[len(sorted)-1-len(sorted)/100]
	for j := range relative {
		relative[j] = min(relative[j], highest)
	}
	return relative
}

// sumUp gathers each period's sums for weighted least squares.
func (f *partFit) sumUp() {
	for i := range f.series {
		f.sums[i] = stats.NewLeastSquares(len(f.terms))
		for j, relative := range f.relativeTimes(i) {
			typical := f.typical[i][j]
			f.sums[i].Add(f.values[i][j], relative*typical, 1/(typical*typical))
		}
	}
}

// reweigh sets each request's typical time, and so its weight, from the current formula.
func (f *partFit) reweigh() {
	for i := range f.series {
		floor := stats.Mean(f.times[i]) / 10
		for j := range f.typical[i] {
			f.typical[i][j] = max(f.predict(i, j), floor)
		}
	}
}

// predict returns the time that the formula gives a request.
func (f *partFit) predict(period, request int) float64 {
	var time float64
	for k, value := range f.values[period][request] {
		time += f.costs[k] * value
	}
	if period == 1 {
		time *= f.speed
	}
	return time
}

// solve returns the best formula with that speed and only the first terms.
func (f *partFit) solve(terms int, speed float64) formula {
	both := stats.NewLeastSquares(len(f.terms))
	both.AddScaled(f.sums[0], 1)
	both.AddScaled(f.sums[1], speed)
	costs, gain := both.SolveNonNegative(terms)
	return formula{costs, speed, gain}
}

// solveWithSpeed returns the best formula with only the first terms and any speed from 1/150 to 150.
func (f *partFit) solveWithSpeed(terms int) formula {
	best := f.solve(terms, 1)
	// Each round looks to both sides of the best so far, half as far as the last.
	for step := 2.5; step > 0.002; step /= 2 {
		for _, speed := range []float64{best.speed * math.Exp(step), best.speed / math.Exp(step)} {
			solution := f.solve(terms, speed)
			if solution.gain > best.gain*(1+1e-12) {
				best = solution
				break
			}
		}
	}
	return best
}

// noise returns the variance of the formula's relative errors. It is raised if errors that are close in time are
// correlated, since such requests are less evidence than their number suggests.
func (f *partFit) noise() float64 {
	const blocks = 8
	const floor = 0.01 // no formula is taken to be more exact than this
	var independent, together float64
	for i := range f.series {
		errors := f.relativeTimes(i)
		var spread stats.Moments
		for j := range errors {
			errors[j] -= f.predict(i, j) / f.typical[i][j]
			spread.Add(errors[j])
		}
		err := blockMean(errors, blocks).err
		independent += spread.Variance() / 2
		together += err * err * float64(len(errors)) / 2
	}
	return max(independent, together, floor*floor)
}

// dropUnproven settles on the simplest formula that the requests allow. Where they cannot tell, it
// prefers the load and the lengths, which are known to differ, to a change of speed.
func (f *partFit) dropUnproven() {
	noise := f.noise()
	withBoth, withSpeed := f.formula, f.solveWithSpeed(f.loadFree)
	withLoad, withNeither := f.solve(len(f.terms), 1), f.solve(f.loadFree, 1)
	needsSpeed := withBoth.gain-withLoad.gain > leastSpeedGain*noise
	needsLoad := withBoth.gain-withSpeed.gain > leastLoadGain*noise
	switch {
	case needsLoad && f.alwaysQueued():
		f.formula = withLoad
	case needsSpeed && needsLoad:
		// The full formula stays.
	case needsSpeed:
		f.formula = withSpeed
	case needsLoad:
		f.formula = withLoad
	case withSpeed.gain-withNeither.gain > leastSpeedGain*noise:
		f.formula, f.ambiguous = withLoad, true
	default:
		f.formula = withNeither
	}
}

// alwaysQueued reports whether the part seems to include an unrecorded queue that never emptied in one of the
// periods. No request of that period then shows how fast the server itself is.
func (f *partFit) alwaysQueued() bool {
	if f.phase != beforeChunk {
		return false
	}
	calm, busy := 0, 1
	if stats.Mean(f.times[0]) > stats.Mean(f.times[1]) {
		calm, busy = 1, 0
	}
	ahead := func(period int, q float64) float64 {
		running := f.series[period].each(func(r *sampledRequest) float64 { return r.atStart.Requests })
		slices.Sort(running)
		return running[int(q*float64(len(running)))]
	}
	return stats.Mean(f.times[busy]) > 4*stats.Mean(f.times[calm]) && ahead(busy, 0.05) > ahead(calm, 0.95)
}

// A causeSplit is the change in a part's mean time, by what caused it.
type causeSplit struct {
	input, output, speed float64
	prefill              float64 // from waiting for the slower or faster prefills of other requests
	contention           float64 // from more or fewer requests running beside each one
	contentionBefore     float64 // the time that the first period already lost to them
	slowdown             float64 // how many times as long like requests take
}

// split works out what each cause adds to the mean. It takes the requests of the first period, and
// gives them the lengths and the speed of the second. What remains is due to the load.
func (f *partFit) split() causeSplit {
	before, after := f.series[0], f.series[1]
	// The formula's errors need not cancel out, so each period's are taken into its scale.
	var scales [2]float64
	for i := range f.series {
		var predicted float64
		for j := range f.times[i] {
			predicted += f.predict(i, j)
		}
		scales[i] = ratio(stats.Mean(f.times[i])*float64(len(f.times[i])), predicted)
	}
	s := causeSplit{slowdown: 1}
	if f.speed != 1 && scales[0] > 0 && scales[1] > 0 {
		s.slowdown = f.speed * scales[1] / scales[0]
	}
	moreInput, moreOutput := lengthGrowth(before.input, after.input), lengthGrowth(before.output, after.output)
	for k, t := range f.terms {
		was := scales[0] * f.costs[k] * f.meanTerm(0, k)
		byInput, byOutput, bySpeed := float64(t.inputPower())*moreInput, float64(t.output)*moreOutput, math.Log(s.slowdown)
		if t.load == queuedBefore {
			bySpeed = 0
		}
		byPrefill := float64(t.prefillPower()) * math.Log(f.prefillSlowdown)
		// The causes multiply, so each gets the share of the change that it has in the logarithm.
		all := byInput + byOutput + bySpeed + byPrefill
		perLog := was
		if all != 0 {
			perLog = was * math.Expm1(all) / all
		}
		s.input += perLog * byInput
		s.output += perLog * byOutput
		s.speed += perLog * bySpeed
		s.prefill += perLog * byPrefill
		if t.load != noLoad {
			s.contentionBefore += was
			s.contention += scales[0]*s.slowdown*f.costs[k]*f.meanTerm(1, k) - was*math.Exp(all)
		}
	}
	return s
}

// lengthGrowth returns the logarithm of the ratio of two mean lengths, or 0 if either is unknown.
func lengthGrowth(before, after tokenCounts) float64 {
	if !before.known || !after.known {
		return 0
	}
	return math.Log(after.value / before.value)
}

// meanTerm returns the mean of a term in a period, corrected for the lengths that the sample happened to draw.
func (f *partFit) meanTerm(period, k int) float64 {
	var sum float64
	for _, values := range f.values[period] {
		sum += values[k]
	}
	s := f.series[period]
	input, output := stats.Mean(s.each(func(r *sampledRequest) float64 { return r.input })), stats.Mean(s.each(func(r *sampledRequest) float64 { return r.output }))
	return sum / float64(len(s.requests)) * f.terms[k].size(ratio(s.input.value, input), ratio(s.output.value, output))
}

// timeBeyondLengths returns, for each request of a period, its time less what its own lengths explain.
func (f *partFit) timeBeyondLengths(period int) []float64 {
	rest := slices.Clone(f.times[period])
	speed := 1.0
	if period == 1 {
		speed = f.speed
	}
	for j := range rest {
		for k := range f.loadFree {
			rest[j] -= speed * f.costs[k] * f.values[period][j][k]
		}
	}
	return rest
}
