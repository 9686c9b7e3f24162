package alert_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

func TestDrop(t *testing.T) {
	type phase struct {
		length time.Duration
		qps    float64
	}
	const minute, hour = time.Minute, time.Hour
	for name, c := range map[string]struct {
		baseline float64
		phases   []phase
		want     []string
	}{
		"traffic stops for good": {0, []phase{{hour, 10}, {5 * hour, 0}}, []string{"+qps_drop@1h1m0s"}},
		"and comes back":         {0, []phase{{hour, 10}, {hour, 0}, {hour, 10}}, []string{"+qps_drop@1h1m0s", "-qps_drop@2h0m30s"}},
		"and stops again": {0, []phase{{hour, 10}, {hour, 0}, {minute, 10}, {hour, 0}},
			[]string{"+qps_drop@1h1m0s", "-qps_drop@2h0m30s", "+qps_drop@2h2m0s"}},
		"soon after the start":         {0, []phase{{minute, 10}, {hour, 0}}, []string{"+qps_drop@2m0s"}},
		"a stop under a minute":        {0, []phase{{hour, 10}, {50 * time.Second, 0}, {hour, 10}}, nil},
		"down to half":                 {0, []phase{{hour, 10}, {hour, 5}}, nil},
		"the end of a spike":           {0, []phase{{hour, 10}, {5 * minute, 100}, {hour, 10}}, nil},
		"a spike soon after the start": {0, []phase{{minute, 10}, {90 * time.Second, 100}, {hour, 10}}, nil},
		"the end of a long surge":      {0, []phase{{hour, 10}, {20 * minute, 100}, {hour, 10}}, nil},
		"a surge that ends in a drop":  {0, []phase{{hour, 10}, {20 * minute, 100}, {30 * minute, 2}}, []string{"+qps_drop@1h21m0s"}},
		"a drop after an idle start":   {0, []phase{{10 * minute, 0}, {20 * minute, 10}, {30 * minute, 2}}, []string{"+qps_drop@31m0s"}},
		"a drop after a slow start":    {0, []phase{{minute, 2}, {20 * minute, 10}, {30 * minute, 2}}, []string{"+qps_drop@22m0s"}},
		"a lasting shift":              {0, []phase{{hour, 10}, {3 * hour, 4}}, []string{"+qps_drop@1h1m0s", "-qps_drop@2h1m0s"}},
		"a lull in light traffic":      {0, []phase{{3 * hour, 0.1}, {2 * minute, 0}, {hour, 0.1}}, nil},
		"light traffic stops":          {0, []phase{{3 * hour, 0.1}, {hour, 0}}, []string{"+qps_drop@3h4m0s"}},
		"one a minute stops":           {0, []phase{{3 * hour, 1.0 / 59}, {hour, 0}}, []string{"+qps_drop@3h32m0s"}},
		"a set baseline never met":     {10, []phase{{hour, 0}, {3 * hour, 4}}, []string{"+qps_drop@1m0s"}},
	} {
		t.Run(name, func(t *testing.T) {
			drops := alert.DefaultDrops()
			drops[0].BaselineQPS = c.baseline
			r := newReplay(t, alert.Config{Drops: drops})
			for _, p := range c.phases {
				r.steady(p.length, p.qps)
			}
			assert.Equal(t, c.want, r.changes())
		})
	}
}

func TestDropCountsOnlyServedRequestsThatEndOK(t *testing.T) {
	r := newReplay(t, alert.Config{Drops: alert.DefaultDrops()})
	r.steady(10*time.Minute, 10)
	r.run(time.Minute, func() {
		r.send(100, ms, span.Error)
		for range 100 {
			r.Observe(&span.Record{Kind: span.Called, Nested: true})
		}
	})
	assert.Equal(t, "0 1m 10", figures(r.events[0].Detail))
	assert.Equal(t, alert.Page, r.events[0].Severity)
	assert.Equal(t, []string{"+qps_drop@11m0s"}, r.changes())
}

func TestCapacityLevels(t *testing.T) {
	r := newReplay(t, alert.Config{Loads: alert.CapacityLevels(7)})
	for _, step := range []struct {
		qps  float64
		want []string
	}{
		{4.1, nil},
		{4.2, []string{"info"}},
		{5.6, []string{"ticket", "info"}},
		{7, []string{"page", "ticket", "info"}},
		{6.5, []string{"page", "ticket", "info"}},
		{6.2, []string{"ticket", "info"}},
		{0, nil},
	} {
		r.steady(5*time.Minute, step.qps)
		var got []string
		for _, e := range r.Firing() {
			got = append(got, e.Severity.String())
		}
		assert.Equal(t, step.want, got, "at %v QPS", step.qps)
	}
	assert.Len(t, r.changes(), 6)
}

func TestLoadCountsRequestsThatNeverEnd(t *testing.T) {
	r := newReplay(t, alert.Config{Loads: []alert.Load{{Name: "full", QPS: 0.1}}})
	r.run(time.Minute, func() { r.tracer.StartAt(context.Background(), "chat", r.now) })
	assert.Equal(t, []string{"+full@1m0s"}, r.changes())
}
