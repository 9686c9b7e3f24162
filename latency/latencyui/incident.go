package latencyui

import (
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
)

// An incident says when the latest trouble began, and whether it is over. It joins the episodes of all the
// objectives.
type incident struct {
	episodes []episode
	undated  bool // some of the trouble has no known beginning or end, so nothing may be called over

	alerts []alert.Event // the alerts that date the trouble if the episodes cannot
}

// newIncident finds the episodes of each objective, and adds the trouble that no objective counts, such as stuck
// requests.
func newIncident(src source, findings []diagnose.Finding, firing []alert.Event) *incident {
	s := &incident{alerts: firing}
	for _, status := range src.snap.Objectives {
		s.addObjective(src, status, firing)
	}
	if hasRule(findings, diagnose.InvalidRequests, diagnose.AbandonedStreams, diagnose.ShedLoad) {
		const everydayShare = 0.05 // of requests that are canceled or invalid
		s.addKnown(timelineHistory(src.snap, everydayShare, notOK).latestEpisode(time.Time{}))
	}
	if hasRule(findings, diagnose.Fallbacks, diagnose.DeferredFailures) {
		s.undated = true
	}
	s.addStuck(src)
	s.addUnexplained(src, firing)
	return s
}

// addUnexplained keeps the incident from being called over while an alert fires that the last episode cannot
// explain: one that began well after the episode ended, or that should have resolved by now. Alerts on an error
// budget are exempt, since their windows are long.
func (s *incident) addUnexplained(src source, firing []alert.Event) {
	const toFire, toResolve = time.Minute, 6 * time.Minute
	e, found := s.latest()
	if !found || e.state != over {
		return
	}
	unexplained := slices.DeleteFunc(slices.Clone(firing), func(a alert.Event) bool {
		explained := a.Since.Sub(e.to) <= toFire && src.now().Sub(e.to) <= toResolve
		return explained || src.isBudgetAlert(a)
	})
	if len(unexplained) > 0 {
		s.undated, s.alerts = true, unexplained
	}
}

// addStuck dates a hang by its longest wait. A few requests that leaked long ago must not date an
// incident that is under way, but they do keep it from being called over.
func (s *incident) addStuck(src source) {
	const few = 5
	stuck, found := src.snap.Stuck()
	if !found {
		return
	}
	s.undated = true
	underWay := slices.ContainsFunc(s.episodes, func(e episode) bool { return e.state == continues })
	if src.now().IsZero() || underWay && stuck.Requests < few {
		return
	}
	since := step{from: src.now().Add(-stuck.LongestWait).Round(time.Second), to: src.now()}
	s.episodes = append(s.episodes, episode{step: since, state: continues})
}

// addObjective adds the latest episode of one objective. It reads the Evaluator's exact counts where there are
// any, and otherwise estimates from the Timeline.
func (s *incident) addObjective(src source, status slo.Status, firing []alert.Event) {
	o := status.Objective
	missed := status.Verdict == slo.Missed
	missedEndToEnd := o.Verdict(status.EndToEnd) == slo.Missed
	periodStart := timeAxisOf(src.snap).from
	dated := false
	if src.rec != nil && status.ErrorBudget.LastHour.Bad > 0 {
		var missedFrom time.Time
		if missed && src.recent {
			missedFrom = periodStart
		}
		e, found := judgedHistory(src.rec.Evaluator(), o, src.now()).latestEpisode(missedFrom)
		if found {
			s.episodes = append(s.episodes, e)
		}
		dated = found && e.to.After(periodStart)
		burning := slices.ContainsFunc(firing, func(e alert.Event) bool { return isBurnOf(o, e) })
		s.undated = s.undated || burning && !found
	}

	// The estimate is for what the Evaluator could not date. It counts only the binding view, so it misses
	// time in a queue that the objective excludes, and a saved Snapshot has no Evaluator at all.
	lateInQueue := o.ExcludeQueue && status.EndToEnd.Bad > 2*status.QueueExcluded.Bad
	if !missed && !missedEndToEnd || dated && !lateInQueue {
		return
	}
	h, trusted := estimatedHistory(src.snap, status)
	e, found := h.latestEpisode(periodStart)
	s.addKnown(e, found && trusted)
}

// addKnown adds the episode of trouble that is known to have happened. If none was found, the incident is undated.
func (s *incident) addKnown(e episode, found bool) {
	if !found {
		s.undated = true
		return
	}
	s.episodes = append(s.episodes, e)
}

// isBurnOf reports whether an alert is about the error budget of o.
func isBurnOf(o slo.Objective, e alert.Event) bool { return strings.HasPrefix(e.Name, o.Name+"/") }

// isBudgetAlert reports whether an alert is about the error budget of any objective.
func (s source) isBudgetAlert(e alert.Event) bool {
	return slices.ContainsFunc(s.snap.Objectives, func(status slo.Status) bool { return isBurnOf(status.Objective, e) })
}

// latest returns the last episode, joined with all those that overlap it or lead up to it.
func (s *incident) latest() (episode, bool) {
	if len(s.episodes) == 0 {
		return episode{}, false
	}
	slices.SortStableFunc(s.episodes, func(a, b episode) int { return b.to.Compare(a.to) })
	joint := s.episodes[0]
	for _, e := range s.episodes[1:] {
		joint.state = max(joint.state, min(e.state, unclear))
		if joint.from.Sub(e.to) >= shortestCalm {
			continue
		}
		if e.from.Before(joint.from) {
			joint.from, joint.fromTheStart = e.from, e.fromTheStart
		}
		joint.state = max(joint.state, e.state)
	}
	return joint, true
}

// isOver reports whether all the trouble is known to have ended.
func (s *incident) isOver() bool {
	e, found := s.latest()
	return found && e.state == over && !s.undated
}

// describe says in a sentence or two when the trouble began and whether it is over, or returns "" if there is
// nothing to date. troubled says whether the page has anything wrong to report now.
func (s *incident) describe(src source, troubled bool) string {
	clock := src.clock()
	e, found := s.latest()
	switch {
	case !troubled && s.isOver():
		return "Trouble began at " + clock.format(e.from) + ". Over since " + clock.format(e.to) + src.ago(e.to) + "."
	case !troubled && (!found || e.state == over):
		return ""
	case !found || e.state == over && s.undated:
		return sinceAlerting(src, s.alerts)
	}
	began := "Began at " + clock.format(e.from) + when(e.fromTheStart, " or earlier")
	switch e.state {
	case over:
		return began + " and lasted " + formatRough(e.to.Sub(e.from)) + ". Over since " + clock.format(e.to) + src.ago(e.to) + "."
	case unclear:
		return began + ". Last seen at " + clock.format(e.to) + src.ago(e.to) + "; too few requests have ended since to call it over."
	}
	return began + src.ago(e.from) + ", and still going on" + when(!src.live, " at "+clock.format(src.now())) + "."
}

// sinceAlerting says when the first of the alerts fired, for trouble that only they can date.
func sinceAlerting(src source, firing []alert.Event) string {
	if len(firing) == 0 {
		return ""
	}
	first := slices.MinFunc(firing, func(a, b alert.Event) int { return a.Since.Compare(b.Since) })
	return "Alerting since " + src.clock().format(first.Since) + src.ago(first.Since) + ", and not yet resolved."
}

// formatRough spells a duration that is known only to some seconds.
func formatRough(d time.Duration) string {
	if d >= 10*time.Minute {
		return strings.TrimSuffix(text.Duration(d.Round(time.Minute)), "0s")
	}
	return text.Duration(max(d.Round(time.Second), time.Second))
}
