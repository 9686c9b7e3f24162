package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// This file has the sentences that the findings of a comparison are made of.

// A changeWording is the rule and the words for one kind of cause in one direction.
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

func (c *comparison) describeContention(contended contention) string {
	s := fmt.Sprintf("The mean time lost to other requests in %s went from %s to %s.",
		c.stageName(contended.stage), formatSeconds(contended.was), formatSeconds(max(contended.was+contended.change.total, 0)))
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
