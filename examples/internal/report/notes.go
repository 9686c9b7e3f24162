package report

import (
	"fmt"
	"slices"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// LacksQueueTime reports whether an objective would leave out queue time, but no request had any.
func LacksQueueTime(snap *latency.Snapshot) bool {
	return slices.ContainsFunc(snap.Objectives, func(s slo.Status) bool { return s.Objective.ExcludeQueue && s.EndToEnd.Total() > 0 }) &&
		!slices.ContainsFunc(snap.Series, func(s latency.Series) bool { return s.Stage(span.Queue).Count() > 0 })
}

// Unmatched returns a note for each objective whose op or model no request has, which is usually a typo.
func Unmatched(snap *latency.Snapshot) (notes []string) {
	var ops, models []string
	for i := range snap.Series {
		ops = append(ops, snap.Series[i].Op)
		models = append(models, snap.Series[i].Model)
	}
	for _, s := range snap.Objectives {
		check := func(field, want string, have []string) {
			// An objective that has good requests does match. Their series may have been folded into
			// another once the Recorder reached its limit on series.
			if want == "" || len(have) == 0 || s.QueueExcluded.Good > 0 || slices.Contains(have, want) {
				return
			}
			have = slices.Compact(slices.Sorted(slices.Values(have)))
			notes = append(notes, fmt.Sprintf("SLO %q picks the %s %+q, but the requests have only %s.",
				s.Objective.Name, field, want, text.Fit(fmt.Sprintf("%+q", have), 120)))
		}
		check("op", s.Objective.Op, ops)
		check("model", s.Objective.Model, models)
	}
	return notes
}
