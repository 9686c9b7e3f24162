package fleet_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

// A ruleTest is a test for "promtool test rules", with a sample each minute.
type ruleTest struct {
	Interval string       `json:"interval"`
	Input    []input      `json:"input_series"`
	Exprs    []exprCheck  `json:"promql_expr_test,omitempty"`
	Alerts   []alertCheck `json:"alert_rule_test,omitempty"`
}

type input struct {
	Series string `json:"series"`
	Values string `json:"values"`
}

type exprCheck struct {
	Expr string   `json:"expr"`
	At   string   `json:"eval_time"`
	Want []sample `json:"exp_samples"`
}

type sample struct {
	Labels string  `json:"labels"`
	Value  float64 `json:"value"`
}

type alertCheck struct {
	Name string      `json:"alertname"`
	At   string      `json:"eval_time"`
	Want []wantAlert `json:"exp_alerts"`
}

type wantAlert struct {
	Labels      map[string]string `json:"exp_labels"`
	Annotations map[string]string `json:"exp_annotations"`
}

// expect says which series an expression has at some minute. Their values do not matter.
func (r *ruleTest) expect(minute int, expr string, series ...string) {
	check := exprCheck{Expr: expr, At: fmt.Sprint(minute, "m"), Want: []sample{}}
	for _, labels := range series {
		check.Want = append(check.Want, sample{labels, 1})
	}
	r.Exprs = append(r.Exprs, check)
}

// counters adds the input of an objective whose binding view is end-to-end.
func (r *ruleTest) counters(job, objective, judged, bad string) {
	labels := fmt.Sprintf(`{job=%q, objective=%+q, exclude_queue="false"}`, job, objective)
	r.Input = append(r.Input, input{"inferlat_slo_requests_total" + labels, judged}, input{"inferlat_slo_violation_total" + labels, bad})
}

// run has the promtool of each release check the rules and run the test. Its samples fall exactly on
// the edges of the rules' ranges, where version 2 includes the oldest sample and version 3 does not.
func (r ruleTest) run(t *testing.T, rules string) {
	t.Helper()
	r.Interval = "1m"
	tests, err := json.Marshal([]ruleTest{r})
	require.NoError(t, err)
	rulesPath := writeFile(t, "rules.yml", rules)
	testPath := writeFile(t, "test.yml", fmt.Sprintf("rule_files: [%q]\nevaluation_interval: 1m\ntests: %s\n", rulesPath, tests))
	forEachRelease(t, func(t *testing.T, prom release) {
		// promtool reports a duplicate rule as FAILED, but still exits with status 0.
		assert.NotContains(t, prom.runPromtool(t, "", "check", "rules", rulesPath), "FAILED")
		prom.runPromtool(t, "", "test", "rules", testPath)
	})
}

// A phase is a stretch of steady traffic, with so many requests of each sort in a minute.
type phase struct {
	minutes                    int
	good, failed, slow, queued int
	restart                    bool // the busiest instance restarts first
}

func (p phase) replay(start time.Time, to func(i int) *latency.Recorder) {
	n := p.good + p.failed + p.slow + p.queued
	for i := range n {
		at := start.Add(11*time.Second + 40*time.Second*time.Duration(i)/time.Duration(n))
		ctx, req := to(i).StartAt(context.Background(), "chat", at)
		total := time.Second
		switch {
		case i < p.failed:
			req.Fail(assert.AnError)
		case i < p.failed+p.slow:
		case i < p.failed+p.slow+p.queued:
			span.Add(ctx, span.Queue, at, 950*time.Millisecond)
		default:
			total = 50 * time.Millisecond
		}
		req.EndAt(at.Add(total))
	}
}

