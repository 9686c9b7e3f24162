package fleet_test

import (
	"fmt"
	"testing"

	"github.com/inferlat/inferlat/latency/latencyprom"
)

// during returns a counter's samples for an hour: it grows by usual each minute, but by high from
// minute 30 to minute 40.
func during(usual, high int) string {
	return fmt.Sprintf("0+%dx30 %d+%dx9 %d+%dx19", usual, 30*usual+high, high, 31*usual+10*high, usual)
}

func TestHealthRulesNameEachFaultAndResolve(t *testing.T) {
	const served = `kind="served", op="chat"`
	healthy := map[string]string{
		`requests_started_total{`:                                      during(600, 600),
		`requests_inflight{`:                                           "50+0x60",
		`requests_overdue{stage="other", ` + served:                    "0+0x60",
		`requests_total{outcome="ok", ` + served:                       during(480, 480),
		`requests_total{outcome="invalid", ` + served:                  during(114, 114), // high, but it always is
		`requests_total{outcome="rejected", ` + served:                 during(6, 6),
		`class_requests_total{class="P1/degraded", ` + served:          during(30, 30),
		`streams_total{` + served:                                      during(480, 480),
		`abandoned_streams_total{` + served:                            during(2, 2),
		`requests_total{outcome="ok", kind="called", op="deferred"`:    during(20, 20),
		`requests_total{outcome="error", kind="called", op="deferred"`: during(0, 0),
	}
	faults := map[string]map[string]string{
		"healthy":           {},
		"stuck_requests":    {`requests_overdue{stage="queue", ` + served: "_x31 100+200x9 stale"},
		"abandoned_streams": {`abandoned_streams_total{` + served: during(2, 160)},
		"shed_load":         {`requests_total{outcome="rejected", ` + served: during(6, 600)},
		"fallbacks":         {`class_requests_total{class="P1/degraded", ` + served: during(30, 300)},
		"deferred_failures": {`requests_total{outcome="error", kind="called", op="deferred"`: during(0, 20)},
		"invalid_jump": {
			`requests_total{outcome="invalid", ` + served: during(114, 354),
			`requests_total{outcome="ok", ` + served:      during(480, 240),
		},
	}
	var test ruleTest
	var firing []string
	for job, changed := range faults {
		add := func(series, values string) {
			if series[len(series)-1] != '{' {
				series += ", "
			}
			test.Input = append(test.Input, input{fmt.Sprintf("inferlat_%sjob=%q}", series, job), values})
		}
		for series, values := range healthy {
			if changed[series] == "" {
				add(series, values)
			}
		}
		for series, values := range changed {
			add(series, values)
		}
		if job != "healthy" {
			firing = append(firing, fmt.Sprintf(`{job=%q, alertname="inferlat_%s"}`, job, job))
		}
	}
	const alerts = `count by (job, alertname) (ALERTS{alertstate="firing"})`
	for _, minute := range []int{3, 10, 30, 50, 60} {
		test.expect(minute, alerts)
	}
	for minute := 35; minute <= 40; minute++ {
		test.expect(minute, alerts, firing...)
	}
	test.run(t, rules(t, nil, latencyprom.RulesConfig{}))
}
