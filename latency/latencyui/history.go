package latencyui

import (
	"math"
	"time"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
)

// judgedHistory returns the last hour of an objective's binding view. The counts are exact, and reach
// further back than the recent window, as the alerts on an error budget do.
func judgedHistory(e *slo.Evaluator, o slo.Objective, now time.Time) history {
	const width = 10 * time.Second // that of the Evaluator's own steps
	h := history{allowed: 1 - o.Target}
	now = now.Round(0)
	latest := now.Truncate(width)
	for from := latest.Add(width - time.Hour); !from.After(latest); from = from.Add(width) {
		tally, _ := e.TallyAt(o.Name, width, from.Add(width/2))
		s := step{from: from, to: from.Add(width), total: tally.Total(), bad: tally.Bad}
		if s.to.After(now) {
			s.to = now
		}
		h.steps = append(h.steps, s)
	}
	return h
}

// timelineHistory makes a history of a Snapshot's Timeline, given how many of a step's requests were bad.
func timelineHistory(snap *latency.Snapshot, allowed float64, bad func(*latency.Point) uint64) history {
	h := history{allowed: allowed}
	if len(snap.Timeline) == 0 {
		return h
	}
	period := timeAxisOf(snap)
	for i := range snap.Timeline {
		p := &snap.Timeline[i]
		from, to := period.clip(p)
		h.steps = append(h.steps, step{from: from, to: to, total: p.Ended, bad: min(bad(p), p.Ended)})
	}
	return h
}

func notOK(p *latency.Point) uint64 { return p.Ended - min(p.OK, p.Ended) }

// estimatedHistory estimates when an objective's requests were bad end to end. A Timeline has outcomes and
// response times, but no verdicts. It reports false if the estimated number of bad requests is off from the
// objective's own count by over a factor of two, as happens for a measure that the Timeline does not have.
func estimatedHistory(snap *latency.Snapshot, status slo.Status) (history, bool) {
	o, ended := status.Objective, max(snap.Rates.Ended, 1)
	leftOut := float64(status.LeftOut.Canceled+status.LeftOut.Invalid) / float64(ended)
	meanInput := int(min(snap.Rates.InputTokens/ended, math.MaxInt32))
	byResponseTime := o.Measure == slo.ResponseTime || o.Measure == slo.TTFT || o.Measure == slo.Total
	h := timelineHistory(snap, 1-o.Target, func(p *latency.Point) uint64 {
		bad := max(float64(notOK(p))-leftOut*float64(p.Ended), 0)
		if byResponseTime {
			bad += float64(p.OK) * shareSlowerThan(p, o.Budget.For(meanInput, 0))
		}
		return uint64(math.Round(bad))
	})
	estimate, exact := float64(sumOf(h.steps).bad), float64(status.EndToEnd.Bad)
	return h, exact/2 <= estimate && estimate <= exact*2
}

// shareSlowerThan returns the share of a step's ok requests whose response time was over limit.
func shareSlowerThan(p *latency.Point, limit time.Duration) float64 {
	slowest, found := p.ResponseTime(1)
	if !found || slowest <= limit {
		return 0
	}
	within, slower := 0.0, 1.0
	for range 20 {
		q := (within + slower) / 2
		d, _ := p.ResponseTime(q)
		if d > limit {
			slower = q
		} else {
			within = q
		}
	}
	return 1 - within
}
