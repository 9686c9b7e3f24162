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

// adaptive is the part of a Gate that measures requests for its limiter. The objectives never
// change, and the rest is guarded by the Gate's lock.
type adaptive struct {
	objectives []slo.Objective
	limiter    limiter

	// slotSeconds is the integral of the slots in use over time, up to countedAt. Its growth
	// during a request gives the mean concurrency that the request ran at.
	slotSeconds float64
	countedAt   time.Time

	// waitBudget is the usual budget, of those that a wait at the gate counts against. It is 0 if there are none.
	waitBudget time.Duration
}

// latencyObjectives returns the objectives that a limit can help to meet.
func latencyObjectives(all []slo.Objective) []slo.Objective {
	return slices.DeleteFunc(slices.Clone(all), func(o slo.Objective) bool { return o.Measure == slo.Availability })
}

func newAdaptive(cfg Config) *adaptive {
	return &adaptive{objectives: latencyObjectives(cfg.Objectives), limiter: newLimiter(cfg.Slots)}
}

// A reading is how a request did against the objective that it came closest to missing.
type reading struct {
	measured, budget time.Duration
	untilFirst       bool          // the measure ends at the first chunk
	waitBudget       time.Duration // the least budget that its wait at the gate counts against, or 0
}

func (r reading) usage() float64 { return float64(r.measured) / float64(r.budget) }

// read judges a request whose work has just ended with err, and reports false if that says nothing about the limit.
func (a *adaptive) read(request *span.Request, waited, held time.Duration, err error) (worst reading, ok bool) {
	rec := &span.Record{Total: waited + held}
	if request != nil {
		rec = request.Peek()
	}
	if rec == nil || rec.Cold {
		return reading{}, false
	}
	failed := err != nil || rec.Outcome != span.OK || rec.Code >= 400
	if failed {
		rec.Outcome = span.Canceled // which is judged by as much of each measure as had passed
	}
	for _, o := range a.objectives {
		// A queue inside the server is what too high a limit causes, so it always counts.
		excludesWait := o.ExcludeQueue
		o.ExcludeQueue = false
		j := o.Judge(rec)
		if j.Verdict == slo.NoData || j.Budget <= 0 {
			continue
		}
		r := reading{measured: j.Measured, budget: j.Budget, waitBudget: worst.waitBudget}
		r.untilFirst = o.Measure == slo.TTFT || o.Measure == slo.ResponseTime && rec.Streamed
		if r.untilFirst || o.Measure == slo.Total || o.Measure == slo.ResponseTime {
			if excludesWait {
				r.measured = max(r.measured-waited, 0)
			} else if r.waitBudget == 0 || r.budget < r.waitBudget {
				r.waitBudget = r.budget
			}
		}
		worst.waitBudget = r.waitBudget
		// A quick failure is no sign of room.
		if (!failed || r.usage() > 1) && (!ok || r.usage() > worst.usage()) {
			worst, ok = r, true
		}
	}
	return worst, ok
}

// count brings slotSeconds up to now. Call it before each change of the slots in use.
func (a *adaptive) count(inUse int, now time.Time) {
	if inUse > 0 {
		a.slotSeconds += float64(inUse) * now.Sub(a.countedAt).Seconds()
	}
	a.countedAt = now
}

// learn shows the limiter a request that is about to give up its slot, and takes the slots that it
// then wants. It needs g.mu.
func (g *Gate) learn(t *Ticket, now time.Time) {
	a, held := g.adaptive, now.Sub(t.granted)
	a.count(g.inUse, now)
	a.limiter.released++
	if t.deferred { // its request ended long ago, and nobody waits for it
		return
	}
	err := t.workErr
	if err == nil {
		err = t.ctx.Err()
	}
	r, ok := a.read(span.FromContext(t.ctx), t.granted.Sub(t.entered), held, err)
	if !ok {
		return
	}
	if a.waitBudget == 0 {
		a.waitBudget = r.waitBudget
	} else if r.waitBudget > 0 {
		a.waitBudget += (r.waitBudget - a.waitBudget) / holdSamples
	}
	s := sample{reading: r, granted: t.granted, concurrency: float64(t.inUseAtGrant)}
	if !r.untilFirst && held > 0 {
		s.concurrency = max((a.slotSeconds-t.slotSecondsAtGrant)/held.Seconds(), 1)
	}
	a.limiter.add(s, g.meanHold, now)
	g.slots = a.limiter.slots()
}

// maxWait returns how long a request may wait in a lane. It needs g.mu.
func (g *Gate) maxWait(l *lane) time.Duration {
	wait := l.MaxWait
	if l == g.deferredLane {
		return wait
	}
	if g.scaleWaits {
		wait = time.Duration(min(float64(wait)*max(g.meanHold.Seconds(), 1), math.MaxInt64/2))
	}
	// In an overload nearly every request waits as long as it may, so the wait must leave most of the budget.
	if g.adaptive != nil && g.adaptive.waitBudget > 0 {
		wait = min(wait, g.adaptive.waitBudget/4)
	}
	return wait
}
