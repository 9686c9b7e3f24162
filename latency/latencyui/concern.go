package latencyui

import (
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/slo/alert"
)

// A concern is an alert or a finding.
type concern struct{ ID, Tone, Label, Statement, Evidence, Remedy string }

// A concernList shows its first few, and opens to show the rest.
type concernList struct {
	ID          string
	First, Rest []concern
}

func newConcernList(id string, list []concern) concernList {
	shown := min(len(list), 3)
	return concernList{id, list[:shown], list[shown:]}
}

// concernLists returns the firing alerts, the findings and the alerts that have resolved, if there are any.
func concernLists(now situation) (lists []concernList) {
	for _, list := range []concernList{alertList(now), findingList("findings", "finding", now.findings), resolvedList(now)} {
		if len(list.First) > 0 {
			lists = append(lists, list)
		}
	}
	return lists
}

func alertList(now situation) concernList {
	tones := map[alert.Severity]string{alert.Info: toneNone, alert.Ticket: toneWarn, alert.Page: toneBad}
	var list []concern
	for _, e := range now.firing {
		c := concern{
			ID: anchor("alert", e.Name), Tone: tones[e.Severity], Label: e.Severity.String(), Statement: text.Printable(e.Name),
			Evidence: "since " + now.clock().format(e.Since) + ": " + text.Printable(e.Detail),
		}
		if now.hasRecovered() && now.isBudgetAlert(e) {
			c.Tone = toneWarn
			c.Evidence += ". It still counts the trouble that is over."
		}
		list = append(list, c)
	}
	return newConcernList("alerts", list)
}

func resolvedList(now situation) concernList {
	var list []concern
	for _, e := range now.resolved {
		list = append(list, concern{
			ID: anchor("resolved", e.Name), Tone: toneNone, Label: "resolved", Statement: text.Printable(e.Name),
			Evidence: "fired from " + now.clock().format(e.Since) + " to " + now.clock().format(e.At) + now.ago(e.At),
		})
	}
	return newConcernList("resolved", list)
}

func findingList(id, label string, findings []diagnose.Finding) concernList {
	var list []concern
	seen := map[string]bool{}
	for _, f := range findings {
		c := concern{
			ID:   anchor(label, string(f.Rule), f.Op, f.Model, f.Kind.String(), f.Stage, f.Objective),
			Tone: toneWarn, Label: label, Statement: f.Statement, Evidence: f.Evidence, Remedy: f.Remedy,
		}
		for seen[c.ID] { // a rule may name several groups of one series
			c.ID += "x"
		}
		seen[c.ID] = true
		list = append(list, c)
	}
	return newConcernList(id, list)
}
