package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/stats"
)

// isolatedPrefills returns the indexes of the jobs during whose wait for a first token no other job was
// waiting for its own. The jobs are in order of arrival.
func isolatedPrefills(jobs []job) []int {
	var isolated []int
	busyUntil := math.Inf(-1)
	for i := range jobs {
		j := &jobs[i]
		overlaps := j.arrival < busyUntil || i+1 < len(jobs) && jobs[i+1].arrival < j.first
		busyUntil = max(busyUntil, j.first)
		if !overlaps && j.request.timed() && !j.request.neighborsUnknown {
			isolated = append(isolated, i)
		}
	}
	return isolated
}

// prefillCost returns the slope of TTFT on the uncached input, over the prefills that overlapped no
// other. It reports false if they are too few or too alike to show one.
func prefillCost(jobs []job, typicalStep float64) (float64, bool) {
	var points []stats.Point
	for _, i := range isolatedPrefills(jobs) {
		j := &jobs[i]
		if j.request.InputTokens > 0 {
			points = append(points, stats.Point{X: float64(j.uncached()), Y: j.ttft()})
		}
	}
	slices.SortStableFunc(points, func(a, b stats.Point) int { return cmp.Compare(a.X, b.X) })
	slope, ok := risingSlope(points)
	if !ok {
		return 0, false
	}

	// Short prompts ride along in small steps, where tokens are cheaper, and so flatten the line.
	const enough = 20
	long := slices.DeleteFunc(points, func(p stats.Point) bool { return slope*p.X < 1.5*typicalStep })
	steeper, ok := risingSlope(long)
	if ok && len(long) >= enough {
		slope = max(slope, steeper)
	}
	return slope, true
}

// risingSlope returns the slope of points that are in order of X. It reports false unless they clearly rise.
func risingSlope(points []stats.Point) (float64, bool) {
	const fewest, most = 5, 400 // Theil-Sen takes time in the square of the points
	if len(points) < fewest {
		return 0, false
	}
	points = subsample(points, most)
	short, long := points[len(points)/10].X, points[len(points)-1-len(points)/10].X
	pValue, _ := stats.MannKendall(points)
	if long < 1.1*short || pValue > 0.05 {
		return 0, false
	}
	slope, intercept := stats.TheilSen(points)
	if intercept < 0 {
		// Attention makes long prompts cost more for each token. A line that begins below zero would
		// overcharge the typical prompt, so take the one through the origin.
		ratios := make([]float64, len(points))
		for i, p := range points {
			ratios[i] = p.Y / p.X
		}
		slope = stats.Median(ratios)
	}
	return slope, slope > 0
}

// prefillCeiling returns the most that a prompt token can cost, which is the p10 of TTFT per uncached
// token. At that cost, the quickest tenth of the jobs would have spent their whole TTFT on prefill.
func prefillCeiling(jobs []job) float64 {
	var ratios []float64
	for i := range jobs {
		j := &jobs[i]
		if j.request.timed() {
			ratios = append(ratios, j.ttft()/float64(j.uncached()))
		}
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/10]
}

// shortPromptCeiling returns the most that a prompt token can cost if the prompts were too short to
// make a step large, and otherwise 0. The TTFTs of such prompts show only the cost of a token in a
// small step, while under load several of them make a large step together.
func shortPromptCeiling(jobs []job, c costs, stepTokens int) float64 {
	lengths := make([]float64, len(jobs))
	for i := range jobs {
		lengths[i] = float64(jobs[i].uncached())
	}
	slices.Sort(lengths)
	long := lengths[len(lengths)*9/10]
	if c.prefill*long >= 2*c.base || stepTokens > 0 && long >= float64(stepTokens) {
		return 0
	}
	// On the GPUs of the published runs, arithmetic takes over from the weights at 240 to 420 tokens a step.
	const turningPoint = 240
	return c.prefill + c.base/max(long, turningPoint)
}

// prefillFromStalls estimates the cost of a prompt token when the TTFTs do not show it, from how much
// prompts stalled the other requests' decoding. It tries costs up to ceiling. likely is the lowest that
// explains the stalls, or 0 if there were none, and most is the first above it that clearly overstates them.
func (g regression) prefillFromStalls(ceiling float64) (likely, most float64) {
	const tries = 16
	g.prefill = 0
	bestError := g.fitError()
	for try := 1; try <= tries; try++ {
		share := float64(try) / tries
		g.prefill = ceiling * share * share // most of a TTFT may be a constant delay, so the small costs are tried closely
		fitError := g.fitError()
		switch {
		case fitError < 0.95*bestError:
			likely, most = g.prefill, 0
			bestError = fitError
		case most == 0 && fitError > 1.5*bestError+0.005:
			most = g.prefill
		}
	}
	return likely, cmp.Or(most, ceiling)
}

// subsample returns at most n of the values, evenly spaced.
func subsample[T any](values []T, n int) []T {
	if len(values) <= n {
		return values
	}
	kept := make([]T, n)
	for i := range kept {
		kept[i] = values[int64(i)*int64(len(values))/int64(n)]
	}
	return kept
}
