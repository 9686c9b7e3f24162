package fleet_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/lab/rig"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/quantile"
)

// A gateway is a running process of examples/gateway.
type gateway struct {
	url, debug, records string
	clients, each       int
}

// A logged is a request as a gateway logs it, with its exact times in milliseconds.
type logged struct {
	Kind, Outcome string
	Total         float64  `json:"total_ms"`
	TTFT          *float64 `json:"ttft_ms"`
	OutputTokens  float64  `json:"output_tokens"`
}

// startGateways starts three that differ in speed, load and failures, so that no average of their
// percentiles is the fleet's.
func startGateways(t *testing.T) (gateways []gateway) {
	binary := rig.Example(t, "gateway")
	for _, one := range []struct {
		model         latencytest.Simulation
		clients, each int
	}{
		{latencytest.Simulation{Gap: time.Millisecond}, 4, 150},
		{latencytest.Simulation{Gap: 2 * time.Millisecond, ErrorRate: 0.1}, 6, 50},
		{latencytest.Simulation{Gap: 8 * time.Millisecond}, 5, 20},
	} {
		one.model.Jitter, one.model.Prefill = 0.5, 5*time.Microsecond
		upstream := httptest.NewServer(latencytest.Simulate(one.model))
		t.Cleanup(upstream.Close)
		listen := rig.Addr(t)
		g := gateway{"http://" + listen, rig.Addr(t), filepath.Join(t.TempDir(), "records"), one.clients, one.each}
		rig.Start(t, g.url+"/readyz", binary, "-listen", listen, "-debug", g.debug, "-upstream", upstream.URL, "-slots", "4", "-records", g.records,
			"-label", "tenant=X-Tenant", "-export-groups", "10")
		gateways = append(gateways, g)
	}
	return gateways
}

const tracePrefix = "0af7651916cd43dd8448eb21"

// drive sends every gateway its requests, and returns them as they were logged.
func drive(t *testing.T, gateways []gateway) (served []logged) {
	var wg sync.WaitGroup
	workload, sent := latencytest.Conversation(1), 0
	for _, g := range gateways {
		sent += g.clients * g.each
		for client := range g.clients {
			wg.Go(func() {
				for i := range g.each {
					req := workload.Next()
					req.OutputTokens = 2 + req.OutputTokens/8
					ask(t, g.url, req, fmt.Sprintf("00-%s%04x%04x-b7ad6b7169203331-01", tracePrefix, client, i))
				}
			})
		}
	}
	wg.Wait()
	eventually(t, func(t *assert.CollectT) {
		served = nil
		for _, g := range gateways {
			served = append(served, slices.DeleteFunc(readLines[logged](t, g.records), func(r logged) bool { return r.Kind != "served" })...)
		}
		assert.Equal(t, sent, len(served))
	})
	return served
}

func TestPrometheusAddsUpThreeGateways(t *testing.T) { forEachRelease(t, addUpThreeGateways) }

