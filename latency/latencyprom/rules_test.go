package latencyprom_test

import (
	"bytes"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
)

// What the rules do is tested with promtool, in internal/lab/fleet.

type rule struct {
	Record, Alert, Expr string
	Labels, Annotations map[string]string
}

func rulesOf(t *testing.T, objectives []slo.Objective, cfg latencyprom.RulesConfig) (rules []rule) {
	t.Helper()
	var b bytes.Buffer
	require.NoError(t, latencyprom.WriteRules(&b, objectives, cfg))
	var file struct{ Groups []struct{ Rules []rule } }
	require.NoError(t, yaml.Unmarshal(b.Bytes(), &file))
	for _, g := range file.Groups {
		rules = append(rules, g.Rules...)
	}
	return rules
}

func alertsOf(t *testing.T, objectives []slo.Objective, cfg latencyprom.RulesConfig) (alerts []rule) {
	t.Helper()
	for _, r := range rulesOf(t, objectives, cfg) {
		if r.Alert == "inferlat_slo_burn" {
			alerts = append(alerts, r)
		}
	}
	return alerts
}

func TestAnAlertForEachBurn(t *testing.T) {
	objectives := append(slo.DefaultObjectives(),
		slo.Objective{Name: "loose", Measure: slo.Availability, Target: 0.9},
		slo.Objective{Name: "weekly", Measure: slo.Availability, Target: 0.99, Period: 7 * 24 * time.Hour})
	alerts := alertsOf(t, objectives, latencyprom.RulesConfig{})
	firstLine := regexp.MustCompile(`^inferlat:slo_burn_rate:ratio\{objective="(\w+)", window="\w+"\} > ([\d.]+)\n`)
	for _, o := range objectives {
		for _, b := range alert.DefaultBurns(o) {
			got := alerts[0]
			alerts = alerts[1:]
			assert.Equal(t, map[string]string{"objective": o.Name, "burn": b.Name, "severity": b.Severity.String()}, got.Labels)
			assert.Contains(t, got.Annotations["summary"], b.Note)
			parts := firstLine.FindStringSubmatch(got.Expr)
			require.NotNil(t, parts, got.Expr)
			factor, err := strconv.ParseFloat(parts[2], 64)
			require.NoError(t, err)
			assert.Equal(t, o.Name, parts[1])
			assert.InEpsilon(t, b.Factor, factor, 1e-9)
		}
	}
	assert.Empty(t, alerts)
	assert.Empty(t, rulesOf(t, []slo.Objective{}, latencyprom.RulesConfig{}))
}

func TestHealthAlertsComeWithThePresets(t *testing.T) {
	health := func(cfg latencyprom.RulesConfig) (names []string) {
		for _, r := range rulesOf(t, nil, cfg) {
			if r.Alert != "" && r.Alert != "inferlat_slo_burn" {
				names = append(names, r.Alert)
			}
		}
		return names
	}
	assert.Len(t, health(latencyprom.RulesConfig{}), len(alert.DefaultStuck())+len(alert.DefaultShares()))
	assert.Empty(t, health(latencyprom.RulesConfig{Burns: alert.DefaultBurns}))
	assert.Equal(t, []string{"inferlat_stuck_requests"}, health(latencyprom.RulesConfig{Shares: []alert.Share{}}))
	assert.Equal(t, []string{"inferlat_stuck_requests"}, health(latencyprom.RulesConfig{Burns: alert.DefaultBurns, Stuck: alert.DefaultStuck()}))
}

func TestRulesPickTheirFleet(t *testing.T) {
	cfg := latencyprom.RulesConfig{Prefix: "llm", By: []string{"region"}, Match: map[string]string{"job": `a"b`}}
	rules := rulesOf(t, nil, cfg)
	assert.Equal(t, "llm:slo_requests:increase", rules[0].Record)
	assert.Equal(t, `sum by (job, region, objective) (increase(llm_slo_requests_total{job="a\"b", objective="latency", exclude_queue="true"}[5m]))`+"\n", rules[0].Expr)
	for _, r := range rules {
		assert.Equal(t, strings.Count(r.Expr, "{"), strings.Count(r.Expr, `{job="a\"b"`), "every selector is limited:\n%s", r.Expr)
		assert.NotContains(t, r.Expr, "inferlat")
	}
	assert.Contains(t, rulesOf(t, nil, latencyprom.RulesConfig{By: []string{}})[0].Expr, "sum by (objective) ")
}

func FuzzNamesInRulesStayText(f *testing.F) {
	for _, name := range []string{`a"b\`, "a\n- alert: x", "{{ $value }}", "{{{", "}}{", "温度\uFFFD", "\x00\x7f\u0085\u2028", "# : '"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		o := slo.Objective{Name: name, Op: name, Measure: slo.Availability, Target: 0.999}
		if o.Validate() != nil {
			return
		}
		expand := func(s string) string {
			tmpl, err := template.New("").Parse("{{ $value := 2.0 }}" + s)
			require.NoError(t, err)
			var b strings.Builder
			require.NoError(t, tmpl.Execute(&b, nil))
			return b.String()
		}
		alerts := alertsOf(t, []slo.Objective{o}, latencyprom.RulesConfig{})
		require.Len(t, alerts, 3)
		assert.Equal(t, name, expand(alerts[0].Labels["objective"]))
		description := expand(alerts[0].Annotations["description"])
		assert.Contains(t, description, "2.0x")
		assert.Contains(t, description, o.String())
		assert.Regexp(t, `14\.4x.* 1h .* 5m`, expand(alerts[0].Annotations["summary"]))
	})
}

func TestBadRules(t *testing.T) {
	burns := func(list ...alert.Burn) latencyprom.RulesConfig {
		return latencyprom.RulesConfig{Burns: func(slo.Objective) []alert.Burn { return list }}
	}
	fine := alert.Burn{Name: "b", Long: time.Hour, Short: time.Minute, Factor: 2}
	for want, cfg := range map[string]latencyprom.RulesConfig{
		`Prefix is "a b"`:           {Prefix: "a b"},
		`the label "a)"`:            {By: []string{"a)"}},
		`the label ""`:              {By: []string{""}},
		`the label "window"`:        {Match: map[string]string{"window": "x"}},
		`Match["job"] is "\xff"`:    {Match: map[string]string{"job": "\xff"}},
		`named "inferlat_a b"`:      {Stuck: []alert.Stuck{{Name: "a b"}}},
		`named "inferlat_slo_burn"`: {Stuck: []alert.Stuck{{Name: "slo_burn"}}},
		`limit is 0`:                {Shares: []alert.Share{{Name: "x"}}},
		`can never fire`:            burns(alert.Burn{Name: "b", Long: time.Hour, Short: time.Minute, Factor: 200}),
		`has two burns named "b"`:   burns(fine, fine),
	} {
		var b bytes.Buffer
		assert.ErrorContains(t, latencyprom.WriteRules(&b, nil, cfg), want)
		assert.Zero(t, b.Len())
	}
	twice := append(slo.DefaultObjectives(), slo.DefaultObjectives()...)
	assert.ErrorContains(t, latencyprom.WriteRules(io.Discard, twice, latencyprom.RulesConfig{}), `two objectives are named "latency"`)

	r, w := io.Pipe()
	r.Close()
	assert.ErrorIs(t, latencyprom.WriteRules(w, nil, latencyprom.RulesConfig{}), io.ErrClosedPipe)
}
