package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/stagename"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// loadStage is the loading of a model, as Ollama reports it.
const loadStage = "load"

func modelStages() []string { return []string{span.Inference, span.Prefill, span.Decode} }
func dialStages() []string  { return []string{stagename.DNS, stagename.Connect, stagename.TLS} }

// isKnown reports whether the rules know what a stage is for.
func isKnown(stage string) bool {
	switch stage {
	case span.Network, span.Preprocess, span.Queue, span.Inference, span.Prefill, span.Decode, span.Postprocess,
		stagename.Upstream, stagename.Hold, stagename.Client, stagename.ConnWait, stagename.DNS, stagename.Connect, stagename.TLS, loadStage:
		return true
	}
	return false
}

// homesOf returns, for each stage of the user's own that mostly runs inside a known one, the nearest
// such stage. Its time counts as that stage's: "forward" inside "inference" is the model's work.
func homesOf(records []*span.Record) map[string]string {
	type place struct{ stage, home string }
	times, homes := map[place]float64{}, map[string]string{}
	var nearest []string
	for _, rec := range records {
		nearest = append(nearest[:0], "") // by stage, after that of the request
		for _, in := range rec.Stages() {
			home := in.Name
			if !isKnown(in.Name) {
				home = nearest[in.Parent+1]
				times[place{in.Name, home}] += float64(in.Attributed)
				if times[place{in.Name, home}] > times[place{in.Name, homes[in.Name]}] {
					homes[in.Name] = home
				}
			}
			nearest = append(nearest, home)
		}
	}
	return homes
}

// A part is the time that some requests spent in some stages.
type part struct {
	share float64
	mean  time.Duration
}

// part returns the time in some stages of the requests between two quantiles of a measure.
func (s *subject) part(m measure, from, to float64, stages ...string) (p part) {
	shares, _ := m.shares(from, to)
	for _, share := range shares {
		if slices.Contains(stages, cmp.Or(s.homes[share.Stage], share.Stage)) {
			p.share += share.Fraction
			p.mean = max(p.mean+share.Mean, p.mean) // which does not wrap
		}
	}
	return p
}

// tailOf returns where the tail of n requests begins: at the p99, or sooner if that leaves too few.
func tailOf(n uint64) float64 {
	for _, q := range []float64{0.99, 0.95} {
		if float64(n)*(1-q) >= minCases {
			return q
		}
	}
	return 0.9
}

// A blame says that some stages take too much of the time.
type blame struct {
	share    float64 // of the measure, over all requests
	evidence string
}

// blame reports whether some stages take over half of the total or of the TTFT, in all requests or
// in the tail. The same must hold for the middle of that range, so that a few outliers decide nothing.
func (s *subject) blame(stages ...string) (blame, bool) {
	for _, tail := range []bool{false, true} {
		for _, m := range []measure{s.response(), s.total, s.ttft} {
			from, middle := 0.0, [2]float64{0.25, 0.75}
			if tail {
				from = tailOf(m.requests)
				middle = [2]float64{from, (from + 1) / 2}
			}
			if float64(m.requests)*(1-from) < minCases-0.5 || m.requests < minRequests {
				continue
			}
			// Something must be the largest part of a short TTFT or a mild tail, so there it takes more.
			floor := negligible
			if (tail || m.name != s.total.name) && !s.lateBy(m) {
				floor = noticeable
			}
			whole, core := s.part(m, from, 1, stages...), s.part(m, middle[0], middle[1], stages...)
			if whole.share <= 0.5 || core.share <= 0.5 || core.mean < floor {
				continue
			}
			all := s.part(m, 0, 1, stages...)
			evidence := fmt.Sprintf("%s of the %s of %d requests, %s each", text.Percent(all.share), m.name, m.requests, text.Duration(all.mean))
			if tail {
				evidence = fmt.Sprintf("%s of the %s from the %s on, %s each, and %s over all %d requests",
					text.Percent(whole.share), m.name, text.Quantile(from), text.Duration(whole.mean), text.Percent(all.share), m.requests)
			}
			return blame{all.share, evidence}, true
		}
	}
	return blame{}, false
}

// lateBy reports whether the series misses an objective on that measure.
func (s *subject) lateBy(m measure) bool {
	return slices.ContainsFunc(s.missed, func(status slo.Status) bool { return s.measureOf(status.Objective).name == m.name })
}
