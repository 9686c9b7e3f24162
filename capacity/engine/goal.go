package engine

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A goal is an objective, with the budget of each of a scenario's judged jobs worked out.
type goal struct {
	objective slo.Objective
	budgets   []float64 // in seconds; 0 for a job that the objective does not judge
	picked    int       // how many jobs the objective judges
	allowed   int       // how many of the picked jobs may be late
}

// addGoals adds the objectives that can be predicted, and a doubt for each that cannot.
func (s *scenario) addGoals(objectives []slo.Objective) {
	for _, o := range objectives {
		switch o.Measure {
		case slo.Availability:
			continue // an engine that keeps up sheds nothing
		case slo.LongestGap, slo.StageTime:
			s.assume("Objective %q is left out, since its measure is not predicted.", o.Name)
			continue
		}
		g := newGoal(o, s.judged(s.jobs))
		if g.picked == 0 {
			s.assume("Objective %q is left out, since it judges none of these requests.", o.Name)
			continue
		}
		if o.ExcludeQueue {
			s.assume("Objective %q is judged with queue time included, since queueing is what load adds.", o.Name)
		}
		if o.Labels != (slo.Objective{}).Labels {
			s.assume("Objective %q is judged on the requests of every label.", o.Name)
		}
		if o.Allowed(uint64(s.recorded)) == 0 {
			s.assume("Objective %q is about a rarer tail than %d requests show, so longer traffic may have worse bursts.", o.Name, s.recorded)
		}
		s.goals = append(s.goals, g)
	}
}

// checkGoals returns an error if there are latency objectives and all of them were left out. The
// highest rate would then be that of saturation, and be taken for one that meets them.
func (s *scenario) checkGoals(objectives []slo.Objective) error {
	first := slices.IndexFunc(objectives, func(o slo.Objective) bool { return o.Measure != slo.Availability })
	if first < 0 || len(s.goals) > 0 {
		return nil
	}
	return fmt.Errorf("%w: no latency objective can be judged on these requests. Check the op, model and class of %q, "+
		"and that it measures response time, TTFT, TPOT or total", ErrTooLittle, objectives[first].Name)
}

func newGoal(o slo.Objective, jobs []job) goal {
	g := goal{objective: o, budgets: make([]float64, len(jobs))}
	// An availability objective judges every request that it picks, so this one tells which those are.
	picker := slo.Objective{Op: o.Op, Model: o.Model, Class: o.Class, Measure: slo.Availability}
	var rec span.Record
	for i := range jobs {
		j := &jobs[i]
		r := j.request
		rec.Op = cmp.Or(r.names.op, o.Op)
		rec.Model = cmp.Or(r.names.model, o.Model)
		rec.Class = cmp.Or(r.names.class, o.Class)
		if picker.Judge(&rec).Verdict == slo.NoData {
			continue
		}
		switch {
		case g.measureOf(j) == measureTotal:
			g.budgets[i] = o.Budget.For(j.input, j.output).Seconds()
		case r.Unstreamed || o.Measure == slo.TPOT && j.output < 2:
			continue
		default:
			g.budgets[i] = o.Budget.For(j.input, 0).Seconds()
		}
		g.budgets[i] = max(g.budgets[i], math.SmallestNonzeroFloat32) // 0 would mean not judged
		g.picked++
	}
	g.allowed = int(o.Allowed(uint64(g.picked)))
	return g
}

// measureOf returns what the objective measures in a job.
func (g *goal) measureOf(j *job) measure {
	m := g.objective.Measure
	switch {
	case m == slo.Total, m == slo.ResponseTime && j.request.Unstreamed:
		return measureTotal
	case m == slo.TPOT:
		return measureTPOT
	}
	return measureTTFT
}

// ratios yields each judged job's measure as a multiple of its budget. The measure includes the tail
// gap at the objective's target.
func (g *goal) ratios(jobs []job, gaps *tailGaps) iter.Seq[float64] {
	var added [measures]float64
	for m := range measures {
		added[m] = gaps.at(m, g.objective.Target)
	}
	return func(yield func(float64) bool) {
		for i, budget := range g.budgets {
			if budget == 0 {
				continue
			}
			m := g.measureOf(&jobs[i])
			v, _ := m.of(&jobs[i])
			if !yield((v + added[m]) / budget) {
				return
			}
		}
	}
}

// late returns how many of the judged jobs are over their budgets.
func (g *goal) late(jobs []job, gaps *tailGaps) int {
	late := 0
	for ratio := range g.ratios(jobs, gaps) {
		if ratio > 1 {
			late++
		}
	}
	return late
}

// budgetRatio returns the ratio of measure to budget at the objective's target, such as the p99 of
// those ratios. It is at most 1 exactly when the objective is met.
func (g *goal) budgetRatio(jobs []job, gaps *tailGaps) float64 {
	ratios := slices.Sorted(g.ratios(jobs, gaps))
	return ratios[max(len(ratios)-1-g.allowed, 0)]
}

// meanBudget returns the budget of a request of the mean size.
func (g *goal) meanBudget() float64 {
	var sum float64
	for _, budget := range g.budgets {
		sum += budget
	}
	return sum / float64(g.picked)
}
