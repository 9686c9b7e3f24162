package slo

import (
	"math"
	"strings"
	"sync"
	"time"

	"github.com/inferlat/inferlat/span"
)

const (
	leastPatience      = 30 * time.Second
	unbudgetedPatience = 2 * time.Minute // for an answer that no objective gives a budget
	longAnswerTokens   = 4096            // stands in for the length of an answer that has not come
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
	if wait <= leastPatience {
		return false
	}
	_, begun := rec.TTFT()
	if begun {
		return wait/2 > e.gapBudget(rec) && wait/10 > meanGap(rec) && wait/2 > e.usualWaits.get(rec, true)
	}
	budget, found := e.answerBudget(rec)
	if !found && wait <= unbudgetedPatience {
		return false
	}
	return wait/2 > budget && wait/2 > e.usualWaits.get(rec, false)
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

// HoldBack counts n overdue requests like rec, if the objective may be about them. They enter no
// tally until they end, but until then the verdict cannot be Met.
//
// It is for adapters, such as a sink or an exporter. A service has no need to call it.
func (s *Status) HoldBack(rec *span.Record, n uint64) {
	if rec == nil {
		return
	}
	failed := *rec // like a failure, it may not have been given its op, model or class yet
	failed.Outcome = span.Timeout
	if s.Objective.Judge(&failed).Verdict == Missed {
		s.Overdue += n
		s.Verdict = s.VerdictOn(s.Binding())
	}
}

// usualWaits learns which long waits are normal for an op, such as a minute for an unstreamed answer or
// for a tool call in mid-stream. A wait is usual once three ok requests have had it that did not overlap
// in time. The requests that one freeze holds up all overlap, so a freeze teaches nothing.
type usualWaits struct {
	mu   sync.Mutex
	byOp map[waitKey]*waitLadder
}

type waitKey struct {
	op       string
	kind     span.Kind
	inStream bool // the wait is between chunks, not for the first chunk or the whole answer
}

const (
	shortestLearned = leastPatience / 2 // a shorter wait, doubled, changes no limit
	repeatsToLearn  = 3
	maxLearnedOps   = 256
	rungsInDoubling = 2
)

// A waitLadder has a rung for each length of wait, from 15 seconds to about 12 hours.
type waitLadder [24]struct {
	repeats int       // requests in a row that waited at least this long and did not overlap
	lastEnd time.Time // of the last of those
}

func rungLength(rung int) time.Duration {
	return time.Duration(float64(shortestLearned) * math.Exp2(float64(rung)/rungsInDoubling))
}

// forgotten reports whether a wait has not been seen for so long that it is no longer usual.
func forgotten(rung int, lastEnd, now time.Time) bool {
	return now.Sub(lastEnd) > max(time.Hour, 10*rungLength(rung))
}

// learn takes in a request that ended ok.
func (u *usualWaits) learn(rec *span.Record) {
	first, begun := rec.TTFT()
	if !begun {
		u.add(rec, false, rec.Total)
		return
	}
	u.add(rec, false, first)
	gap, _ := rec.LongestGap()
	u.add(rec, true, max(gap, rec.Silence()))
}

func (u *usualWaits) add(rec *span.Record, inStream bool, wait time.Duration) {
	if wait < shortestLearned {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	end := rec.EndTime()
	ladder := u.ladder(waitKey{rec.Op, rec.Kind, inStream}, end)
	for i := 0; ladder != nil && i < len(ladder) && rungLength(i) <= wait; i++ {
		rung := &ladder[i]
		switch {
		case forgotten(i, rung.lastEnd, end):
			rung.repeats, rung.lastEnd = 1, end
		case !end.Add(-rec.Total).Before(rung.lastEnd):
			rung.repeats, rung.lastEnd = min(rung.repeats+1, repeatsToLearn), end
		}
	}
}

// ladder returns the ladder for a key, or nil if it is new and there is no room.
func (u *usualWaits) ladder(key waitKey, now time.Time) *waitLadder {
	if known := u.byOp[key]; known != nil {
		return known
	}
	if u.byOp == nil {
		u.byOp = map[waitKey]*waitLadder{}
	}
	for other, ladder := range u.byOp {
		if len(u.byOp) == maxLearnedOps && ladder.usual(now) == 0 {
			delete(u.byOp, other)
		}
	}
	if len(u.byOp) == maxLearnedOps {
		return nil
	}
	key.op = strings.Clone(key.op) // it may be part of a longer string
	u.byOp[key] = new(waitLadder)
	return u.byOp[key]
}

// usual returns the upper end of the longest usual wait, or 0 if there is none.
func (l *waitLadder) usual(now time.Time) (longest time.Duration) {
	for i, rung := range l {
		if rung.repeats == repeatsToLearn && !forgotten(i, rung.lastEnd, now) {
			longest = rungLength(i + 1)
		}
	}
	return longest
}

// get returns the longest usual wait for a request in flight. Middleware may learn a request's op only
// when it ends, so one that has none yet gets the longest of any op.
func (u *usualWaits) get(rec *span.Record, inStream bool) (longest time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if rec.Op != "" {
		ladder := u.byOp[waitKey{rec.Op, rec.Kind, inStream}]
		if ladder == nil {
			return 0
		}
		return ladder.usual(rec.EndTime())
	}
	for key, ladder := range u.byOp {
		if key.kind == rec.Kind && key.inStream == inStream {
			longest = max(longest, ladder.usual(rec.EndTime()))
		}
	}
	return longest
}
