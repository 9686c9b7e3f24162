package alert

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/slo"
)

func TestBurnWindowsMatchReference(t *testing.T) {
	type window struct {
		PeriodDays   time.Duration `json:"period_days"`
		Share        float64       `json:"budget_fraction"`
		LongHours    time.Duration `json:"long_h"`
		ShortMinutes time.Duration `json:"short_min"`
		Factor       float64       `json:"factor"`
		MinObjective float64       `json:"min_objective"`
		Detect       float64       `json:"detect_s"`
	}
	for _, c := range dataset.Math[window](t, "burn_windows") {
		o := slo.Objective{Name: "up", Measure: slo.Availability, Target: 0.999, Period: c.PeriodDays * day}
		b := Burn{Name: "b", Long: c.LongHours * time.Hour, Short: c.ShortMinutes * time.Minute}
		b.Factor = factor(c.Share, b.Long, o.Period)
		assert.InEpsilon(t, c.Factor, b.Factor, 1e-15, "%+v", c)

		for _, d := range DefaultBurns(o) {
			if d.Long == b.Long {
				assert.Equal(t, b.Short, d.Short)
				assert.InEpsilon(t, max(c.Factor, 1), d.Factor, 1e-15, "a default never fires within the objective: %+v", c)
			}
		}

		// With a request every millisecond, the outage trips it one request after the detection time.
		n, bad := uint64(b.Long.Milliseconds()), uint64(c.Detect*1000+0.5)
		assert.False(t, b.over(slo.Tally{Good: n - bad, Bad: bad}, o.Target), "%+v", c)
		assert.True(t, b.over(slo.Tally{Good: n - bad - 1, Bad: bad + 1}, o.Target), "%+v", c)

		o.Target = c.MinObjective + 1e-9
		assert.NoError(t, b.Validate(o), "%+v", c)
		o.Target = c.MinObjective - 1e-9
		if c.MinObjective > 0 {
			assert.ErrorContains(t, b.Validate(o), "can never fire", "%+v", c)
		}
	}
}

func TestMultiwindowMatchesReference(t *testing.T) {
	type decision struct {
		Long, Short    [2]uint64
		Plain, Guarded bool
	}
	tally := func(pair [2]uint64) slo.Tally { return slo.Tally{Good: pair[1] - pair[0], Bad: pair[0]} }
	for _, c := range dataset.Math[decision](t, "burn_multiwindow") {
		fires := func(b Burn) bool {
			b.Factor = 14.4
			r := burnRule{Burn: b, objective: slo.Objective{Target: 0.999}}
			return r.decide(tally(c.Long), tally(c.Short), false)
		}
		assert.Equal(t, c.Plain, fires(Burn{MinBad: 1, Confidence: -1}), "plain: %+v", c)
		assert.Equal(t, c.Guarded, fires(Burn{MinBad: 1}), "guarded: %+v", c)
		assert.Equal(t, c.Guarded && c.Long[0] >= 2, fires(Burn{}), "default: %+v", c)
	}
}

func TestHistoryIsBoundedHoweverOftenItIsRead(t *testing.T) {
	var w Watcher
	h := history{counter: w.ok.Load, window: time.Second, windows: 4}
	now := time.Now()
	for range 100_000 {
		w.ok.Add(3)
		now = now.Add(time.Millisecond)
		h.read(now)
	}
	assert.LessOrEqual(t, len(h.readings), 4*2*stepsInWindow+2)
	assert.InDelta(t, 9000, h.count(4*time.Second, time.Second), 1e-6)
}
