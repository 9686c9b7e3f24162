package engine

import (
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
)

// tailQuantiles are those at which measured and predicted latencies are compared.
func tailQuantiles() [3]float64 { return [3]float64{0.9, 0.99, 0.999} }

// tailGaps hold the seconds by which each measure was longer than predicted, at each of the
// tailQuantiles. Real tails have causes that are not in the model, such as pauses and lost packets.
// Without these gaps, an objective that is missed today could be predicted to have room to spare.
type tailGaps [measures][3]float64

// at returns the gap of a measure at a quantile.
func (g *tailGaps) at(m measure, q float64) float64 {
	if q <= 0.5 {
		return 0
	}
	for i, compared := range tailQuantiles() {
		if q <= compared {
			return g[m][i]
		}
	}
	return g[m][len(g[m])-1]
}

// measureTails sets the model's tail gaps from a replay of the fitted jobs, and adds a doubt for each
// measure that has one.
func (f *fitter) measureTails(replayed []job) {
	const (
		explained = 1.25 // a tail within this factor of its prediction is left to the ranges
		fewest    = 3    // so many requests must reach a quantile, or one outlier would decide it
	)
	for m := range measures {
		measured, predicted := m.sorted(f.jobs), m.sorted(replayed)
		var gap float64
		for i, q := range tailQuantiles() {
			k := min(int(q*float64(len(measured))), len(measured)-fewest)
			if measured[k] > explained*predicted[k] {
				if gap == 0 {
					f.model.doubt(kindLongTail, "The %s of %v was %s where the model gives %s. The difference is added to the predicted tail.",
						text.Quantile(q), m, text.Duration(nanos.FromSeconds(measured[k])), text.Duration(nanos.FromSeconds(predicted[k])))
				}
				gap = max(gap, measured[k]-predicted[k])
			}
			f.model.precision.TailGaps[m][i] = gap
		}
	}
}
