package diagnose

import (
	"fmt"
	"slices"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// workStages lists the stages in which a model runs, here or on another server.
func workStages() []string { return append(modelStages(), span.Upstream) }

func (s *seriesCheck) starvedModel() {
	cpu := func(from, to float64) stageTime {
		return s.timeIn(s.total, from, to, span.Preprocess, span.Postprocess)
	}
	model := func(from, to float64) stageTime { return s.timeIn(s.total, from, to, workStages()...) }
	around, inside, typical := cpu(0, 1), model(0, 1), cpu(0.25, 0.75)
	if inside.mean == 0 || around.mean <= inside.mean || typical.mean <= model(0.25, 0.75).mean || typical.mean < negligible {
		return
	}
	pre, post := s.timeIn(s.total, 0, 1, span.Preprocess), s.timeIn(s.total, 0, 1, span.Postprocess)
	stage := span.Preprocess
	if post.mean > pre.mean {
		stage = span.Postprocess
	}
	s.report(around.share/(around.share+inside.share), Finding{
		Rule: StarvedModel, Stage: stage,
		Statement: "the work around the model takes longer than the model.",
		Evidence: fmt.Sprintf("Over %d requests, preprocess averages %s and postprocess %s, against %s for the model, which has %s of the time.",
			s.total.requests, text.Duration(pre.mean), text.Duration(post.mean), text.Duration(inside.mean), text.Percent(inside.share)),
		Remedy: "Give that work more CPU, run it outside the model's slot so that the two overlap, or cache it.",
	})
}

// slowStages looks at the stages that have no rule of their own. If every objective that the series misses picks
// only some of its requests, it looks only at the requests that the first such objective picks.
func (s *seriesCheck) slowStages() {
	picksAll := func(status slo.Status) bool { return !s.picksSome(status.Objective) }
	if len(s.missed) == 0 || slices.ContainsFunc(s.missed, picksAll) {
		s.checkRemainingStages()
		return
	}
	narrow, _ := s.narrowedTo(s.missed[0].Objective)
	narrow.checkRemainingStages()
	s.found = narrow.found
}

// checkRemainingStages adds a SlowStage finding for each stage that dominates and that no other rule covers.
func (s *seriesCheck) checkRemainingStages() {
	// With no stage known to be the model, the largest may well be it.
	if s.timeIn(s.total, 0, 1, workStages()...).mean == 0 && len(s.missed) == 0 || len(s.Stages) == 0 {
		return
	}
	names := []string{span.Other}
	for _, stage := range s.Stages {
		name := s.countedAs(stage.Name)
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		f := Finding{
			Rule: SlowStage, Stage: name,
			Statement: fmt.Sprintf("stage %q takes more time than all else.", name),
			Remedy:    "Profile that stage first. Cache its result, or run it beside other work.",
		}
		switch name {
		case span.Preprocess, span.Postprocess:
			if s.hasFound(StarvedModel) {
				continue
			}
		case "unsent": // capacity/load records this stage while a request is due but not yet sent
			f.Statement, f.Remedy = "the load generator sends late.", "Raise its limit on requests in flight, or give it more CPU."
		case span.ConnWait:
			f.Statement, f.Remedy = "calls wait for a free connection.", "Raise the transport's MaxConnsPerHost, or use HTTP/2."
		case span.Other:
			if s.hasFound(Buffering, Stalls, ColdStarts) || s.isStreamed() && !s.timesDecoding() {
				continue
			}
			f.Statement, f.Remedy = "most of the time is in no stage.", "Time the rest of the request with span.Time, to see where it goes."
		default:
			if isStandard(name) {
				continue
			}
		}
		if b, ok := s.dominates(name); ok {
			f.Evidence = "It is " + b.evidence + "." + s.describeParallel(name)
			s.report(b.share, f)
		}
	}
}

// timesDecoding reports whether some stage covers the time in which a stream is generated.
func (s *seriesCheck) timesDecoding() bool {
	return slices.ContainsFunc(s.Stages, func(stage latency.Stage) bool {
		return stage.Name != span.Prefill && slices.Contains(workStages(), stage.Name)
	})
}

func (s *seriesCheck) coldStarts() {
	f := Finding{
		Rule:      ColdStarts,
		Statement: "requests pay for cold starts.",
		Remedy:    "Load and warm the model before the instance reports ready, and keep a warm instance running.",
	}
	m, cold, steady := s.total, s.Cold.Total, s.Steady.Total
	if s.isStreamed() {
		m, cold, steady = s.ttft, s.Cold.TTFT, s.Steady.TTFT
	}
	slow, usual := quantileOf(cold, 0.5), quantileOf(steady, 0.5)
	share := ratio(cold.SumSeconds(), m.sketch.SumSeconds())

	// A few cold requests can hold every slot, and then most of the harm is the queue behind them.
	queue := slices.IndexFunc(s.found, func(f ranked) bool { return f.Rule == QueueHigh })
	blocked := queue >= 0 && slow >= quantileOf(s.Stage(span.Queue), 0.99)/2

	common := ratio(cold.Count(), m.requests) >= 0.01
	slower := steady.Count() >= minCases && slow/2 >= usual && slow-usual >= noticeable
	if slower && (blocked || common) {
		f.Evidence = fmt.Sprintf("%d of %d requests were cold. Their median %s is %s, against %s for the rest.",
			cold.Count(), m.requests, m.name, text.Duration(slow), text.Duration(usual))
		if blocked {
			share += s.found[queue].weight / s.trafficShare
		}
	} else if b, ok := s.dominates(loadStage); ok {
		f.Stage = loadStage
		f.Evidence = "Loading is " + b.evidence + "."
		share = b.share
	} else {
		return
	}
	s.report(share, f)
}
