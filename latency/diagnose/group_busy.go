package diagnose

import (
	"fmt"
	"slices"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A dominant group is the cause of a high queue, so it comes just before that finding.
const dominantWeight = 1.01

// dominantGroups finds the groups that take most of a model's time while the other groups wait.
// A model's ops share its capacity, so it looks at them together.
func dominantGroups(snap *latency.Snapshot) (found []ranked) {
	var models []string
	grouped := false
	for i := range snap.Series {
		s := &snap.Series[i]
		grouped = grouped || len(s.GroupKeys()) > 0
		if s.Model != "" && !slices.Contains(models, s.Model) {
			models = append(models, s.Model)
		}
	}
	if !grouped {
		return nil
	}
	if len(models) <= 1 {
		models = []string{""} // this also takes in the requests that were refused before they had a model
	}
	for _, model := range models {
		sum := snap.Select("", model)
		for _, key := range sum.GroupKeys() {
			if f, ok := dominantGroup(key, sum.By(key)); ok {
				f.Model, f.Kind = model, sum.Kind
				if model != "" {
					f.Statement = text.Printable(model) + ": " + f.Statement
				}
				found = append(found, ranked{f, dominantWeight})
			}
		}
	}
	return found
}

// dominantGroup returns a finding if one of a key's groups has over half of the time in the model, and twice as
// much as the next, while the others wait or are rejected.
func dominantGroup(key string, groups []latency.Group) (Finding, bool) {
	top := &groups[0]
	for i := range groups {
		if groups[i].ModelSeconds > top.ModelSeconds {
			top = &groups[i]
		}
	}
	if !isNamed(top) || top.Outcomes.Total() < minRequests {
		return Finding{}, false
	}
	others, runnerUp := newGroupSum(), 0.0
	for i := range groups {
		g := &groups[i]
		if g == top {
			continue
		}
		others.add(g)
		if isNamed(g) {
			runnerUp = max(runnerUp, g.ModelSeconds)
		}
	}
	share := ratio(top.ModelSeconds, top.ModelSeconds+others.ModelSeconds)
	suffering, waits := describeWaiting(others)
	if share <= 0.5 || top.ModelSeconds < 2*runnerUp || !waits {
		return Finding{}, false
	}
	label := span.Label{Key: key, Value: top.Value}
	requests := ratio(top.Outcomes.Total(), top.Outcomes.Total()+others.Outcomes.Total())
	return Finding{
		Rule: DominantGroup, Label: label, Stage: span.Queue,
		Statement: describeLabel(label) + " takes most of the capacity while the others wait.",
		Evidence: fmt.Sprintf("It has %s of the time in the model, with %s of the requests. Of the others' %d requests, %s.",
			text.Percent(share), text.Percent(requests), others.Outcomes.Total(), suffering),
		Remedy: "Limit its rate or its slots, give it a lower tier at the gate or a pool of its own, or add capacity.",
	}, true
}

// describeWaiting reports whether some requests queue noticeably or are turned away, and says how.
func describeWaiting(g groupSum) (string, bool) {
	n, rejected := g.Outcomes.Total(), g.Outcomes[span.Rejected]
	if n < minRequests {
		return "", false
	}
	median, p90 := quantileOf(g.Queue, 0.5), quantileOf(g.Queue, 0.9)
	response := g.Total
	if g.TTFT.Count() > n/2 {
		response = g.TTFT
	}
	// A wait counts if it is much of the response time: 200 ms is nothing beside a minute's work.
	mostWait := median >= negligible && 2*median > quantileOf(response, 0.5)
	someWait := p90 >= noticeable && 2*p90 > quantileOf(response, 0.9)
	switch {
	case g.Queue.Count() >= minRequests && (mostWait || someWait):
		return fmt.Sprintf("the median waits %s in the queue and the p90 %s", text.Duration(median), text.Duration(p90)), true
	case rejected >= minCases && ratio(rejected, n) >= 0.05:
		return text.Percent(ratio(rejected, n)) + " are rejected", true
	}
	return "", false
}

// isNamed reports whether a group is that of one value, rather than the unlabeled requests or the rest.
func isNamed(g *latency.Group) bool { return g.Value != "" && g.Value != span.Other }

func describeLabel(l span.Label) string { return fmt.Sprintf("%s %q", text.Printable(l.Key), l.Value) }

// A groupSum adds up several groups. It leaves out their objectives' tallies.
type groupSum struct{ *latency.Group }

func newGroupSum() groupSum {
	return groupSum{&latency.Group{
		Total: new(quantile.Sketch), TTFT: new(quantile.Sketch), TPOT: new(quantile.Sketch), Queue: new(quantile.Sketch),
	}}
}

func (s groupSum) add(g *latency.Group) {
	for outcome, n := range g.Outcomes {
		s.Outcomes[outcome] += n
	}
	s.Total.Merge(g.Total)
	s.TTFT.Merge(g.TTFT)
	s.TPOT.Merge(g.TPOT)
	s.Queue.Merge(g.Queue)
	s.InputTokens += g.InputTokens
	s.OutputTokens += g.OutputTokens
	s.ModelSeconds += g.ModelSeconds
}