// The rules see three instances' scrapes, and a Watcher sees all of their requests.
func TestRulesFireWhenAWatcherDoes(t *testing.T) {
	day := []phase{
		{minutes: 20, good: 1},
		{minutes: 1, failed: 1}, // a burn rate of 48, from one request
		{minutes: 99, good: 60},
		{minutes: 30, good: 30, queued: 30}, // late, but not in the binding view
		{minutes: 12, good: 30, failed: 30}, // an outage
		{minutes: 10},                       // in which traffic stops
		{minutes: 12, good: 60, restart: true},
		{minutes: 1, good: 55, failed: 5}, // too few to fire again
		{minutes: 10, good: 60},
		{minutes: 4, good: 20, failed: 40}, // a relapse
		{minutes: 120, good: 60},
		{minutes: 240, good: 52, slow: 8}, // a slow leak
		{minutes: 100, good: 60},
	}
	objectives := append(slo.DefaultObjectives(), slo.Objective{Name: "loose", Measure: slo.Availability, Target: 0.98, Period: 4 * time.Hour})
	whole, err := slo.NewEvaluator(slo.Config{Objectives: objectives})
	require.NoError(t, err)
	watcher, err := alert.New(alert.Config{Evaluator: whole, Percentiles: []alert.Percentile{}, Drops: []alert.Drop{}})
	require.NoError(t, err)

	var instances [3]*latency.Recorder
	var registries [3]*prometheus.Registry
	boot := func(i int) {
		instances[i], err = latency.New(latency.Config{Objectives: objectives, Sinks: []span.Sink{whole}})
		require.NoError(t, err)
		registries[i] = prometheus.NewRegistry()
		registries[i].MustRegister(latencyprom.NewCollector(instances[i], latencyprom.Config{}))
	}
	scraped := map[string][]string{}
	for i := range instances {
		boot(i)
		scrapeCounters(t, registries[i], i, scraped)
	}

	now, firing, changes := time.Now().Add(-48*time.Hour).Truncate(time.Hour), [][]string{nil}, 0
	for _, p := range day {
		if p.restart {
			boot(0)
		}
		for range p.minutes {
			p.replay(now, func(i int) *latency.Recorder { return instances[max(i%5-2, 0)] })
			now = now.Add(time.Minute)
			for i, registry := range registries {
				scrapeCounters(t, registry, i, scraped)
			}
			for _, e := range watcher.CheckAt(now.Add(-time.Second)) {
				changes++
				t.Logf("minute %d: %v", len(firing), e)
			}
			var names []string
			for _, e := range watcher.Firing() {
				objective, burn, _ := strings.Cut(e.Name, "/")
				names = append(names, fmt.Sprintf(`{objective=%q, burn=%q, severity="%v"}`, objective, burn, e.Severity))
			}
			slices.Sort(names)
			firing = append(firing, names)
		}
	}
	require.Greater(t, changes, 12, "the day must put the rules to work")

	var test ruleTest
	for _, series := range slices.Sorted(maps.Keys(scraped)) {
		test.Input = append(test.Input, input{series, strings.Join(scraped[series], " ")})
	}
	// The rules' test of significance is approximate, so they may be a minute early or late.
	last := len(firing) - 1
	for m := 1; m < last; m++ {
		if slices.Equal(firing[m-1], firing[m]) && slices.Equal(firing[m], firing[m+1]) {
			test.expect(m, `count by (objective, burn, severity) (ALERTS{job="chat", alertstate="firing"})`, firing[m]...)
		}
	}
	t.Logf("%d changes; comparing %d of %d minutes", changes, len(test.Exprs), last)
	for _, status := range whole.RecentAt(now.Add(-time.Second)).Objectives {
		test.expect(last, fmt.Sprintf(`count(abs(inferlat:slo_error_budget_remaining:ratio{objective=%q} - %v) < 1e-6)`,
			status.Objective.Name, status.ErrorBudget.Remaining()), "{}")
	}
	test.run(t, rules(t, objectives, latencyprom.RulesConfig{}))
}

