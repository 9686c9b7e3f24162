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

// A causeGroup is the causes of one kind, in one direction, in all the series that they matter to.
type causeGroup struct {
	rule             Rule
	stage            string
	rise             bool
	causes           []*cause
	direct, indirect effect                 // on all requests
	series           map[*seriesPair]effect // for each series that it matters to
}

func (s *causeGroup) effect() effect { return s.direct.plus(s.indirect, 1) }

func (c *comparison) findings() []Finding {
	var summaries []*causeGroup
	for _, cause := range c.causes {
		own, knockOn := c.overall(cause.direct), c.overall(cause.indirect)
		sum := own.plus(knockOn, 1)
		rise := cmp.Or(sum.total, sum.ttft) > 0
		i := slices.IndexFunc(summaries, func(s *causeGroup) bool { return s.rule == cause.rule && s.stage == cause.stage && s.rise == rise })
		if i < 0 {
			i = len(summaries)
			summaries = append(summaries, &causeGroup{rule: cause.rule, stage: cause.stage, rise: rise, series: map[*seriesPair]effect{}})
		}
		s := summaries[i]
		s.causes, s.direct, s.indirect = append(s.causes, cause), s.direct.plus(own, 1), s.indirect.plus(knockOn, 1)
		for _, p := range c.pairs {
			if cause.on(p).matters(p.before.Series, p.after.Series) {
				s.series[p] = s.series[p].plus(cause.on(p), 1)
			}
		}
	}
	summaries = slices.DeleteFunc(summaries, func(s *causeGroup) bool {
		return len(s.series) == 0 && !s.effect().matters(c.before.whole, c.after.whole)
	})
	slices.SortStableFunc(summaries, func(a, b *causeGroup) int { return cmp.Compare(math.Abs(b.effect().total), math.Abs(a.effect().total)) })

	var findings []Finding
	for _, s := range summaries {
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
	if alone, found := s.series[main.about]; found && len(s.series) == 1 {
		f.Statement = main.about.name() + ": " + wording.subject + " " + describeEffect(alone, wording.plural) + "."
		if main.about.after.share < 0.9 {
			f.Evidence += fmt.Sprintf(" Over all requests that is %s.", formatSeconds(s.effect().total))
		}
	} else if main.about != nil {
		f.Evidence = "In " + main.about.name() + ", which counts most: " + f.Evidence
	}

	if share := ratio(s.indirect.total, s.effect().total); s.rule != MoreLoad && share >= 0.1 && share < 1 {
		f.Evidence += fmt.Sprintf(" %s of the effect is in waiting for other requests or sharing the model with them.", text.Percent(share))
	}
	if math.Abs(main.ambiguous) > weight(main)/4 {
		f.Evidence += " These requests are too few or too much alike to rule out a change in the server's speed as well."
	}
	f.Statement, f.Evidence = text.Printable(f.Statement), text.Printable(f.Evidence)
	return f
}

type changeWording struct {
	rule            Rule
	subject, remedy string
	plural          bool
}

func (c *comparison) wordingOf(rule Rule, rise bool, stage string) changeWording {
	var up, down changeWording
	switch rule {
	case LongerInputs:
		up = changeWording{LongerInputs, "longer inputs", "Find who sends the longer prompts. Shorten them or cache their common prefix, or else add capacity for them.", true}
		down = changeWording{rule: ShorterInputs, subject: "shorter inputs", plural: true}
	case LongerOutputs:
		up = changeWording{LongerOutputs, "longer outputs", "Check max_tokens, the prompt and the reasoning effort. If the longer answers are wanted, add capacity for them.", true}
		down = changeWording{rule: ShorterOutputs, subject: "shorter outputs", plural: true}
	case MoreLoad:
		up = changeWording{MoreLoad, "more load", "Add capacity, smooth out the bursts, or shed the requests that matter least.", false}
		down = changeWording{rule: LessLoad, subject: "less load"}
	case SlowerStage:
		up = changeWording{SlowerStage, "slower " + c.stageName(stage), "Look at what changed under that stage: a deploy, a setting, the hardware or a dependency.", false}
		down = changeWording{rule: FasterStage, subject: "faster " + c.stageName(stage)}
		if stage == span.Queue {
			up.subject, down.subject = "a longer queue for the same work", "a shorter queue for the same work"
			up.remedy = "Check whether there are fewer slots or instances than before, or work that is not recorded."
		}
	case TrafficShift:
		up = changeWording{TrafficShift, "a shift in the traffic", "Check the routing if the shift is not wanted. Otherwise compare each op, model or group on its own.", false}
		down = changeWording{rule: TrafficShift, subject: up.subject}
	default:
		up = changeWording{UnexplainedChange, "a change in " + c.stageName(stage) + " whose cause is unknown", "Compare two periods that have more of these requests, or a like load.", false}
		down = up
	}
	if rise {
		return up
	}
	down.remedy = cmp.Or(down.remedy, "None is needed.")
	return down
}

// stageName names a stage in a sentence. If no stages are recorded, "other" is all that the server does.
func (c *comparison) stageName(stage string) string {
	switch {
	case stage != span.Other:
		return stage
	case len(c.before.whole.Stages)+len(c.after.whole.Stages) == 0:
		return "serving"
	}
	return "work outside any stage"
}

func (c *comparison) partName(p stagePart) string {
	switch {
	case p.stage == span.Prefill || p.stage == span.Decode || p.phase == unstreamed:
		return c.stageName(p.stage)
	case p.phase == beforeChunk:
		return c.stageName(p.stage) + " before the first chunk"
	}
	return c.stageName(p.stage) + " after the first chunk"
}

func (p *seriesPair) name() string {
	return Finding{Op: p.after.Op, Model: p.after.Model, Kind: p.after.Kind}.series()
}

func capitalized(s string) string { return strings.ToUpper(s[:1]) + s[1:] }

// formatSeconds returns a time in seconds as text, without its sign.
func formatSeconds(seconds float64) string {
	return text.Duration(nanos.FromSeconds(math.Abs(seconds)))
}

// describeEffect returns a text such as "adds 420ms to the mean total, and 300ms to the mean TTFT".
func describeEffect(e effect, plural bool) string {
	describe := func(seconds float64, measure string) string {
		verb, preposition := "add", "to"
		if seconds < 0 {
			verb, preposition = "take", "off"
		}
		if !plural {
			verb += "s"
		}
		return fmt.Sprintf("%s %s %s the mean %s", verb, formatSeconds(seconds), preposition, measure)
	}
	total := describe(e.total, "total")
	switch {
	case math.Abs(e.ttft) < 0.02*math.Abs(e.total) || e.ttft == 0:
		return total
	case formatSeconds(e.ttft) == formatSeconds(e.total) && e.ttft*e.total > 0:
		return total + " and TTFT"
	case e.ttft > 0 && e.total > 0:
		return total + " and " + formatSeconds(e.ttft) + " to the mean TTFT"
	case e.ttft < 0 && e.total < 0:
		return total + " and " + formatSeconds(e.ttft) + " off the mean TTFT"
	}
	return total + " and " + describe(e.ttft, "TTFT")
}

func (c *comparison) describeWhole() string {
	was, is := c.before.whole, c.after.whole
	s := fmt.Sprintf("In all, the mean total went from %s to %s and its p99 from %s to %s",
		text.Duration(was.Total.Mean()), text.Duration(is.Total.Mean()), text.Duration(quantileOf(was.Total, 0.99)), text.Duration(quantileOf(is.Total, 0.99)))
	if was.TTFT.Count() > 0 && is.TTFT.Count() > 0 {
		s += fmt.Sprintf("; the p99 of TTFT went from %s to %s", text.Duration(quantileOf(was.TTFT, 0.99)), text.Duration(quantileOf(is.TTFT, 0.99)))
	}
	return s + "."
}

func describeLengths(what string, before, after tokenCounts) string {
	s := fmt.Sprintf("The mean %s went from %.0f to %.0f tokens.", what, before.value, after.value)
	if before.constant && after.constant {
		s += " It does not vary within either period, so a change in the server's speed would look the same."
	}
	return s
}

func (p *seriesPair) describeInputs() string {
	if p.before.CachedTokens+p.after.CachedTokens == 0 {
		return describeLengths("input", p.before.input, p.after.input)
	}
	return describeLengths("uncached input", p.before.input, p.after.input) + fmt.Sprintf(" The cached share went from %s to %s.",
		text.Percent(ratio(p.before.CachedTokens, p.before.InputTokens)), text.Percent(ratio(p.after.CachedTokens, p.after.InputTokens)))
}

func (p *seriesPair) describeOutputs() string {
	return describeLengths("output", p.before.output, p.after.output)
}

func (p *seriesPair) describeUnsampled() string {
	perRequest := func(s *periodSeries, sum uint64) float64 { return ratio(sum, s.Outcomes.Total()) }
	return fmt.Sprintf("Too few of its requests were kept whole to compare like with like. "+
		"Its mean input went from %.0f to %.0f tokens, and its mean output from %.0f to %.0f.",
		perRequest(p.before, p.before.InputTokens), perRequest(p.after, p.after.InputTokens),
		perRequest(p.before, p.before.OutputTokens), perRequest(p.after, p.after.OutputTokens))
}

func (c *comparison) describeMeans(part stagePart, was, is estimate) string {
	return fmt.Sprintf("The mean time of %s went from %s to %s.", c.partName(part), formatSeconds(was.value), formatSeconds(is.value))
}

func (c *comparison) describeSpeed(part stagePart, slowdown float64, fit *partFit) string {
	before, after := fit.series[0], fit.series[1]
	s := fmt.Sprintf("For requests of like lengths under like load, %s takes %s times as long.", c.partName(part), text.Number(slowdown))
	if !before.hasLoad || !after.hasLoad {
		s = fmt.Sprintf("For requests of like lengths, %s takes %s times as long.", c.partName(part), text.Number(slowdown))
	}
	if !before.input.known || !after.input.known {
		s = fmt.Sprintf("%s takes %s times as long. Input tokens are not counted in both periods, so longer or shorter prompts would look the same.",
			capitalized(c.partName(part)), text.Number(slowdown))
	}
	if g := fit.changedGroup(); g != nil {
		s += fmt.Sprintf(" Nearly all of that is in the requests with %s %q.", g.key, g.value)
	}
	return s
}

func (c *comparison) describeUnknownLoad(part stagePart, slowdown float64) string {
	return fmt.Sprintf("For requests of like lengths, %s takes %s times as long. The work that arrives has changed too, and a snapshot "+
		"does not say what ran beside each request, so this may be the effect of load on a server that batches.", c.partName(part), text.Number(slowdown))
}

func (c *comparison) describeLoad(before, after float64) string {
	s := fmt.Sprintf("Arrivals went from %s to %s a second", text.Number(before), text.Number(after))
	if c.burstGrowth() != 0 {
		s += fmt.Sprintf(", and those of the busiest second from %.0f to %.0f", c.before.snap.Rates.Peak, c.after.snap.Rates.Peak)
	}
	return s + "."
}

func (c *comparison) describeContention(crowd contention) string {
	s := fmt.Sprintf("The mean time lost to other requests in %s went from %s to %s.",
		c.stageName(crowd.stage), formatSeconds(crowd.was), formatSeconds(max(crowd.was+crowd.change.total, 0)))
	if c.before.rate.value == 0 || c.after.rate.value == 0 {
		return s + " The load is not known in both periods, so it may be the cause."
	}
	return s + fmt.Sprintf(" Neither the requests nor their rate, %s and then %s a second, changed enough to explain that.",
		text.Number(c.before.rate.value), text.Number(c.after.rate.value))
}

func (c *comparison) describeShift(p *seriesPair) string {
	return fmt.Sprintf("The share of %s went from %s to %s of the requests. Their mean total is %s, and that of all requests was %s.",
		p.name(), text.Percent(p.before.share), text.Percent(p.after.share),
		text.Duration(p.after.Total.Mean()), text.Duration(c.before.whole.Total.Mean()))
}

func (s groupShift) describe() string {
	g := s.group
	return fmt.Sprintf("The share of %s %q went from %s to %s of the requests. Like requests already took %s times as long there as on average.",
		g.key, g.value, text.Percent(g.requests[0]/s.all.requests[0]), text.Percent(g.requests[1]/s.all.requests[1]),
		text.Number(ratio(g.relativeTime(), s.all.relativeTime())))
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

// moreFailures tells of a rise in the requests that did not end ok. Those are in none of the means, so a
// service that now fails its slow requests would otherwise look the same or faster.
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
