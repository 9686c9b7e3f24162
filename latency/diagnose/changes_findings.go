package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// This file turns the causes of a comparison into findings.

// A causeGroup is the causes that have the same rule, stage and direction, in any series. Each group becomes one
// finding.
type causeGroup struct {
	rule             Rule
	stage            string
	rise             bool
	causes           []*cause
	direct, indirect effect                 // on all requests
	series           map[*seriesPair]effect // for each series that it matters to
}

func (s *causeGroup) effect() effect { return s.direct.plus(s.indirect, 1) }

// findings returns a finding for each group of causes that matters, the largest effect first.
func (c *comparison) findings() []Finding {
	var groups []*causeGroup
	for _, cause := range c.causes {
		direct, indirect := c.overall(cause.direct), c.overall(cause.indirect)
		sum := direct.plus(indirect, 1)
		rise := cmp.Or(sum.total, sum.ttft) > 0
		i := slices.IndexFunc(groups, func(s *causeGroup) bool { return s.rule == cause.rule && s.stage == cause.stage && s.rise == rise })
		if i < 0 {
			i = len(groups)
			groups = append(groups, &causeGroup{rule: cause.rule, stage: cause.stage, rise: rise, series: map[*seriesPair]effect{}})
		}
		s := groups[i]
		s.causes = append(s.causes, cause)
		s.direct = s.direct.plus(direct, 1)
		s.indirect = s.indirect.plus(indirect, 1)
		for _, p := range c.pairs {
			if cause.on(p).matters(p.before.Series, p.after.Series) {
				s.series[p] = s.series[p].plus(cause.on(p), 1)
			}
		}
	}
	groups = slices.DeleteFunc(groups, func(s *causeGroup) bool {
		return len(s.series) == 0 && !s.effect().matters(c.before.whole, c.after.whole)
	})
	slices.SortStableFunc(groups, func(a, b *causeGroup) int { return cmp.Compare(math.Abs(b.effect().total), math.Abs(a.effect().total)) })

	var findings []Finding
	for _, s := range groups {
		findings = append(findings, c.finding(s))
	}
	if len(findings) > 0 {
		findings[0].Evidence += " " + c.describeWhole()
	}
	return findings
}

func (c *comparison) finding(s *causeGroup) Finding {
	weight := func(of *cause) float64 { return math.Abs(c.overall(of.direct).total + c.overall(of.indirect).total) }
	main := slices.MaxFunc(s.causes, func(a, b *cause) int { return cmp.Compare(weight(a), weight(b)) })
	wording := c.wordingOf(s.rule, s.rise, s.stage)
	f := Finding{Rule: wording.rule, Stage: s.stage, Effect: nanos.FromSeconds(s.effect().total), Remedy: wording.remedy}

	f.Statement = capitalized(wording.subject) + " " + describeEffect(s.effect(), wording.plural) + "."
	f.Evidence = main.evidence
	about := cmp.Or(main.about, main.toward)
	if about != nil && weight(main) >= 0.8*math.Abs(s.effect().total) {
		f.Op, f.Model, f.Kind = about.after.Op, about.after.Model, about.after.Kind
	}
	alone, found := s.series[main.about]
	if found && len(s.series) == 1 {
		f.Statement = main.about.name() + ": " + wording.subject + " " + describeEffect(alone, wording.plural) + "."
		if main.about.after.share < 0.9 {
			f.Evidence += fmt.Sprintf(" Over all requests that is %s.", formatSeconds(s.effect().total))
		}
	} else if main.about != nil {
		f.Evidence = "In " + main.about.name() + ", which counts most: " + f.Evidence
	}

	share := ratio(s.indirect.total, s.effect().total)
	if s.rule != MoreLoad && share >= 0.1 && share < 1 {
		f.Evidence += fmt.Sprintf(" %s of the effect is in waiting for other requests or sharing the model with them.", text.Percent(share))
	}
	if math.Abs(main.ambiguous) > weight(main)/4 {
		f.Evidence += " These requests are too few or too much alike to rule out a change in the server's speed as well."
	}
	f.Statement, f.Evidence = text.Printable(f.Statement), text.Printable(f.Evidence)
	return f
}

func (c *comparison) tailFinding(p *seriesPair, measure, stage string, was, is time.Duration) Finding {
	return Finding{
		Rule: UnexplainedChange, Op: p.after.Op, Model: p.after.Model, Kind: p.after.Kind, Stage: stage,
		Effect: nanos.FromSeconds(p.after.share * (p.after.QueueExcluded.Total.Mean() - p.before.QueueExcluded.Total.Mean()).Seconds()),
		Statement: fmt.Sprintf("%s: the p99 of the queue-excluded %s went from %s to %s, while most requests are as they were.",
			p.name(), measure, text.Duration(was), text.Duration(is)),
		Evidence: text.Printable("In the slowest requests, the time that changed most is that of " + c.stageName(stage) + "."),
		Remedy:   "Look at the slowest requests of each period, for stalls, retries, cold starts or very long prompts.",
	}
}

// moreFailures gives a finding if the share of requests that did not end ok has risen. Those are in none of the
// means, so a service that now fails its slow requests would otherwise look the same or faster.
func (c *comparison) moreFailures() []Finding {
	failed := func(p *period) estimate {
		stuck, _ := p.snap.Stuck()
		all := p.whole.Outcomes.Total() + stuck.Requests
		return shareEstimate(float64(all-p.whole.Outcomes[span.OK]), float64(all))
	}
	was, is := failed(c.before), failed(c.after)
	// Failures come in runs, as when a queue is full, so they must also have more than doubled.
	if is.value < 2*was.value+0.02 || !is.differsFrom(was, waitSigmas) {
		return nil
	}
	var counts []string
	for outcome, n := range c.after.whole.Outcomes {
		if n > 0 && span.Outcome(outcome) != span.OK {
			counts = append(counts, fmt.Sprintf("%d %s", n, span.Outcome(outcome)))
		}
	}
	if stuck, found := c.after.snap.Stuck(); found {
		counts = append(counts, fmt.Sprintf("%d stuck in flight", stuck.Requests))
	}
	return []Finding{{
		Rule:      MoreFailures,
		Statement: fmt.Sprintf("The share of requests that did not end ok went from %s to %s.", text.Percent(was.value), text.Percent(is.value)),
		Evidence:  "The times that are compared leave these out: " + strings.Join(counts, ", ") + ".",
		Remedy:    "Look at the failed requests of the later period.",
	}}
}
