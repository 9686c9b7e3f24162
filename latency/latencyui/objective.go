package latencyui

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
)

// An objective is the row of one objective, with its tally in each view.
type objective struct {
	ID, Name, Statement string
	Verdict, Tone       string
	Views               []tally
	Notes               string // what the verdict leaves out
	Group               *tally // of the picked group, in the binding view
	Budget              *errorBudget
}

// A tally is an objective's counts in one view. The binding view is the one that decides the verdict.
type tally struct {
	Name, Share, Counts, Verdict, Tone string
	Binding                            bool
}

// An errorBudget shows how much of an objective's error budget is left, and how fast it is going.
type errorBudget struct {
	Name, Value, Note, Tone string
	Left                    frac
}

func toneOf(v slo.Verdict) string {
	return cmp.Or(map[slo.Verdict]string{slo.Met: toneGood, slo.Missed: toneBad}[v], toneNone)
}

// fewestToTell is how many requests it takes to call an objective met, while they are too few for its target to
// allow a bad one.
const fewestToTell = 20

// isTooFew reports whether an objective is met by so few requests that this says nothing. For a quiet service, the
// requests in the longer period of the error budget count too.
func isTooFew(s slo.Status) bool {
	n := s.Binding().Total()
	if s.Objective.Verdict(s.ErrorBudget.InPeriod) == slo.Met {
		n = max(n, s.ErrorBudget.InPeriod.Total())
	}
	return s.Verdict == slo.Met && n < fewestToTell && s.Objective.Allowed(n) == 0
}

func newTally(name string, s slo.Status, t slo.Tally, binding bool) tally {
	o, verdict := s.Objective, s.VerdictOn(t)
	view := tally{
		Name: name, Binding: binding, Share: attainment(t, o.Target), Verdict: verdict.String(), Tone: toneOf(verdict),
		Counts: withCommas(t.Bad) + " bad, " + withCommas(o.Allowed(t.Total())) + " allowed",
	}
	if verdict == slo.Met && isTooFew(s) {
		view.Verdict, view.Tone = "too few", toneNone
	}
	return view
}

func newObjective(s slo.Status, picked *pick) objective {
	o := s.Objective
	binding := newTally("", s, s.Binding(), true)
	result := objective{
		ID: anchor("objective", o.Name), Name: text.Printable(o.Name), Statement: text.Printable(o.String()),
		Verdict: binding.Verdict, Tone: binding.Tone,
		Views: []tally{
			newTally("End-to-end", s, s.EndToEnd, !o.ExcludeQueue),
			newTally("Queue-excluded", s, s.QueueExcluded, o.ExcludeQueue),
		},
		Notes:  objectiveNotes(s),
		Budget: newErrorBudget(s.ErrorBudget),
	}
	if s.Verdict == slo.Met && o.Verdict(s.EndToEnd) == slo.Missed {
		result.Tone = toneWarn
	}
	if picked.group != nil {
		counts := picked.group.Objectives.Of(o.Name)
		alone := slo.Status{Objective: o, Verdict: o.Verdict(counts), EndToEnd: counts, QueueExcluded: counts, Overdue: s.Overdue}
		result.Group = new(newTally("The picked group", alone, counts, true))
	}
	return result
}

// objectiveNotes says what a verdict leaves out, and what it would take to be sure of it.
func objectiveNotes(s slo.Status) string {
	o, leftOut, judged := s.Objective, s.LeftOut.String(), s.Binding().Total()
	unfiltered := newTally("", s, s.Unfiltered, false)
	return joined(" ",
		when(s.Overdue > 0, counted(s.Overdue, "stuck request")+" not yet counted."),
		when(leftOut != "", "Left out: "+leftOut+"."),
		when(s.Unfiltered.Total() > 0 && s.Unfiltered != s.Binding(), "Without its exclusions: "+unfiltered.Share+", "+unfiltered.Verdict+"."),
		when(s.NoTokenCount > 0, counted(s.NoTokenCount, "request")+" had no token count."),
		when(s.Verdict == slo.Inconclusive && s.Overdue == 0, "A pass takes "+counted(s.Needed(), "more good request")+"."),
		when(s.Verdict == slo.Met && o.Allowed(judged) == 0, counted(judged, "request")+" cannot confirm a share as high as "+text.Target(o.Target)+"."))
}

// attainment spells the share of good requests, if any, with enough digits that it is not rounded
// across the target: 89.96% must not read as 90% beside a missed objective of 90%.
func attainment(t slo.Tally, target float64) string {
	good, ok := t.Attainment()
	s := text.Percent(good)
	for decimals := 1; decimals < 10; decimals++ {
		shown, _ := strconv.ParseFloat(strings.TrimSuffix(s, "%")+"e-2", 64)
		if (shown < target) == (good < target) {
			break
		}
		s = strconv.FormatFloat(good*100, 'f', decimals, 64) + "%"
	}
	return when(ok, s)
}

func newErrorBudget(b slo.ErrorBudget) *errorBudget {
	if b.Period <= 0 {
		return nil
	}
	left := b.Remaining()
	burn, burning := b.BurnRate()
	until, ends := b.Exhaustion()
	e := &errorBudget{
		Name: "Error budget, " + text.Duration(b.Period), Value: text.Percent(left) + " left", Tone: toneGood, Left: fractionOf(left, 1),
		Note: joined(", ", when(burning, "1h burn rate "+text.Number(burn)), when(ends && until > 0 && burn > 1, "gone in "+text.Duration(until))),
	}
	switch {
	case b.InPeriod.Total() == 0:
		e.Value, e.Tone = "untouched", toneNone
	case left <= 0:
		e.Value, e.Tone = "spent "+text.Number(1-left)+"×", toneBad
	case burn > 1 || left < 0.25:
		e.Tone = toneWarn
	}
	return e
}