func addUpThreeGateways(t *testing.T, prom release) {
	rig.Tool(t, prom.prometheus, prom.install)
	gateways := startGateways(t)
	var targets []string
	for _, g := range gateways {
		targets = append(targets, g.debug)
	}
	native, classic := prom.start(t, true, targets), prom.start(t, false, targets)
	live := map[string]server{"native": native, "classic": classic}
	for _, s := range live {
		eventually(t, func(t *assert.CollectT) { assert.EqualValues(t, 3, s.value(t, "sum(up)")) })
	}

	served := drive(t, gateways)
	var ok, all, ttft []float64 // in seconds
	outcomes, tokens := map[string]float64{}, 0.0
	for _, r := range served {
		outcomes[r.Outcome]++
		tokens += r.OutputTokens
		all = append(all, r.Total/1000)
		if r.Outcome == "ok" {
			ok = append(ok, r.Total/1000)
		}
		if r.TTFT != nil {
			ttft = append(ttft, *r.TTFT/1000)
		}
	}
	t.Logf("outcomes: %v", outcomes)
	require.Positive(t, outcomes["error"])

	native, classic = native.settled(t, len(targets)), classic.settled(t, len(targets))

	t.Run("counts", func(t *testing.T) {
		for _, s := range []server{native, classic} {
			for outcome, n := range outcomes {
				assert.Equal(t, n, s.value(t, `sum(inferlat_requests_total{kind="served", outcome="`+outcome+`"})`), outcome)
			}
			assert.EqualValues(t, len(all), s.value(t, `sum(inferlat_group_requests_total{kind="served", group_by="tenant", group=~"acme|globex"})`))
			assert.Equal(t, tokens, s.value(t, `sum(inferlat_output_tokens_total{kind="served"})`))
			assert.EqualValues(t, len(all), s.value(t, `sum(inferlat_requests_started_total)`))
			assert.EqualValues(t, len(all), s.value(t, `sum(inferlat_slo_requests_total{objective="availability", exclude_queue="false"})`))
			assert.EqualValues(t, len(all)-len(ok), s.value(t, `sum(inferlat_slo_violation_total{objective="availability", exclude_queue="false"})`))
		}
		// A whole bound is "1.0": version 3 always stores it so, and version 2 does from OpenMetrics.
		for le, bound := range map[string]float64{"0.015625": 1.0 / 64, "0.0625": 1.0 / 16, "0.25": 0.25, "1.0": 1, "+Inf": math.Inf(1)} {
			want := len(slices.DeleteFunc(slices.Clone(ok), func(v float64) bool { return v > bound }))
			assert.EqualValues(t, want, classic.value(t, fmt.Sprintf(`sum(inferlat_request_duration_seconds_bucket{kind="served", le=%q})`, le)), le)
		}
	})

	t.Run("percentiles", func(t *testing.T) {
		const oneBucket = 0.0109 // 2^(1/64) - 1
		for name, exact := range map[string][]float64{
			"request_duration_seconds": ok, "(failed_)?request_duration_seconds": all, "time_to_first_token_seconds": ttft,
		} {
			sum := `sum({__name__=~"inferlat_` + name + `", kind="served"})`
			assert.EqualValues(t, len(exact), native.value(t, "histogram_count("+sum+")"), name)
			for _, q := range []float64{0.5, 0.99} {
				want, err := quantile.Exact(exact, q)
				require.NoError(t, err)
				got := native.value(t, fmt.Sprintf("histogram_quantile(%v, %s)", q, sum))
				assert.InEpsilon(t, want, got, oneBucket, "%s at %v", name, q)
				t.Logf("%s, %d values, at %v: exact %.6f, Prometheus %.6f, %+.2f%%", name, len(exact), q, want, got, 100*(got/want-1))
			}
		}
	})

	t.Run("check metrics", func(t *testing.T) {
		for _, g := range gateways {
			assert.Empty(t, prom.runPromtool(t, string(get(t, "http://"+g.debug+"/metrics")), "check", "metrics"))
		}
	})

	for name, s := range live {
		t.Run(name+" exemplars", func(t *testing.T) {
			type found []struct {
				Exemplars []struct{ Labels map[string]string }
			}
			series := api[found](t, s, "query_exemplars", url.Values{"query": {`{__name__=~"inferlat_request_duration_seconds.*"}`}})
			require.NotEmpty(t, series)
			assert.Regexp(t, "^"+tracePrefix+"[0-9a-f]{8}$", series[0].Exemplars[0].Labels["trace_id"])
		})
		t.Run(name+" alert", func(t *testing.T) { // 3% of requests failed, against a target of 99.9%
			eventually(t, func(t *assert.CollectT) {
				assert.Len(t, s.query(t, `ALERTS{job="chat", objective="availability", burn="medium_burn", alertstate="firing"}`), 1)
			})
		})
		t.Run(name+" dashboard", func(t *testing.T) { checkDashboard(t, s, name == "classic") })
	}
}

// checkDashboard runs each query of docs/grafana.json, with the variables at their defaults.
func checkDashboard(t *testing.T, s server, classic bool) {
	data, err := os.ReadFile("../../../docs/grafana.json")
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
		Templating struct {
			List []struct {
				Name, Type, Query, AllValue string
				Current                     struct{ Value string }
			}
		}
	}
	require.NoError(t, json.Unmarshal(data, &dashboard))
	for _, metric := range []string{"requests_overdue", "engine_load", "group_"} { // stuck requests, headroom and groups
		assert.Contains(t, string(data), "${prefix}_"+metric)
	}

	// These gateways do not run long enough to learn their engines, so another gauge stands in.
	defaults := []string{"$__rate_interval", "5m", "_engine_load", "_queue_depth"}
	for _, v := range dashboard.Templating.List {
		value := strings.Replace(v.Current.Value, "$__all", v.AllValue, 1)
		defaults = append(defaults, "${"+v.Name+"}", value, "$"+v.Name, value)
	}
	expand := strings.NewReplacer(defaults...).Replace
	for _, v := range dashboard.Templating.List {
		if v.Type == "query" {
			parts := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(expand(v.Query))
			require.NotNil(t, parts, v.Query)
			assert.NotEmpty(t, api[[]string](t, s, "label/"+parts[2]+"/values", url.Values{"match[]": {parts[1]}}), v.Query)
		}
	}

	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries++
			eventually(t, func(t *assert.CollectT) { // a recording rule may not have run yet
				isNumber := func(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
				assert.True(t, slices.ContainsFunc(s.query(t, expand(target.Expr)), isNumber), "%s: no data from %s", panel.Title, target.Expr)
			})
			if strings.Contains(target.Expr, "histogram_quantile") {
				marked := s.query(t, "count by (coarse) ("+expand(target.Expr)+`) and on (coarse) label_replace(vector(1), "coarse", " (coarse: classic buckets)", "", "")`)
				assert.Equal(t, classic, len(marked) > 0, "%s: the legend says so if, and only if, the buckets are classic", panel.Title)
			}
		}
	}
	require.NotZero(t, queries)
	t.Logf("%d queries have data", queries)
}
