package catalog

import (
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// An exportedGroup is what one collection shows of a group. None of it ever goes down.
type exportedGroup struct {
	groupID
	counts   counts
	sketches sketches // all nil for the group "other"
}

// counts holds a group's counters: one for each outcome, then the tokens and the time in the model,
// and then for each objective the judged and the bad requests.
type counts []float64

// The positions in counts that follow the outcomes.
const (
	inputTokens = len(latency.Outcomes{}) + iota
	outputTokens
	modelSeconds
	firstTally
)

func countsOf(g *latency.Group, snap *latency.Snapshot) counts {
	c := make(counts, firstTally, firstTally+2*len(snap.Objectives))
	for outcome, n := range g.Outcomes {
		c[outcome] = float64(n)
	}
	c[inputTokens], c[outputTokens], c[modelSeconds] = float64(g.InputTokens), float64(g.OutputTokens), g.ModelSeconds
	for i := range snap.Objectives {
		tally := g.Objectives.Of(snap.Objectives[i].Objective.Name)
		c = append(c, float64(tally.Total()), float64(tally.Bad))
	}
	return c
}

// sketches holds a group's histograms, at the positions below.
type sketches [4]*quantile.Sketch

const (
	totalSketch = iota
	ttftSketch
	tpotSketch
	queueSketch
)

func sketchesOf(g *latency.Group) sketches {
	return sketches{totalSketch: g.Total, ttftSketch: g.TTFT, tpotSketch: g.TPOT, queueSketch: g.Queue}
}

// perGroup makes a Metric whose first labels name a series and one of its groups.
func perGroup(name string, typ Type, help string, read func(*latency.Snapshot, *exportedGroup, Emit), labels ...string) Metric {
	return Metric{
		Name: name, Type: typ, Labels: append([]string{"kind", "op", "model", "group_by", "group"}, labels...), Help: help,
		readGroup: func(snap *latency.Snapshot, g *exportedGroup, out Emit) {
			read(snap, g, func(v Sample, more ...string) {
				out(v, append([]string{g.kind.String(), g.op, g.model, g.key, g.value}, more...)...)
			})
		},
	}
}

func groups() []Metric {
	histogram := func(name, help string, sketch int) Metric {
		return perGroup(name, Histogram, help, func(_ *latency.Snapshot, g *exportedGroup, out Emit) {
			out(Sample{Sketch: g.sketches[sketch]})
		})
	}
	counter := func(name, help string, at int) Metric {
		return perGroup(name, Counter, help, func(_ *latency.Snapshot, g *exportedGroup, out Emit) {
			out(Sample{Value: g.counts[at]})
		})
	}
	tally := func(name, help string, first int) Metric {
		return perGroup(name, Counter, help, func(snap *latency.Snapshot, g *exportedGroup, out Emit) {
			for i := range snap.Objectives {
				out(Sample{Value: g.counts[first+2*i]}, snap.Objectives[i].Objective.Name)
			}
		}, "objective")
	}
	return []Metric{
		histogram("group_request_duration_seconds", "Total time of a group's requests that ended ok.", totalSketch),
		histogram("group_time_to_first_token_seconds", "TTFT of a group's requests.", ttftSketch),
		histogram("group_time_per_output_token_seconds", "TPOT of a group's requests.", tpotSketch),
		histogram("group_queue_duration_seconds", "Queue time of each of a group's requests.", queueSketch),
		perGroup("group_requests_total", Counter, "A group's requests that ended.",
			func(_ *latency.Snapshot, g *exportedGroup, out Emit) {
				for outcome, n := range g.counts[:inputTokens] {
					out(Sample{Value: n}, span.Outcome(outcome).String())
				}
			}, "outcome"),
		counter("group_input_tokens_total", "Input tokens of a group's requests that ended.", inputTokens),
		counter("group_output_tokens_total", "Output tokens of a group's requests that ended.", outputTokens),
		counter("group_model_seconds_total", "Time that a group's requests spent in the model.", modelSeconds),
		tally("group_slo_requests_total", "A group's requests that were judged, in the binding view.", firstTally),
		tally("group_slo_violation_total", "A group's judged requests that were bad, in the binding view.", firstTally+1),
	}
}
