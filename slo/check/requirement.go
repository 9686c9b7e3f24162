package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
)

// Limits holds the longest time allowed at each quantile, from 0.01 to 1.
type Limits map[float64]time.Duration

// A Requirement is what a service must show in a test to be accepted. A figure at its limit is
// within it. A zero field asks for nothing, except that errors are always judged.
type Requirement struct {
	Total, TTFT, TPOT Limits

	// Concurrency is the load at which the limits must hold. The run's mean must be at least
	// 90% of it, which leaves room for the ramp-up and the drain. See also [Run.Stuck].
	Concurrency int

	// QPS is the rate of ok requests to sustain, and For the least length of the run. Each has
	// 1% of slack. No tenth of the run may fall well short of the rate.
	QPS float64
	For time.Duration

	MaxErrorRate float64            // the share of requests that may fail; 0 allows none
	Gauges       map[string]float64 // the highest reading allowed of each
	ColdStart    time.Duration      // the longest that a cold start may take

	Runs int // how many runs in a row must pass; 0 means all that are given
}

// limits returns the limits of each measure, in the order in which measures lists them.
func (r *Requirement) limits() [3]Limits { return [...]Limits{r.Total, r.TTFT, r.TPOT} }

func (l Limits) quantiles() []float64 { return slices.Sorted(maps.Keys(l)) }

func (r *Requirement) validate() error {
	for i, limits := range r.limits() {
		m := measures()[i]
		for _, q := range limits.quantiles() {
			if !(q >= 0.01 && q <= 1) {
				return fmt.Errorf("check: a quantile of %s is %v, want 0.01 to 1", m.name, q)
			}
			if limits[q] <= 0 {
				return fmt.Errorf("check: the limit of %s is %v, want more than 0", percentileName(m, q), limits[q])
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Gauges)) {
		if !finite(r.Gauges[name]) {
			return fmt.Errorf("check: the limit of gauge %q is %v, want a finite value", name, r.Gauges[name])
		}
	}
	if !(r.MaxErrorRate >= 0 && r.MaxErrorRate < 1) {
		return fmt.Errorf("check: the max error rate is %v, want a fraction of at least 0 and below 1", r.MaxErrorRate)
	}
	return cmp.Or(nonNegative("concurrency", r.Concurrency), nonNegative("QPS", r.QPS), nonNegative(`"for"`, r.For),
		nonNegative("the cold start limit", r.ColdStart), nonNegative("runs", r.Runs))
}

// Warnings returns the ways in which the requirement contradicts itself, so that they can be seen
// before a long test. By Little's law, concurrency and QPS fix the mean latency, which may not fit
// the limits on the total. [Accept] includes these warnings.
func (r Requirement) Warnings() []string {
	if r.validate() != nil {
		return nil
	}
	var warnings []string
	for i, limits := range r.limits() {
		qs := limits.quantiles()
		for j := 1; j < len(qs); j++ {
			if limits[qs[j]] < limits[qs[j-1]] {
				warnings = append(warnings, fmt.Sprintf("the limit of %s is above that of %s, so it has no effect",
					percentileName(measures()[i], qs[j-1]), text.Quantile(qs[j])))
			}
		}
	}
	if r.Concurrency == 0 || r.QPS == 0 || len(r.Total) == 0 {
		return warnings
	}
	workers, qs := float64(r.Concurrency), r.Total.quantiles()
	mean := workers / r.QPS
	law := fmt.Sprintf("by Little's law, %s QPS at concurrency %d is a mean latency of %s, but",
		text.Number(r.QPS), r.Concurrency, formatSeconds(mean))
	switch lo, hi := r.Total.meanRange(); {
	case mean > hi && qs[len(qs)-1] >= 0.9: // below that, the limits say little about the mean
		warnings = append(warnings, fmt.Sprintf(
			"%s the limits allow about %s: a run that meets them at that concurrency does %s QPS or more",
			law, formatSeconds(hi), text.Number(workers/hi)))
	case mean < lo:
		warnings = append(warnings, fmt.Sprintf(
			"%s a service at the limits averages %s or more: at that concurrency it does at most %s QPS",
			law, formatSeconds(lo), text.Number(workers/lo)))
	}
	return warnings
}

// meanRange returns the least and the greatest mean, in seconds, of latencies that are just at
// the limits. Those past the last quantile count as at its limit.
func (l Limits) meanRange() (lo, hi float64) {
	var below, previous float64
	for _, q := range l.quantiles() {
		limit := l[q].Seconds()
		lo, hi = lo+(q-below)*previous, hi+(q-below)*limit
		below, previous = q, limit
	}
	return lo + (1-below)*previous, hi + (1-below)*previous
}

// formatSeconds writes a number of seconds as a duration, such as "214ms".
func formatSeconds(s float64) string { return text.Duration(nanos.FromSeconds(s)) }
