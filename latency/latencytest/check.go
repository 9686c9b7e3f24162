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
// It judges them as an slo.Evaluator does. No data fails, and so does an inconclusive verdict. Times that
// are all zero fail too, since that is what fake time makes of CPU work; an idle queue is the exception.
//
// The objective needs no Name. Without a Target it is a budget for each request, as in [Within]. The budget
// and the times may then be zero, and a request fails if it was invalid, or canceled too soon to judge.
func Check(o slo.Objective, requests ...*span.Record) error {
	if i := slices.Index(requests, nil); i >= 0 {
		return fmt.Errorf("latencytest: no data: request %d of %d has no Record", i+1, len(requests))
	}
	o.Name = cmp.Or(o.Name, subject(&o))
	c := evaluation{Objective: o}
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

// An evaluation is an objective, with the requests that it judged and those of them that missed it.
type evaluation struct {
	slo.Objective
	judged, missed []judged
}

// judged is a request with the objective's judgment of it.
type judged struct {
	*span.Record
	slo.Judgment
}

func (j judged) late() bool { return j.Measured > j.Budget }

// strict reports whether no request may miss.
func (c *evaluation) strict() bool { return c.Target == 0 || c.Target == 1 }

// evaluate validates the objective, and returns the Status that production would show.
func (c *evaluation) evaluate(requests []*span.Record) (slo.Status, error) {
	o := c.Objective
	if o.Budget.Base < 0 {
		return slo.Status{}, fmt.Errorf("latencytest: budget is %v, want 0 or more", o.Budget.Base)
	}
	if c.strict() {
		// An Evaluator refuses a Target of 0 or 1, and a budget of 0. Any valid ones will do here,
		// since a strict check reads only the Status's counts of what was left out.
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

// judge fills in c.judged and c.missed. A strict check counts a failure that production would leave out
// as a miss, such as an invalid request.
func (c *evaluation) judge(requests []*span.Record) {
	for _, rec := range requests {
		j := judged{rec, c.Judge(rec)}
		excused := rec.Outcome == span.OK || c.ExcludeColdStarts && rec.Cold
		if j.Verdict == slo.NoData && c.strict() && !excused && c.picks(rec) {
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

// picks reports whether a request passes the objective's filters, whether or not it can be judged.
func (c *evaluation) picks(rec *span.Record) bool {
	// The picker has only those filters, so it gives a budget to exactly the requests that they pick.
	picker := slo.Objective{Op: c.Op, Model: c.Model, Class: c.Class, Labels: c.Labels, Calls: c.Calls, Budget: slo.Budget{Base: 1}}
	return picker.Judge(rec).Budget > 0
}

// allZero reports whether every measured time is zero. An empty queue in a request that took time is
// a real measurement, and does not count as zero.
func (c *evaluation) allZero() bool {
	return c.Measure != slo.Availability && !slices.ContainsFunc(c.judged, func(j judged) bool {
		return j.Measured > 0 || c.Stage == span.Queue && j.Total > 0
	})
}

// explanation makes an error of the lines that are not empty.
func explanation(head []string, rest ...[]string) error {
	lines := slices.Concat(head, slices.Concat(rest...))
	return errors.New(strings.Join(slices.DeleteFunc(lines, func(s string) bool { return s == "" }), "\n"))
}
