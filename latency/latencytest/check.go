package latencytest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// Check returns nil if the requests meet the objective, and otherwise an error that explains why not.
// It judges them as an slo.Evaluator does. No data fails, and so does an inconclusive verdict. So do
// times that are all zero, which is what fake time makes of CPU work, unless they are an idle queue's.
//
// The objective needs no Name. Without a Target it is a budget for each request, as in [Within]: it
// and the times may then be zero, and a request that was invalid, or canceled too soon to tell, fails.
func Check(o slo.Objective, requests ...*span.Record) error {
	if i := slices.Index(requests, nil); i >= 0 {
		return fmt.Errorf("latencytest: no data: request %d of %d has no Record", i+1, len(requests))
	}
	o.Name = cmp.Or(o.Name, subject(&o))
	c := checked{Objective: o}
	status, err := c.evaluate(requests)
	if err != nil {
		return err
	}
	c.judge(requests)
	switch {
	case len(c.judged) == 0:
		return explanation(c.noData(requests), leftOut(status))
	case c.strict() && len(c.missed) > 0:
		return explanation(c.headline(), c.details(status))
	case !c.strict() && status.Verdict != slo.Met:
		return explanation([]string{status.String(), c.percentile()}, c.details(status))
	case o.Target != 0 && c.allZero():
		return fmt.Errorf("SLO %q proves nothing: %s is zero for each of %s\n"+
			"fake time does not see CPU work: sleep where the real code waits, or use Repeat outside synctest",
			o.Name, subject(&o), text.Count(len(c.judged), "request"))
	}
	return nil
}

// checked is an objective and what it made of some requests.
type checked struct {
	slo.Objective
	judged, missed []judged
}

type judged struct {
	*span.Record
	slo.Judgment
}

func (j judged) late() bool { return j.Measured > j.Budget }

// strict reports whether no request may miss.
func (c *checked) strict() bool { return c.Target == 0 || c.Target == 1 }

// evaluate validates the objective, and returns the Status that production would show.
func (c *checked) evaluate(requests []*span.Record) (slo.Status, error) {
	o := c.Objective
	if o.Budget.Base < 0 {
		return slo.Status{}, fmt.Errorf("latencytest: budget is %v, want 0 or more", o.Budget.Base)
	}
	if c.strict() { // an Evaluator takes neither of these, and then only its counts of what is left out are used
		o.Target = 0.5
		if o.Measure != slo.Availability {
			o.Budget = cmp.Or(o.Budget, slo.Budget{Base: 1})
		}
	}
	e, err := slo.NewEvaluator(slo.Config{Objectives: []slo.Objective{o}})
	if err != nil {
		return slo.Status{}, fmt.Errorf("latencytest: %w", err)
	}
	for _, rec := range requests {
		e.Observe(rec)
	}
	return e.Results().Objectives[0], nil
}

func (c *checked) judge(requests []*span.Record) {
	// This one gives a budget to just the requests that the objective picks.
	picker := slo.Objective{Op: c.Op, Model: c.Model, Class: c.Class, Labels: c.Labels, Calls: c.Calls, Budget: slo.Budget{Base: 1}}
	for _, rec := range requests {
		j := judged{rec, c.Judge(rec)}
		excused := rec.Outcome == span.OK || c.ExcludeColdStarts && rec.Cold
		if j.Verdict == slo.NoData && c.strict() && !excused && picker.Judge(rec).Budget > 0 {
			j.Verdict = slo.Missed
		}
		if j.Verdict != slo.NoData {
			c.judged = append(c.judged, j)
		}
		if j.Verdict == slo.Missed {
			c.missed = append(c.missed, j)
		}
	}
}

func (c *checked) allZero() bool {
	return c.Measure != slo.Availability && !slices.ContainsFunc(c.judged, func(j judged) bool {
		return j.Measured > 0 || c.Stage == span.Queue && j.Total > 0
	})
}

// explanation makes an error of the lines that are not empty.
func explanation(head []string, rest ...[]string) error {
	lines := slices.Concat(head, slices.Concat(rest...))
	return errors.New(strings.Join(slices.DeleteFunc(lines, func(s string) bool { return s == "" }), "\n"))
}
