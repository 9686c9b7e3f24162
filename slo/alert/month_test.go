package alert_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

// The month's incidents. The outage and the stop come at the daily peak.
const (
	outageStart, outageEnd = 5*day + 14*time.Hour, 5*day + 14*time.Hour + 20*time.Minute
	leakStart, leakEnd     = 12 * day, 17*day + 12*time.Hour
	stopStart, stopEnd     = 25*day + 14*time.Hour, 25*day + 14*time.Hour + 30*time.Minute
)

// month replays 30 days with every preset on. Poisson traffic swings from 1 QPS in the afternoon to
// under one request a minute at night. When all is well, 0.2% of requests are late and 0.02% fail.
// In the outage all fail, and in the leak 3% are late.
func month(t *testing.T, seed uint64) *replay {
	cfg := alert.Config{Percentiles: alert.DefaultPercentiles(), Drops: alert.DefaultDrops(), Loads: alert.CapacityLevels(3)}
	r := newReplay(t, cfg, slo.DefaultObjectives()...)
	random := rand.New(rand.NewPCG(seed, 0))
	for at := time.Duration(0); at < 30*day; at += time.Minute {
		daylight := (1 + math.Cos(2*math.Pi*(at.Hours()-14)/24)) / 2
		perMinute, late, failing := 0.5+59.5*daylight*daylight, 0.002, 0.0002
		switch {
		case outageStart <= at && at < outageEnd:
			failing = 1
		case leakStart <= at && at < leakEnd:
			late = 0.03
		case stopStart <= at && at < stopEnd:
			perMinute = 0
		}
		for sum := random.ExpFloat64(); sum < perMinute; sum += random.ExpFloat64() {
			switch luck := random.Float64(); {
			case luck < failing:
				r.send(1, 5*ms, span.Error)
			case luck < failing+late:
				r.send(1, 250*ms, span.OK)
			default:
				r.send(1, 100*ms, span.OK)
			}
		}
		r.wait(time.Minute)
	}
	return r
}

func TestThirtyDays(t *testing.T) {
	slow.Test(t)
	const minute, hour = time.Minute, time.Hour
	type between struct{ from, to time.Duration }
	want := map[string][]between{
		"+availability/fast_burn":   {{outageStart, outageStart + 2*minute}},
		"-availability/fast_burn":   {{outageEnd, outageEnd + 5*minute}},
		"+availability/medium_burn": {{outageStart, outageStart + 3*minute}},
		"-availability/medium_burn": {{outageEnd, outageEnd + 30*minute}},
		"+availability/slow_burn":   {{outageStart, outageStart + 3*minute}},
		"-availability/slow_burn":   {{outageEnd, outageEnd + 6*hour}},
		"+latency/fast_burn":        {{outageStart, outageStart + 12*minute}},
		"-latency/fast_burn":        {{outageEnd, outageEnd + 5*minute}},
		"+latency/medium_burn":      {{outageStart, outageEnd}},
		"-latency/medium_burn":      {{outageEnd, outageEnd + 30*minute}},
		"+latency/slow_burn":        {{outageStart, outageEnd}, {leakStart, leakStart + day}},
		"-latency/slow_burn":        {{outageEnd, outageEnd + 6*hour}, {leakEnd, leakEnd + 6*hour}},
		"+qps_drop":                 {{outageStart, outageStart + minute}, {stopStart, stopStart + minute}},
		"-qps_drop":                 {{outageEnd, outageEnd + minute}, {stopEnd, stopEnd + minute}},
	}
	r := month(t, 1)
	for _, e := range r.events {
		at, expected := e.At.Sub(r.start), want[change(e)]
		t.Logf("day %d %s %v", at/day, e.At.Format("15:04"), e)
		if assert.NotEmpty(t, expected, "unexpected at %v: %v", at, e) {
			assert.True(t, expected[0].from < at && at <= expected[0].to, "at %v, want %v: %v", at, expected[0], e)
			want[change(e)] = expected[1:]
		}
	}
	for name, left := range want {
		assert.Empty(t, left, "never came: %s", name)
	}
	assert.Empty(t, r.Firing())
}
