package latencyui

import (
	"time"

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

func alertList(firing []alert.Event) concernList {
	var list []concern
	for _, e := range firing {
		list = append(list, concern{
			ID: anchor("alert", e.Name), Label: e.Severity.String(), Statement: text.Printable(e.Name),
			Tone:     map[alert.Severity]string{alert.Info: toneNone, alert.Ticket: toneWarn, alert.Page: toneBad}[e.Severity],
			Evidence: "since " + e.Since.UTC().Format(time.TimeOnly) + when(e.At.Sub(e.Since) > 12*time.Hour, e.Since.UTC().Format(" on Jan 2")) + ": " + text.Printable(e.Detail),
		})
	}
	return newConcernList("alerts", list)
}

func findingList(findings []diagnose.Finding) concernList {
	var list []concern
	for _, f := range findings {
		id := anchor("finding", string(f.Rule), f.Op, f.Model, f.Kind.String(), f.Stage, f.Objective)
		list = append(list, concern{id, toneWarn, "finding", f.Statement, f.Evidence, f.Remedy})
	}
	return newConcernList("findings", list)
}
