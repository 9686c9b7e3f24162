package engine

import (
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/stats"
)

// A regression finds the step costs that best explain some decode spans.
type regression struct {
	timeline   *timeline
	spans      []decodeSpan
	prefill    float64 // the cost of a token in a large step, which comes from the TTFTs
	stepTokens int     // the limit on tokens in a step, or 0
}

// A row is one span's equation, divided by its length so that errors are relative:
//
//	base*x[0] + token*x[1] + context*x[2] = y
type row struct {
	x         [3]float64
	y, weight float64
}

func (r *row) residual(c costs) float64 {
	return r.y - c.base*r.x[0] - c.token*r.x[1] - c.context*r.x[2]
}

// solve returns the costs, and the rows as it last weighed them.
func (g regression) solve() (costs, []row) {
	typical := make([]float64, len(g.spans))
	for i, s := range g.spans {
		typical[i] = s.seconds / s.steps
	}
	guess := costs{base: stats.Median(typical), prefill: g.prefill}
	c, rows := g.refine(guess)
	if g.prefill == 0 || c.token > c.prefill {
		return c, rows
	}
	// Where prompt tokens are far cheaper than decoded ones, as on a CPU, the first guess can settle on
	// one low cost for both. A second guess therefore starts with the decoded tokens dearer.
	guess.token = 2 * g.prefill
	other, otherRows := g.refine(guess)
	if meanError(otherRows, other) < 0.7*meanError(rows, c) {
		return other, otherRows
	}
	return c, rows
}

// refine improves a guess in a few rounds, since what a prompt adds to a span depends on the costs.
// Each round also gives less weight to the spans that the last one explained worst, such as those of
// preempted requests.
func (g regression) refine(c costs) (costs, []row) {
	const rounds = 8
	rows := make([]row, len(g.spans))
	for round := range rounds {
		g.fillRows(rows, c)
		if round > 0 {
			discountOutliers(rows, c)
		}
		previous := c
		c = nonNegativeFit(rows, g.prefill)
		if round > 0 && near(c.base, previous.base) && near(c.token, previous.token) && near(c.context, previous.context) {
			break
		}
	}
	return c, rows
}

// near reports whether a is within 0.1% of b.
func near(a, b float64) bool { return math.Abs(a-b) <= 1e-3*b }

// fillRows writes the equation of each span, with its prompts priced at the costs c.
func (g regression) fillRows(rows []row, c costs) {
	// The time that prompts are known to add is taken off each span. If prompt tokens are cheaper than
	// decoded ones, that is their whole cost. Otherwise they count as tokens like any other, and the
	// known time is only the extra that a long prompt costs by making its steps large.
	cheapPrompts := c.promptToken() < c.token
	known := g.timeline.accumulatePrefill(func(i int) float64 {
		j := &g.timeline.jobs[i]
		prompt := float64(j.uncached())
		if cheapPrompts {
			return c.prefill * prompt
		}
		decoding := g.timeline.decoding[g.timeline.marks[i].prefill]
		steps := prefillSteps(j, decoding, g.stepTokens)
		return max(0, (c.prefill-c.token)*(prompt+steps*decoding)-c.base*steps)
	})
	for i, s := range g.spans {
		m := g.timeline.marks[s.job]
		tokens := s.decoded
		if !cheapPrompts {
			tokens += s.prompts
		}
		rows[i] = row{
			x:      [3]float64{s.steps / s.seconds, tokens / s.seconds, s.context / s.seconds},
			y:      1 - (known[m.last]-known[m.first])/s.seconds,
			weight: 1,
		}
	}
}

// prefillSteps returns how many steps a job's prompt is cut into, beside that many decoding sequences.
func prefillSteps(j *job, decoding float64, stepTokens int) float64 {
	if stepTokens == 0 {
		return 1
	}
	return math.Ceil(float64(j.uncached()) / max(float64(stepTokens)-decoding, 1))
}

// discountOutliers sets Huber's weights: an error beyond the usual counts by its size, and not by its square.
func discountOutliers(rows []row, c costs) {
	errs := make([]float64, len(rows))
	for i := range rows {
		errs[i] = math.Abs(rows[i].residual(c))
	}
	// Errors under 5% always count in full. Quiet traffic fits almost exactly, and without this floor
	// the few busy spans, which say the most about load, would all be outliers.
	usual := max(2*stats.Median(slices.Clone(errs)), 0.05)
	for i, e := range errs {
		rows[i].weight = usual / max(e, usual)
	}
}

// nonNegativeFit returns the least squares costs of which none is negative. With three unknowns, it
// can try each choice of the ones to hold at 0. The base is always fitted, and always positive.
func nonNegativeFit(rows []row, prefill float64) costs {
	best, bestError := costs{base: minBase, prefill: prefill}, math.Inf(1)
	fit := stats.NewLeastSquares(3)
	for i := range rows {
		fit.Add(rows[i].x[:], rows[i].y, rows[i].weight)
	}
	for _, use := range [][]int{{0, 1, 2}, {0, 1}, {0, 2}, {0}, {1, 2}, {1}} {
		b := fit.SolveFor(use)
		if !(b[0] >= 0 && b[1] >= 0 && b[2] >= 0) {
			continue
		}
		c := costs{base: max(b[0], minBase), token: b[1], context: b[2], prefill: prefill}
		if len(use) == len(b) {
			return c
		}
		var squares float64
		for i := range rows {
			residual := rows[i].residual(c)
			squares += rows[i].weight * residual * residual
		}
		if squares < bestError {
			best, bestError = c, squares
		}
	}
	return best
}

// minBase keeps every step from taking no time at all.
const minBase = 1e-9

// jackknife returns the variances of the costs of a token and of context, and their covariance. It
// fits again with each eighth of the rows left out. The rows are in order of time and neighbors share
// their errors, which the usual formula would take for precision.
func jackknife(rows []row) (token, context, covariance float64) {
	const blocks = 8
	var fits [blocks][]float64
	var tokenMean, contextMean float64
	for block := range blocks {
		fit := stats.NewLeastSquares(3)
		for i := range rows {
			if i*blocks/len(rows) != block {
				fit.Add(rows[i].x[:], rows[i].y, rows[i].weight)
			}
		}
		fits[block] = fit.Solve()
		tokenMean += fits[block][1] / blocks
		contextMean += fits[block][2] / blocks
	}
	const inflation = float64(blocks-1) / blocks
	for _, b := range fits {
		token += inflation * (b[1] - tokenMean) * (b[1] - tokenMean)
		context += inflation * (b[2] - contextMean) * (b[2] - contextMean)
		covariance += inflation * (b[1] - tokenMean) * (b[2] - contextMean)
	}
	return token, context, covariance
}

// fitError returns the mean error that is left after solving.
func (g regression) fitError() float64 {
	g.spans = subsample(g.spans, 2000)
	c, rows := g.solve()
	return meanError(rows, c)
}

// meanError returns the mean relative error of the rows, with outliers at their full size.
func meanError(rows []row, c costs) float64 {
	var sum float64
	for i := range rows {
		sum += math.Abs(rows[i].residual(c))
	}
	return sum / float64(len(rows))
}
