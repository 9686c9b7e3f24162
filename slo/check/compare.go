package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
)

// Compare looks for a regression from baseline to candidate, two runs under the same load.
// A percentile or the error rate is Missed if it rose by [Config.MinEffect] and by more than chance.
//
// Chance is judged by a Mann-Whitney test on the percentiles of groups of blocks. For runs with
// too few groups, such as one sketch each, the confidence intervals must be disjoint instead.
// That assumes independent requests, and gives more false misses when they queue.
//
// The error is for a Config or a run that is not valid, never for a miss.
func Compare(baseline, candidate *Run, cfg Config) (*Report, error) {
	j, err := newJudge("regression", cfg)
	err = cmp.Or(err, baseline.validate(), candidate.validate())
	if err != nil {
		return nil, err
	}
	c := comparison{judge: j, baseline: baseline, candidate: candidate, before: baseline.whole(), after: candidate.whole()}
	j.splitAlpha(c.before, 1)
	for i, m := range measures() {
		switch before, after := count(m.of(c.before)), count(m.of(c.after)); {
		case before > 0 && after > 0:
			for _, q := range j.Quantiles {
				j.percentile(q, c.comparePercentile(m, q))
			}
		case before > 0 || i == 0:
			j.add(Finding{Name: m.name, Detail: fmt.Sprintf("%s in the baseline, %d in the candidate", text.Count(before, "request"), after)})
		case after > 0:
			j.report.warnf("%s is not judged: the baseline has none", m.name)
		}
	}
	j.add(c.compareErrors())
	c.warn()
	return j.report.conclude(), nil
}

type comparison struct {
	*judge
	baseline, candidate *Run
	before, after       *Block
	assumedIndependence bool
}

func (c *comparison) comparePercentile(m measure, q float64) Finding {
	before, after := m.of(c.before), m.of(c.after)
	f := Finding{Name: percentileName(m, q), Value: at(after, q).Seconds(), Reference: at(before, q).Seconds()}
	f.Detail = change(f.Reference, f.Value, formatSeconds)

	size := float64(min(before.Count(), after.Count())) / maxGroups
	size = max(c.baseline.groupSize(m, q, size), c.candidate.groupSize(m, q, size))
	a, b := c.baseline.groups(m, q, size), c.candidate.groups(m, q, size)
	if !c.enough(len(a), len(b)) {
		return c.byIntervals(f, before, after, q)
	}
	higher, _ := stats.MannWhitney(a, b)
	f.Verdict = c.verdict(f, higher <= c.alpha)
	f.Detail += fmt.Sprintf(", Mann-Whitney %s on %d and %d groups", pValue(higher), len(a), len(b))
	if f.Verdict == slo.Met && f.Value > f.Reference*(1+5*c.MinEffect) {
		c.report.warnf("%s rose sharply, but in too little of the run to rule out chance; repeat the test", f.Name)
	}
	return f
}

// enough reports whether so many groups could show a regression at all.
func (c *comparison) enough(before, after int) bool {
	all := ramp(before + after)
	best, _ := stats.MannWhitney(all[:before], all[before:])
	return min(before, after) >= minGroups && best <= c.alpha
}

func (c *comparison) byIntervals(f Finding, before, after *quantile.Sketch, q float64) Finding {
	// Only the two ends that face each other matter, and each is wrong with a chance of alpha / 2.
	old, _ := before.Interval(q, 1-c.alpha)
	now, _ := after.Interval(q, 1-c.alpha)
	disjoint := old.HasHi && now.HasLo && now.Lo > old.Hi
	f.Verdict = c.verdict(f, disjoint)
	switch {
	case disjoint:
		f.Detail += ", confidence intervals are apart"
	case slices.Contains([]bool{old.HasLo, old.HasHi, now.HasLo, now.HasHi}, false):
		f.Verdict = slo.Inconclusive
		f.Detail += fmt.Sprintf(", too few requests to tell (%d and %d)", before.Count(), after.Count())
		return f
	case now.Hi < old.Lo:
		f.Detail += ", confidence intervals are apart"
	default:
		f.Detail += ", confidence intervals overlap"
	}
	c.assumedIndependence = true
	return f
}

func (c *comparison) verdict(f Finding, significant bool) slo.Verdict {
	return metIf(!significant || f.Value < f.Reference*(1+c.MinEffect))
}

// compareErrors asks whether the candidate has more than its share of all the failures.
func (c *comparison) compareErrors() Finding {
	f := Finding{Name: "errors", Value: c.after.failureRate(), Reference: c.before.failureRate(), Detail: "a run has no requests"}
	if before, after := c.before.judged(), c.after.judged(); before > 0 && after > 0 {
		p := stats.BinomialTail(c.after.Failed, c.before.Failed+c.after.Failed, after/(before+after))
		f.Verdict = c.verdict(f, p <= c.alpha)
		f.Detail = fmt.Sprintf("%s to %s", text.Percent(f.Reference), text.Percent(f.Value))
		if f.Value > f.Reference {
			f.Detail += ", binomial " + pValue(p)
		}
	}
	return f
}

func (c *comparison) warn() {
	if c.assumedIndependence {
		c.report.warnf("confidence intervals assume independent requests, so under queueing a miss may be chance")
	}
	// An open loop holds the rate steady, and a closed loop the concurrency.
	differ := func(a, b float64) bool { return a > 0 && b > 0 && math.Abs(b/a-1) > 0.2 }
	before, after := c.baseline.perSecond(c.before.judged()), c.candidate.perSecond(c.after.judged())
	if differ(before, after) && differ(c.baseline.Concurrency, c.candidate.Concurrency) {
		c.report.warnf("the loads differ: %s QPS at concurrency %s, then %s at %s", text.Number(before),
			text.Number(c.baseline.Concurrency), text.Number(after), text.Number(c.candidate.Concurrency))
	}
	c.report.warnLeftOut("baseline", c.baseline, true)
	c.report.warnLeftOut("candidate", c.candidate, true)
}
