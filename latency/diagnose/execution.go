package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// slowExecution explains the first objective that is missed even without the queue. Only an
// objective can say that a model is slow: it is meant to take most of the time.
func (s *seriesCheck) slowExecution() {
	if s.hasFound(Buffering) { // buffering makes decoding look like part of the TTFT
		return
	}
	for _, status := range s.snap.Objectives {
		o := status.Objective
		late := lateRequests(status, span.QueueTime)
		m := s.measureOf(o)
		switch {
		case !s.misses(status, span.QueueTime):
		case o.Measure == slo.StageTime && !slices.Contains(workStages(), o.Stage):
			// The objective is about a stage in which no model runs.
		case m.name == s.total.name && s.hasFound(Stalls, SlowClient):
			// An earlier finding explains the long totals.
		case s.hasFound(ColdStarts) && !o.ExcludeColdStarts && !isMissedWith(status, late-min(s.Cold.Total.Count(), late)):
			// The objective would be met but for the cold starts.
		case s.picksSome(o):
			narrow, m := s.narrowedTo(o)
			if narrow.blameModelOrUpstream(status, m) {
				s.found = narrow.found
				return
			}
		case s.blameModelOrUpstream(status, m):
			return
		}
	}
}

// blameModelOrUpstream reports whether the model and the upstream together take most of the slow requests' time
// outside the queue. If so, it adds a finding on the larger of the two.
func (s *seriesCheck) blameModelOrUpstream(status slo.Status, m measure) bool {
	o := status.Objective
	tail := tailQuantiles(max(m.requests, minRequests))[0]
	working := 1 - s.timeIn(m, tail, 1, span.Queue).share
	model, upstream := s.timeIn(m, tail, 1, modelStages()...), s.timeIn(m, tail, 1, span.Upstream)
	late := fmt.Sprintf("Even without queue time, %d of %d requests are over the budget of SLO %q.",
		lateRequests(status, span.QueueTime), status.QueueExcluded.Total(), o.Name)
	evidence := func(who string, p stageTime) string {
		return fmt.Sprintf("%s From the %s on, %s averages %s, %s of the %s that is not queue time.",
			late, text.Quantile(tail), who, text.Duration(p.mean), text.Percent(min(ratio(p.share, working), 1)), m.name)
	}
	switch {
	case model.share+upstream.share <= working/2:
		return false
	case model.share >= upstream.share:
		f := Finding{
			Rule: SlowExecution, Objective: o.Name, Stage: s.largestStage(m, tail, modelStages()),
			Statement: "the model itself is too slow, so more instances alone will not meet the SLO.",
			Evidence:  evidence("the model", model),
			Remedy:    "Use a smaller or quantized model, smaller batches or faster hardware; or set a budget that fits this model.",
		}
		prompts, ok := s.longPrompts(o)
		if ok && m.name == s.responseTime().name {
			f.Rule, f.Stage = LongPrompts, span.Prefill
			f.Statement = "prefill makes long prompts late."
			f.Evidence = late + " " + prompts
			f.Remedy = "Shorten prompts, cache shared prefixes, or send long prompts to a pool of their own; or allow more time per input token."
		}
		s.report(s.timeIn(m, 0, 1, modelStages()...).share, f)
	case !s.hasFound(SlowNetwork):
		s.report(s.timeIn(m, 0, 1, span.Upstream).share, Finding{
			Rule: SlowUpstream, Objective: o.Name, Stage: span.Upstream,
			Statement: "the SLO is missed in time that the upstream does not explain.",
			Evidence:  evidence("the unexplained time", upstream),
			Remedy:    "Look at that server: it may have a queue that it does not report. Have it send Server-Timing, or set a budget that fits it.",
		})
	}
	return true
}

// largestStage returns the one of the stages in which the requests from a quantile on spent the most time.
func (s *seriesCheck) largestStage(m measure, from float64, stages []string) (name string) {
	var most time.Duration
	for _, stage := range stages {
		p := s.timeIn(m, from, 1, stage)
		if p.mean > most {
			name, most = stage, p.mean
		}
	}
	return name
}

// longPrompts reports whether the late requests of the sample are a minority with longer prompts,
// in which prefill takes most of the time.
func (s *seriesCheck) longPrompts(o slo.Objective) (evidence string, ok bool) {
	o.ExcludeQueue = true
	var late, timely []stats.Point // X is the prefill time, and Y the input tokens
	var prefilling, measured float64
	for _, rec := range s.sample {
		prefill, timed := rec.StageTime(span.Prefill)
		if !timed {
			prefill, timed = rec.Excluding(span.QueueTime).TTFT()
		}
		if !timed || rec.InputTokens == 0 || rec.Outcome != span.OK {
			continue
		}
		p := stats.Point{X: float64(prefill), Y: float64(rec.InputTokens)}
		j := o.Judge(rec)
		switch j.Verdict {
		case slo.Met:
			timely = append(timely, p)
		case slo.Missed:
			late = append(late, p)
			prefilling += p.X
			measured += float64(j.Measured)
		}
	}
	if len(late) < minCases || 3*len(late) > len(timely) || prefilling <= measured/2 {
		return "", false
	}
	long, short := medians(late), medians(timely)
	chance, _ := stats.MannWhitney(timely, late)
	if chance > 0.001 || long.Y < 1.5*short.Y {
		return "", false
	}
	return fmt.Sprintf("The median late one has %.0f input tokens and %s of prefill; the median of the rest has %.0f and %s.",
		long.Y, text.Duration(nanos.Round(long.X)), short.Y, text.Duration(nanos.Round(short.X))), true
}

func medians(points []stats.Point) stats.Point {
	xs, ys := make([]float64, len(points)), make([]float64, len(points))
	for i, p := range points {
		xs[i], ys[i] = p.X, p.Y
	}
	return stats.Point{X: stats.Median(xs), Y: stats.Median(ys)}
}
