package slo

import (
	"time"

	"github.com/inferlat/inferlat/span"
)

const (
	// minOverdueWait is the wait that any request is allowed by default.
	minOverdueWait = 30 * time.Second

	// minUnbudgetedWait is the wait allowed for a first chunk or an answer that no objective gives a budget.
	minUnbudgetedWait = 2 * time.Minute

	// longAnswerTokens stands in for the length of an answer that has not come yet.
	longAnswerTokens = 4096
)

// Overdue reports whether a request in flight has waited far too long for its first chunk or its
// answer, or for its next chunk. Its age alone says nothing, so a long, healthy stream is never overdue.
// Unless Config.OverdueAfter sets the limit, the wait must be over all of these:
//
//   - 30 seconds, or 2 minutes for a first chunk or an answer that no objective gives a budget.
//   - Twice the budget that the objectives give that wait.
//   - Ten times the stream's own mean gap.
//   - Twice the wait that is usual for the op: one that three ok requests had, one after the other.
//
// A nil Evaluator has no objectives and knows of no usual waits.
//
// It is for the Recorder and alerts; most programs read the overdue requests from a latency.Snapshot.
func (e *Evaluator) Overdue(rec *span.Record) bool {
	if rec == nil {
		return false
	}
	if e == nil {
		e = new(Evaluator)
	}
	wait := rec.Silence()
	if e.overdueAfter > 0 {
		return wait > e.overdueAfter
	}
	if wait <= minOverdueWait {
		return false
	}
	_, begun := rec.TTFT()
	if begun {
		return wait/2 > e.gapBudget(rec) && wait/10 > meanGap(rec) && wait/2 > e.usualWaits.longest(rec, true)
	}
	budget, found := e.answerBudget(rec)
	if !found && wait <= minUnbudgetedWait {
		return false
	}
	return wait/2 > budget && wait/2 > e.usualWaits.longest(rec, false)
}

// answerBudget returns the tightest budget that a request's first chunk or whole answer has to meet.
func (e *Evaluator) answerBudget(rec *span.Record) (budget time.Duration, found bool) {
	for i := range e.objectives {
		o := &e.objectives[i]
		_, sure := o.picks(rec)
		if !sure || o.Measure != ResponseTime && o.Measure != TTFT && o.Measure != Total {
			continue
		}
		output := max(rec.OutputTokens, longAnswerTokens)
		if !o.isTotal(rec) {
			output = 0
		}
		own := o.Budget.For(rec.InputTokens, output)
		if !found || own < budget {
			budget, found = own, true
		}
	}
	return budget, found
}

// gapBudget returns the tightest budget for a stream's longest gap, or 0 if it has none.
func (e *Evaluator) gapBudget(rec *span.Record) (budget time.Duration) {
	for i := range e.objectives {
		o := &e.objectives[i]
		_, sure := o.picks(rec)
		if !sure || o.Measure != LongestGap {
			continue
		}
		own := o.Budget.For(rec.InputTokens, 0)
		if budget == 0 || own < budget {
			budget = own
		}
	}
	return budget
}

// HoldBack adds n requests like rec to [Status.Overdue], if the objective may be about them. Overdue
// requests are in no tally until they end, but until then the verdict cannot be Met.
//
// It is for adapters; most programs do not need it.
func (s *Status) HoldBack(rec *span.Record, n uint64) {
	if rec == nil {
		return
	}
	// Judge the request as if it timed out now. Like a failure, it may not have its op, model or class yet.
	timedOut := *rec
	timedOut.Outcome = span.Timeout
	if s.Objective.Judge(&timedOut).Verdict == Missed {
		s.Overdue += n
		s.Verdict = s.VerdictOn(s.Binding())
	}
}
