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

// maxUnseen bounds the memory for requests that are yet to be looked at.
const maxUnseen = 4096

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
	// The objective always includes queue time, since a queue inside the server is what too high
	// a limit causes. If the user's excludes it, only the wait at the gate is taken off.
	objective    slo.Objective
	excludesWait bool

	limiter     limiter
	usualBudget time.Duration // a moving average over requests

	// unseen holds the requests that have a slot and have not been looked at, oldest first. It is
	// kept only for a measure that can be known before the request ends.
	unseen ticketQueue
}

// A trace is what an adaptive gate notes about a request, to judge it by later.
type trace struct {
	entered     time.Time
	inUse       int     // when it got its slot, itself included
	slotSeconds float64 // adaptive.slotSeconds at that time
	workErr     error
	judged      []bool // by goal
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
		if g := &a.goals[i]; g.includesWait() && !g.excludesWait {
			longest = min(longest, g.usualBudget/4)
		}
	}
	return longest
}

// count brings slotSeconds up to now. Call it before each change of the slots in use.
func (a *adaptive) count(inUse int, now time.Time) {
	if inUse > 0 {
		a.slotSeconds += float64(inUse) * now.Sub(a.countedAt).Seconds()
	}
	a.countedAt = now
}

// arrived notes a new request, and looks at those that should have begun to answer by now. Without
// that, an overload would show only once requests end, which can take a minute.
func (a *adaptive) arrived(t *Ticket, full bool, hold time.Duration, now time.Time) {
	t.trace = &trace{entered: now, judged: make([]bool, len(a.goals))}
	for i := range a.goals {
		g := &a.goals[i]
		g.limiter.arrive(full, hold, now)
		for len(g.unseen) > 0 && (g.unseen[0].state != holding || now.Sub(g.unseen[0].granted)/2 >= g.usualBudget) {
			oldest := g.unseen.pop()
			if oldest.state != holding {
				continue
			}
			if s, ok := g.judgeRunning(oldest, now); ok {
				oldest.trace.judged[i] = true
				g.limiter.add(s, hold, now)
			}
		}
	}
}

// granted notes a request that is getting a slot beside so many others.
func (a *adaptive) granted(t *Ticket, others int, now time.Time) {
	a.count(others, now)
	t.trace.inUse, t.trace.slotSeconds = others+1, a.slotSeconds
	for i := range a.goals {
		g := &a.goals[i]
		if !t.deferred && (g.objective.Measure == slo.TTFT || g.objective.Measure == slo.ResponseTime) {
			if len(g.unseen) == maxUnseen {
				g.unseen.pop() // it is judged when it ends
			}
			g.unseen = append(g.unseen, t)
		}
	}
}

// released judges a request that is giving up one of the slots in use.
func (a *adaptive) released(t *Ticket, inUse int, hold time.Duration, now time.Time) {
	a.count(inUse, now)
	rec := recordOf(t, now)
	failed := rec != nil && (t.trace.workErr != nil || t.ctx.Err() != nil || rec.Outcome != span.OK || rec.Code >= 400)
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
		// A quick failure is no sign of room.
		if t.trace.judged[i] || failed && s.usage() <= 1 {
			continue
		}
		if held := now.Sub(t.granted); !s.untilFirst && held > 0 {
			s.concurrency = max((a.slotSeconds-t.trace.slotSeconds)/held.Seconds(), 1)
		}
		g.limiter.add(s, hold, now)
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
		return &span.Record{Class: t.tier.Name, Total: now.Sub(t.trace.entered)}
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
	s := sample{measured: j.Measured, budget: j.Budget, granted: t.granted, concurrency: float64(t.trace.inUse)}
	s.untilFirst = g.objective.Measure == slo.TTFT || g.objective.Measure == slo.ResponseTime && rec.Streamed
	if g.includesWait() && g.excludesWait {
		s.measured = max(s.measured-t.granted.Sub(t.trace.entered), 0)
	}
	return s, true
}

// judgeRunning judges a request that has held its slot for twice the usual budget, unless its
// verdict depends on something that only its end will tell.
func (g *goal) judgeRunning(t *Ticket, now time.Time) (sample, bool) {
	rec, budget := recordOf(t, now), g.objective.Budget
	if rec == nil || rec.Outcome != span.OK {
		return sample{}, false
	}
	mayHaveNoFirstChunk := !rec.Streamed && (g.objective.Measure == slo.TTFT || budget.PerOutputToken > 0)
	_, begun := rec.TTFT()
	if mayHaveNoFirstChunk || begun && budget.Per1kInput > 0 && rec.InputTokens == 0 {
		return sample{}, false
	}
	return g.judge(t, rec, true)
}

// A ticketQueue is first in, first out.
type ticketQueue []*Ticket

func (q *ticketQueue) pop() *Ticket {
	t := (*q)[0]
	(*q)[0] = nil
	*q = (*q)[1:]
	return t
}
