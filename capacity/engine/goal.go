package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A goal is an objective, with the budget of each of a scenario's judged jobs worked out.
type goal struct {
	objective slo.Objective
	budgets   []float64 // in seconds; 0 for a job that the objective does not judge
	picked    int
	allowed   int // how many of the picked jobs may be late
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

func newGoal(o slo.Objective, jobs []job) goal {
	g := goal{objective: o, budgets: make([]float64, len(jobs))}
	picker := slo.Objective{Op: o.Op, Model: o.Model, Class: o.Class, Measure: slo.Availability}
	var rec span.Record
	for i := range jobs {
		j := &jobs[i]
		r := j.request
		rec.Op, rec.Model, rec.Class = cmp.Or(r.Op, o.Op), cmp.Or(r.Model, o.Model), cmp.Or(r.Class, o.Class)
		if picker.Judge(&rec).Verdict == slo.NoData {
			continue
		}
		switch {
		case g.isTotal(j):
			g.budgets[i] = o.Budget.For(j.input, j.output).Seconds()
		case r.Unstreamed || o.Measure == slo.TPOT && j.output < 2:
			continue
		default:
			g.budgets[i] = o.Budget.For(j.input, 0).Seconds()
		}
		g.budgets[i] = max(g.budgets[i], math.SmallestNonzeroFloat32)
		g.picked++
	}
	g.allowed = int(o.Allowed(uint64(g.picked)))
	return g
}

func (g *goal) isTotal(j *job) bool {
	return g.objective.Measure == slo.Total || g.objective.Measure == slo.ResponseTime && j.request.Unstreamed
}

func (g *goal) measure(j *job) float64 {
	switch {
	case g.isTotal(j):
		return j.total()
	case g.objective.Measure == slo.TPOT:
		tpot, _ := j.tpot()
		return tpot
	}
	return j.ttft()
}

// late returns how many of the judged jobs are over their budgets.
func (g *goal) late(jobs []job) int {
	late := 0
	for i, budget := range g.budgets {
		if budget > 0 && g.measure(&jobs[i]) > budget {
			late++
		}
	}
	return late
}

// meanBudget returns the budget of a request of the mean size.
func (g *goal) meanBudget() float64 {
	var sum float64
	for _, budget := range g.budgets {
		sum += budget
	}
	return sum / float64(g.picked)
}

// used returns the multiple of their budgets that the objective's share of the jobs stay within. It is
// at most 1 exactly when the objective is met.
func (g *goal) used(jobs []job) float64 {
	ratios := make([]float64, 0, g.picked)
	for i, budget := range g.budgets {
		if budget > 0 {
			ratios = append(ratios, g.measure(&jobs[i])/budget)
		}
	}
	slices.Sort(ratios)
	return ratios[max(len(ratios)-1-g.allowed, 0)]
}
