package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
)

// Config says what [Compare] and [Drift] count as a change. The zero value is ready.
type Config struct {
	// Quantiles are judged for the total, TTFT and TPOT, and one with too few requests is
	// Inconclusive. The default is 0.5 and 0.99, of which one with too few is only a warning.
	Quantiles []float64

	// MinEffect is the least change that matters, as a share: 0.05 by default.
	MinEffect float64

	// Confidence is the chance that a report on an unchanged service has no miss: 0.95 by default.
	// It holds for the report as a whole (Bonferroni), so fewer quantiles give sharper tests.
	Confidence float64
}

// The tests take about maxGroups values from a run. More would be too close in time to be
// independent, and fewer than minGroups show little.
const minGroups, maxGroups = 8, 16

// A judge holds what Compare and Drift share: a valid Config with its defaults, and the report so far.
type judge struct {
	Config
	ownQuantiles bool    // the user named the quantiles
	alpha        float64 // the chance of a false miss that each test is allowed
	report       Report
}

func newJudge(check string, cfg Config) (*judge, error) {
	j := &judge{ownQuantiles: len(cfg.Quantiles) > 0, report: Report{Check: check}}
	if !j.ownQuantiles {
		cfg.Quantiles = []float64{0.5, 0.99}
	}
	for _, q := range cfg.Quantiles {
		if !(q > 0 && q < 1) {
			return nil, fmt.Errorf("check: a quantile is %v, want a fraction above 0 and below 1", q)
		}
	}
	j.Quantiles = slices.Compact(slices.Sorted(slices.Values(cfg.Quantiles)))
	j.MinEffect, j.Confidence = cmp.Or(cfg.MinEffect, 0.05), cmp.Or(cfg.Confidence, 0.95)
	if !(j.Confidence >= 0.5 && j.Confidence <= 0.999999) {
		return nil, fmt.Errorf("check: Confidence is %v, want 0.5 to 0.999999", j.Confidence)
	}
	return j, nonNegative("MinEffect", j.MinEffect)
}

// splitAlpha divides the chance of a false miss among the percentiles that whole has, and a number of
// other tests.
func (j *judge) splitAlpha(whole *Block, others int) {
	tests := others
	for _, m := range measures() {
		if count(m.of(whole)) > 0 {
			tests += len(j.Quantiles)
		}
	}
	j.alpha = (1 - j.Confidence) / float64(max(1, tests))
}

// percentile adds a finding, or a warning if a default quantile lacks the requests. The median
// is always a finding, so that a run of a few requests does not pass.
func (j *judge) percentile(q float64, f Finding) {
	if f.Verdict == slo.Inconclusive && !j.ownQuantiles && q > 0.5 {
		j.report.warnf("%s is not judged: %s", f.Name, f.Detail)
		return
	}
	j.add(f)
}

func (j *judge) add(f Finding) { j.report.Findings = append(j.report.Findings, f) }

// groupSize returns how many requests each group of the run should have for quantile q: the number
// wanted, but at least a mean block, and enough for the quantile not to be an extrapolation.
func (r *Run) groupSize(m measure, q, wanted float64) float64 {
	var values, used float64
	for i := range r.Blocks {
		if n := count(m.of(&r.Blocks[i])); n > 0 {
			values += float64(n)
			used++
		}
	}
	return max(wanted, values/used, 1/exact.Complement(q), 5)
}

// groups joins neighboring blocks into groups of about size requests, and returns the time and
// quantile q of each, in seconds. Requests wait behind each other, so one slow spell makes many
// slow requests; but it makes only one slow group. The quantile of a small group is biased, so
// groups that are compared must be alike in size.
func (r *Run) groups(m measure, q, size float64) []stats.Point {
	var points []stats.Point
	var group quantile.Sketch
	var timeSum float64 // of the start times of the group's requests, in seconds
	room := size        // what the group still lacks; it carries over, so that sizes are right on average
	finish := func() {
		points = append(points, stats.Point{X: timeSum / float64(group.Count()), Y: at(&group, q).Seconds()})
		group.Reset()
		room = max(room+size, size/2)
		timeSum = 0
	}
	for i := range r.Blocks {
		s := m.of(&r.Blocks[i])
		n := float64(count(s))
		if n == 0 {
			continue
		}
		if group.Count() > 0 && n/2 > room {
			finish()
		}
		group.Merge(s)
		room -= n
		timeSum += n * (float64(i) + 0.5) * r.BlockLength.Seconds()
	}
	if float64(group.Count()) >= 0.75*size {
		finish()
	}
	return points
}

// ramp returns n rising points: the clearest evidence that a rank test could get from that many.
func ramp(n int) []stats.Point {
	points := make([]stats.Point, n)
	for i := range points {
		points[i].Y = float64(i)
	}
	return points
}

// change writes a rise or a fall, such as "412ms to 498ms (+21%)".
func change(from, to float64, format func(float64) string) string {
	s := format(from) + " to " + format(to)
	rise := to/from - 1
	if from > 0 && finite(rise) {
		s += fmt.Sprintf(" (%+.0f%%)", math.Round(100*rise)+0) // adding 0 turns -0 into 0
	}
	return s
}

func pValue(p float64) string {
	if p < 0.001 {
		return "p<0.001"
	}
	return "p=" + text.Number(math.Round(1000*p)/1000)
}
