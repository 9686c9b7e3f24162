package diagnose

import (
	"fmt"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// metOnlyInPart gives findings for an objective that is met only because it leaves out rejected requests or queue
// time, and so would be missed end to end.
func metOnlyInPart(s slo.Status) (found []ranked) {
	o := s.Objective
	n, shed := s.EndToEnd.Total(), s.LeftOut.Rejected
	if s.Verdict != slo.Met || !isMissedWith(s, s.EndToEnd.Bad) {
		return nil
	}
	served := s.EndToEnd.Bad - min(shed, s.EndToEnd.Bad)
	queued := served - min(s.QueueExcluded.Bad, served)
	attainment, _ := s.EndToEnd.Attainment()
	overall := fmt.Sprintf("End to end, %s are good, against a target of %s.", text.Percent(attainment), text.Target(o.Target))
	if shed > 0 && (isMissedWith(s, shed) || shed >= queued) {
		found = append(found, ranked{Finding{
			Rule: MetByShedding, Objective: o.Name,
			Statement: fmt.Sprintf("SLO %q is met only because load is shed.", o.Name),
			Evidence:  fmt.Sprintf("It leaves out %d of %d requests, which were rejected. %s", shed, n, overall),
			Remedy:    "Add capacity for the offered load, and alert on availability as well.",
		}, sheddingWeight})
	}
	if isMissedWith(s, queued) || queued > shed {
		found = append(found, ranked{Finding{
			Rule: MetByExclusion, Objective: o.Name, Stage: span.Queue,
			Statement: fmt.Sprintf("SLO %q is met only because queue time is excluded.", o.Name),
			Evidence:  fmt.Sprintf("With their wait, %d more of %d requests are over budget. %s", queued, n, overall),
			Remedy:    "Callers feel the wait: add capacity or limit load, and alert on an end-to-end objective as well.",
		}, exclusionWeight})
	}
	return found
}