// scrapeCounters appends a sample to each series that the rules read.
func scrapeCounters(t *testing.T, registry prometheus.Gatherer, instance int, to map[string][]string) {
	families, err := registry.Gather()
	require.NoError(t, err)
	for _, f := range families {
		if f.GetName() != "inferlat_slo_requests_total" && f.GetName() != "inferlat_slo_violation_total" {
			continue
		}
		for _, m := range f.GetMetric() {
			series := fmt.Appendf(nil, `%s{job="chat", instance="%d"`, f.GetName(), instance)
			for _, label := range m.GetLabel() {
				series = fmt.Appendf(series, ", %s=%q", label.GetName(), label.GetValue())
			}
			key := string(series) + "}"
			to[key] = append(to[key], strconv.FormatFloat(m.GetCounter().GetValue(), 'f', -1, 64))
		}
	}
}

// Each job gets n requests at once, with a bad count just under or over what the exact test takes.
func TestRulesNeedTheSameEvidenceWithinOneRequest(t *testing.T) {
	for _, confidence := range []float64{0.95, 0.99} {
		o := slo.Objective{Name: "up", Measure: slo.Availability, Target: 0.99}
		var burns []alert.Burn
		var test ruleTest
		for _, factor := range []float64{0.1, 1, 14.4, 90} {
			b := alert.Burn{Name: fmt.Sprint("x", factor), Long: time.Hour, Short: 5 * time.Minute, Factor: factor, Confidence: confidence}
			burns = append(burns, b)
			for _, n := range []uint64{3, 10, 30, 100, 300, 1000, 10_000, 1_000_000} {
				least := stats.Search(2, n+1, func(k uint64) bool { return stats.BinomialTail(k, n, factor/100) < 1-confidence })
				for bad, fires := range map[uint64]bool{max(least-2, 1): false, least + 1: true} {
					if bad > n {
						continue
					}
					job := fmt.Sprintf("%d of %d at %v", bad, n, factor)
					test.counters(job, o.Name, fmt.Sprintf("0+0x60 %d+0x2", n), fmt.Sprintf("0+0x60 %d+0x2", bad))
					var want []string
					if fires {
						want = []string{"{}"}
					}
					test.expect(62, fmt.Sprintf("count(ALERTS{job=%q, burn=%q})", job, b.Name), want...)
				}
			}
		}
		test.run(t, rules(t, []slo.Objective{o}, latencyprom.RulesConfig{Burns: func(slo.Objective) []alert.Burn { return burns }}))
	}
}

func TestRulesWithOddNamesAndNoTestOfSignificance(t *testing.T) {
	o := slo.Objective{Name: `"温度" {{ $value }}\`, Measure: slo.Availability, Target: 0.9}
	cfg := latencyprom.RulesConfig{Match: map[string]string{"job": "mine"}, Burns: func(slo.Objective) []alert.Burn {
		return []alert.Burn{{Name: "{{", Severity: alert.Page, Long: time.Hour, Short: 2 * time.Minute, Factor: 2, MinBad: 3, Confidence: -1}}
	}}
	var test ruleTest
	for _, job := range []string{"mine", "another"} {
		test.counters(job, o.Name, "0+2x4 8+0x5", "0+1x4 4+0x5")
	}
	test.Alerts = []alertCheck{
		{"inferlat_slo_burn", "2m", []wantAlert{}},
		{"inferlat_slo_burn", "4m", []wantAlert{{
			map[string]string{"job": "mine", "objective": o.Name, "burn": "{{", "severity": "page", "window": "1h"},
			map[string]string{
				"summary":     `SLO "` + o.Name + `" has a burn rate over 2x, over both 1h and 2m`,
				"description": "The burn rate is 5.0x. The objective is 90% of requests succeed.",
			},
		}}},
		{"inferlat_slo_burn", "8m", []wantAlert{}},
	}
	test.run(t, rules(t, []slo.Objective{o}, cfg))
}
