package check

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
)

// Drift looks for a trend over a soak test under steady load. A percentile is Missed if it rises,
// and a gauge if it moves either way, by [Config.MinEffect] over the run and by more than chance.
//
// Chance is judged by a Mann-Kendall test on groups of blocks or of readings, and the size by a
// Theil-Sen line through them, so that a spike is not a trend.
//
// The error is for a Config or a run that is not valid, never for a miss.
func Drift(run *Run, cfg Config) (*Report, error) {
	j, err := newJudge("drift", cfg)
	err = cmp.Or(err, run.validate())
	if err != nil {
		return nil, err
	}
	whole := run.whole()
	j.splitAlpha(whole, len(run.Gauges))
	for i, m := range measures() {
		n := count(m.of(whole))
		if n == 0 {
			if i == 0 && whole.judged() > 0 {
				j.add(Finding{Name: m.name, Detail: "none measured"})
			}
			continue
		}
		for _, q := range j.Quantiles {
			points := run.groups(m, q, run.groupSize(m, q, float64(n)/maxGroups))
			j.percentile(q, j.trend(percentileName(m, q), points, false, formatSeconds))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(run.Gauges)) {
		var points []stats.Point
		for _, r := range run.Gauges[name].History {
			points = append(points, stats.Point{X: r.At.Seconds(), Y: r.Value})
		}
		size := max(1, (len(points)+maxGroups/2)/maxGroups)
		j.add(j.trend(gaugeName(name), stats.Blocks(points, len(points)/size, stats.Mean), true, text.Number))
	}
	j.report.warnLeftOut("run", run, true)
	return j.report.conclude(), nil
}

// trend judges points, whose X is in seconds.
func (j *judge) trend(name string, points []stats.Point, eitherWay bool, format func(float64) string) Finding {
	pOf := func(points []stats.Point) float64 {
		rising, falling := stats.MannKendall(points)
		if eitherWay {
			return min(1, 2*rising, 2*falling)
		}
		return rising
	}
	n := len(points)
	if n < minGroups || pOf(ramp(n)) > j.alpha || points[0].X == points[n-1].X {
		return Finding{Name: name, Verdict: slo.Inconclusive, Detail: fmt.Sprintf("too little history to tell (%s)", text.Count(n, "group"))}
	}
	slope, intercept := stats.TheilSen(points)
	// The points are the middles of groups, so the run reaches half a group past each end.
	half := (points[n-1].X - points[0].X) / float64(2*(n-1))
	start, end := intercept+slope*(points[0].X-half), intercept+slope*(points[n-1].X+half)
	if !finite(end - start) {
		return Finding{Name: name, Verdict: slo.Inconclusive, Detail: "the values are too large to fit a line to"}
	}
	p := pOf(points)
	return Finding{
		Name: name, Value: end, Reference: start,
		Verdict: metIf(p > j.alpha || math.Abs(end-start) < j.MinEffect*math.Abs(start)),
		Detail:  fmt.Sprintf("%s, %s an hour, Mann-Kendall %s", change(start, end, format), format(3600*slope), pValue(p)),
	}
}
