package engine

import "math"

// detectLimits infers the limit on sequences or on the KV cache, if it was not given and made requests
// wait. Such a limit is at about the peak that was seen, and a replay without it gets the TTFTs far too low.
func (f *fitter) detectLimits() {
	m := f.model
	var candidates []Limits
	if f.given.Sequences == 0 {
		limits := m.Limits
		limits.Sequences = m.seen.Sequences
		candidates = append(candidates, limits)
	}
	if f.given.KVTokens == 0 {
		// The peak counts preempted sequences as if they had kept their place, so it can be too high.
		for _, share := range []float64{1, 0.95, 0.9} {
			limits := m.Limits
			limits.KVTokens = int(share * float64(m.seen.KVTokens))
			candidates = append(candidates, limits)
		}
	}
	if len(candidates) == 0 {
		return
	}

	// To be believed, a limit must remove 40% of the TTFT error, and at least a quarter of a step's time.
	unlimited := f.ttftError(m.Limits)
	toBeat := min(0.6*unlimited, unlimited-m.Step.Base.Seconds()/4)
	for _, limits := range candidates {
		ttftError := f.ttftError(limits)
		if ttftError < toBeat {
			m.Limits = limits
			toBeat = 0.85 * ttftError // the simpler explanations come first, and only a clearly better one replaces them
		}
	}
}

// placeOverhead decides whether a request counts against the limits during its overhead. Time on the
// network does not, and a fixed wait inside the server does. Only requests that waited for a limit tell
// the two apart, so it counts unless their TTFTs clearly say otherwise. If it were wrongly left out, an
// answer could exceed the limit on sequences divided by the time that a request takes.
func (f *fitter) placeOverhead() {
	m := f.model
	inside, outside := f.ttftErrors(m.Limits)
	m.precision.OverheadInSlot = outside >= 0.85*inside
}

// ttftError returns the lower of the ttftErrors.
func (f *fitter) ttftError(limits Limits) float64 {
	inside, outside := f.ttftErrors(limits)
	return min(inside, outside)
}

// ttftErrors returns by how many seconds a replay under the limits misses a TTFT on average, if the
// overhead is spent inside a request's slot and if it is spent outside.
func (f *fitter) ttftErrors(limits Limits) (inside, outside float64) {
	s := f.model.simulator()
	s.limits = limits
	s.overheadInSlot = false
	outside = f.replayError(s)
	s.overheadInSlot = true
	if s.linger() == 0 || limits.Sequences == 0 && limits.KVTokens == 0 {
		return outside, outside
	}
	return f.replayError(s), outside
}

// replayError returns by how many seconds a simulator misses a TTFT, on average.
func (f *fitter) replayError(s simulator) float64 {
	var sum, count float64
	for i, predicted := range s.replayed(f.jobs) {
		if predicted.request.timed() && !predicted.request.neighborsUnknown {
			sum += math.Abs(predicted.first - f.jobs[i].first)
			count++
		}
	}
	return sum / count
}

// detectStepTokens returns the power of two that prompts were cut at, or 0 if no cut explains the
// decode spans much better than none. The other sequences get a token with each piece of a prompt,
// so small pieces stall them less.
func (g regression) detectStepTokens(typicalStep float64) int {
	longest := 0
	for i := range g.timeline.jobs {
		longest = max(longest, g.timeline.jobs[i].uncached())
	}
	var batch float64
	for _, s := range g.spans {
		batch = max(batch, s.batch())
	}
	best := 0
	uncut := g.fitError()
	toBeat := min(0.6*uncut, uncut-0.005)
	for g.stepTokens = 8192; g.stepTokens >= 64 && float64(g.stepTokens) >= batch; g.stepTokens /= 2 {
		// Each piece takes a step, so pieces much smaller than the TTFTs allow for are ruled out.
		if g.stepTokens >= longest || g.prefill*float64(g.stepTokens) < 0.6*typicalStep {
			continue
		}
		fitError := g.fitError()
		if fitError < toBeat {
			best = g.stepTokens
			toBeat = 0.85 * fitError
		}
	}
	return best
}
