package admit

import (
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// defaultCeiling is the most slots that an adaptive gate uses if Config.Slots is 0.
const defaultCeiling = 1000

// maxUnjudged bounds goal.unjudged. A request that drops out of it is judged when it ends.
const maxUnjudged = 4096

// adaptive is the part of a Gate that finds its limit. It measures the requests that hold slots, and
// each objective's limiter says how many slots that objective allows. The Gate's lock guards it.
type adaptive struct {
	goals   []goal
	ceiling int

	// slotSeconds is the integral of the slots in use over time, up to countedAt. Its growth
	// during a request gives the mean concurrency that the request ran at.
	slotSeconds float64
	countedAt   time.Time
}

// A goal is one objective, with what the gate has learned about it.
type goal struct {
	// This copy of the objective always includes queue time, since too high a limit causes a queue inside
	// the server. If the user's objective excludes it, excludesWait takes off only the wait at the gate.
	objective    slo.Objective
	excludesWait bool

	limiter     limiter
	usualBudget time.Duration // a moving average over requests

	// unjudged holds the requests that got a slot and may need judging before they end, oldest first.
	// It is kept only for a measure that can be known that early.
	unjudged ticketQueue
}

// An observation is what an adaptive gate notes about a request, to judge it by later.
type observation struct {
	entered     time.Time
	inUse       int     // when it got its slot, itself included
	slotSeconds float64 // adaptive.slotSeconds at that time
	workErr     error   // what Work.Run returned
	judged      []bool  // for each goal, whether the request was judged while it ran
}

// latencyObjectives returns the objectives that a limit can help to meet.
func latencyObjectives(all []slo.Objective) []slo.Objective {
	return slices.DeleteFunc(slices.Clone(all), func(o slo.Objective) bool { return o.Measure == slo.Availability })
}

func newAdaptive(cfg Config) *adaptive {
	a := &adaptive{ceiling: cfg.Slots}
	for _, o := range latencyObjectives(cfg.Objectives) {
		g := goal{objective: o, excludesWait: o.ExcludeQueue, limiter: newLimiter(), usualBudget: o.Budget.For(1000, 100)}
		g.objective.ExcludeQueue = false
		a.goals = append(a.goals, g)
	}
	return a
}

// slots returns the fewest that any objective allows.
func (a *adaptive) slots() int {
	slots := float64(a.ceiling)
	for i := range a.goals {
		slots = min(slots, a.goals[i].limiter.limit)
	}
	return int(slots)
}

// longestWait returns the most that a request may wait. In an overload nearly every request waits
// as long as it may, so that has to leave most of each budget that it counts against.
func (a *adaptive) longestWait() time.Duration {
	longest := time.Duration(math.MaxInt64)
	for i := range a.goals {
		g := &a.goals[i]
		if g.includesWait() && !g.excludesWait {
			longest = min(longest, g.usualBudget/4)
		}
	}
	return longest
}

// advance brings slotSeconds up to now. Call it before each change of the slots in use.
func (a *adaptive) advance(inUse int, now time.Time) {
	if inUse > 0 {
		a.slotSeconds += float64(inUse) * now.Sub(a.countedAt).Seconds()
	}
	a.countedAt = now
}

// arrived notes a new request, and judges the running ones that should have begun to answer by now.
// Without that, an overload would show only once requests end, which can take a minute.
func (a *adaptive) arrived(t *Ticket, full bool, meanHold time.Duration, now time.Time) {
	t.observation = &observation{entered: now, judged: make([]bool, len(a.goals))}
	for i := range a.goals {
		g := &a.goals[i]
		g.limiter.arrive(full, meanHold, now)
		for len(g.unjudged) > 0 {
			oldest := g.unjudged[0]
			running := oldest.state == holding
			if running && now.Sub(oldest.granted)/2 < g.usualBudget {
				break
			}
			g.unjudged.pop()
			if !running {
				continue
			}
			if s, ok := g.judgeRunning(oldest, now); ok {
				oldest.observation.judged[i] = true
				g.limiter.add(s, meanHold, now)
			}
		}
	}
}

// granted notes a request that is getting a slot beside so many others.
func (a *adaptive) granted(t *Ticket, others int, now time.Time) {
	a.advance(others, now)
	t.observation.inUse = others + 1
	t.observation.slotSeconds = a.slotSeconds
	for i := range a.goals {
		g := &a.goals[i]
		if !t.deferred && (g.objective.Measure == slo.TTFT || g.objective.Measure == slo.ResponseTime) {
			if len(g.unjudged) == maxUnjudged {
				g.unjudged.pop()
			}
			g.unjudged = append(g.unjudged, t)
		}
	}
}

// released judges a request that is giving up one of the slots in use.
func (a *adaptive) released(t *Ticket, inUse int, meanHold time.Duration, now time.Time) {
	a.advance(inUse, now)
	rec := recordOf(t, now)
	failed := rec != nil && (t.observation.workErr != nil || t.ctx.Err() != nil || rec.Outcome != span.OK || rec.Code >= 400)
	for i := range a.goals {
		g := &a.goals[i]
		g.limiter.round.released++
		if rec == nil {
			continue
		}
		s, ok := g.judge(t, rec, failed)
		if !ok {
			continue
		}
		g.usualBudget += (s.budget - g.usualBudget) / holdSamples
		// A request counts once, and a quick failure is no sign of room.
		if t.observation.judged[i] || failed && s.budgetShare() <= 1 {
			continue
		}
		held := now.Sub(t.granted)
		if !s.endsAtFirstChunk && held > 0 {
			s.concurrency = max((a.slotSeconds-t.observation.slotSeconds)/held.Seconds(), 1)
		}
		g.limiter.add(s, meanHold, now)
	}
}

// recordOf returns a ticket's request as it stands, or nil if that says nothing about the limit.
// With no request in the context, all that is known is the total.
func recordOf(t *Ticket, now time.Time) *span.Record {
	if t.deferred {
		return nil
	}
	request := span.FromContext(t.ctx)
	if request == nil {
		return &span.Record{Class: t.tier.Name, Total: now.Sub(t.observation.entered)}
	}
	rec := request.Peek()
	if rec == nil || rec.Cold {
		return nil
	}
	return rec
}

// includesWait reports whether the wait at the gate is part of the objective's measure.
func (g *goal) includesWait() bool {
	m := g.objective.Measure
	return m == slo.ResponseTime || m == slo.TTFT || m == slo.Total
}

// judge measures a request against the objective. One that is unfinished, because it failed or is
// still running, is judged by as much of its measure as has passed.
func (g *goal) judge(t *Ticket, rec *span.Record, unfinished bool) (sample, bool) {
	if unfinished {
		rec.Outcome = span.Canceled
	}
	j := g.objective.Judge(rec)
	if j.Verdict == slo.NoData || j.Budget <= 0 {
		return sample{}, false
	}
	s := sample{measured: j.Measured, budget: j.Budget, granted: t.granted, concurrency: float64(t.observation.inUse)}
	s.endsAtFirstChunk = g.objective.Measure == slo.TTFT || g.objective.Measure == slo.ResponseTime && rec.Streamed
	if g.includesWait() && g.excludesWait {
		s.measured = max(s.measured-t.granted.Sub(t.observation.entered), 0)
	}
	return s, true
}

// judgeRunning judges a request that has held its slot for twice the usual budget, unless its
// verdict depends on something that only its end will tell.
func (g *goal) judgeRunning(t *Ticket, now time.Time) (sample, bool) {
	rec := recordOf(t, now)
	if rec == nil || rec.Outcome != span.OK {
		return sample{}, false
	}
	budget := g.objective.Budget
	mayHaveNoFirstChunk := !rec.Streamed && (g.objective.Measure == slo.TTFT || budget.PerOutputToken > 0)
	_, begun := rec.TTFT()
	budgetAwaitsUsage := begun && budget.Per1kInput > 0 && rec.InputTokens == 0
	if mayHaveNoFirstChunk || budgetAwaitsUsage {
		return sample{}, false
	}
	return g.judge(t, rec, true)
}

// A ticketQueue is first in, first out.
type ticketQueue []*Ticket

// pop removes the oldest ticket.
func (q *ticketQueue) pop() {
	(*q)[0] = nil
	*q = (*q)[1:]
}
