package alert_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/inferlat/inferlat/internal/seeded"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

func fastOnly() alert.Config {
	return alert.Config{Burns: func(o slo.Objective) []alert.Burn { return alert.DefaultBurns(o)[:1] }}
}

func TestDefaultBurns(t *testing.T) {
	assert.Equal(t, []alert.Burn{
		{Name: "fast_burn", Severity: alert.Page, Long: time.Hour, Short: 5 * time.Minute, Factor: 14.4, MinBad: 2, Confidence: 0.95},
		{Name: "medium_burn", Severity: alert.Page, Long: 6 * time.Hour, Short: 30 * time.Minute, Factor: 6, MinBad: 2, Confidence: 0.95},
		{Name: "slow_burn", Severity: alert.Ticket, Long: 3 * day, Short: 6 * time.Hour, Factor: 1, MinBad: 2, Confidence: 0.95},
	}, alert.DefaultBurns(availability(0.999)))
}

func TestDefaultBurnsSuitAnyObjective(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		o := availability(rapid.Float64Range(0.001, 0.999999999).Draw(t, "target"))
		o.Period = time.Duration(rapid.Int64Range(int64(2*time.Hour), int64(366*day)).Draw(t, "period"))
		for _, b := range alert.DefaultBurns(o) {
			require.NoError(t, b.Validate(o))
			require.GreaterOrEqual(t, b.Factor, 1.0)
		}
	})
}

func TestOneBadInTenShowsButDoesNotPage(t *testing.T) {
	r := newReplay(t, alert.Config{}, availability(0.999))
	r.send(9, ms, span.OK)
	r.send(1, ms, span.Error)
	r.wait(time.Second)
	burn, _ := r.evaluator.RecentAt(r.now).Objectives[0].ErrorBudget.BurnRate()
	assert.InDelta(t, 100, burn, 1e-9)
	assert.Empty(t, r.changes())

	r.send(1, ms, span.Error)
	r.wait(0)
	assert.Equal(t, []string{"+up/fast_burn@1s", "+up/medium_burn@1s", "+up/slow_burn@1s"}, r.changes())
}

func TestNoRequestsFireNothing(t *testing.T) {
	r := newReplay(t, alert.Config{Percentiles: alert.DefaultPercentiles(), Drops: alert.DefaultDrops(), Loads: alert.CapacityLevels(1)}, slo.DefaultObjectives()...)
	r.steady(3*time.Hour, 0)
	assert.Empty(t, r.changes())
}

func TestBurnIsARatioOfSums(t *testing.T) {
	plain := alert.Burn{Name: "plain", Long: time.Hour, Short: time.Hour, Factor: 1, MinBad: 1, Confidence: -1}
	r := newReplay(t, alert.Config{Burns: func(slo.Objective) []alert.Burn { return []alert.Burn{plain} }}, availability(0.999))
	r.send(999, ms, span.OK)
	r.wait(time.Minute)
	r.send(1, ms, span.Error)
	r.wait(time.Minute)
	assert.Empty(t, r.changes(), "1 in 1000 is at the limit")
	r.send(1, ms, span.Error)
	r.wait(time.Minute)
	assert.Equal(t, []string{"+up/plain@3m0s"}, r.changes())
}

func TestBurnThatCanNeverFire(t *testing.T) {
	loose := availability(0.9)
	t.Run("is refused", func(t *testing.T) {
		evaluator, err := slo.NewEvaluator(slo.Config{Objectives: []slo.Objective{loose}})
		require.NoError(t, err)
		_, err = alert.New(alert.Config{Evaluator: evaluator, Burns: func(slo.Objective) []alert.Burn {
			return alert.DefaultBurns(availability(0.999))
		}})
		require.ErrorContains(t, err, "up/fast_burn")
		assert.ErrorContains(t, err, "never fire")
		assert.Equal(t, "14.4x 90% 144%", figures(err.Error()))
	})
	t.Run("is rescaled by default", func(t *testing.T) {
		r := newReplay(t, fastOnly(), loose)
		r.send(100, ms, span.Error)
		r.wait(time.Second)
		require.Len(t, r.events, 1)
		assert.Equal(t, "10x 1h 100 100 10x 5m 100 100 9.1x 14.4x 90% 144%", figures(r.events[0].Detail))
		assert.Contains(t, r.events[0].Detail, "lowered")
	})
}

func TestOutagePagesWithinAMinuteAndResolvesWithinFive(t *testing.T) {
	r := newReplay(t, fastOnly(), availability(0.999))
	r.steady(time.Hour, 10)
	r.run(10*time.Minute, func() { r.send(100, ms, span.Error) })
	r.steady(2*time.Hour, 10)
	assert.Equal(t, []string{"+up/fast_burn@1h1m0s", "-up/fast_burn@1h14m50s"}, r.changes())
}

func TestLullIsNoRecovery(t *testing.T) {
	r := newReplay(t, fastOnly(), availability(0.999))
	for range 6 {
		r.send(1, ms, span.Error)
		r.steady(10*time.Minute, 0)
	}
	assert.Equal(t, []string{"+up/fast_burn@10m10s"}, r.changes())
	assert.Regexp(t, "unknown.* 5m", r.Firing()[0].Detail)
	r.steady(time.Hour, 0)
	assert.Equal(t, []string{"-up/fast_burn@1h50m0s"}, r.changes(), "once the long window is empty too")
}

func TestOneBadRequestAfterAnOutageDoesNotPageAgain(t *testing.T) {
	r := newReplay(t, fastOnly(), availability(0.999))
	r.send(1000, ms, span.Error)
	r.steady(10*time.Minute, 0.1)
	require.Len(t, r.changes(), 2)

	r.send(1, ms, span.Error)
	r.steady(time.Minute, 0.1)
	assert.Empty(t, r.changes())
	r.send(5, ms, span.Error)
	r.wait(time.Second)
	assert.Equal(t, []string{"+up/fast_burn@11m1s"}, r.changes(), "a relapse does")
}
