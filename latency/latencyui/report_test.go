package latencyui_test

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func TestAReportsVerdictLeads(t *testing.T) {
	healthy, failing := newRecorder(t, latency.Config{}), newRecorder(t, latency.Config{})
	for range 30 {
		call{op: "chat"}.record(healthy, time.Now())
		call{op: "chat", outcome: span.Error}.record(failing, time.Now())
	}
	for verdict, want := range map[slo.Verdict]string{slo.Met: "good", slo.Missed: "bad", slo.Inconclusive: "none", slo.NoData: "none"} {
		report := latencyui.WithReport(latencyui.Report{Headline: "the verdict", Verdict: verdict})
		page := saved(t, healthy.Snapshot(), report)
		assert.Equal(t, []string{want, "the verdict"}, []string{tone(page), page.text("#headline")})
		assert.NotContains(t, page.String(), "All objectives met")
		assert.Contains(t, saved(t, failing.Snapshot(), report).text("#own"), "missed")
	}
	assert.Equal(t, "bad", tone(saved(t, failing.Snapshot(), latencyui.WithReport(latencyui.Report{Notes: []string{"no verdict"}}))))
}

func TestAReportStaysTextAndNeedsNoSnapshot(t *testing.T) {
	const markup = `</pre><img src=x onerror=alert(1)>`
	report := latencyui.WithReport(latencyui.Report{Headline: markup, Notes: []string{markup}, Sections: []string{markup + "\n  a\x1b[2J  b\n"}})
	page := saved(t, nil, report)
	for _, place := range []string{"#headline", "#notes", "#results"} {
		assert.Contains(t, page.text(place), markup)
	}
	var raw strings.Builder
	require.NoError(t, latencyui.Write(&raw, nil, report))
	assert.Contains(t, raw.String(), "\n  a\\x1b[2J  b<")
}

func TestSweepMarksTheRunsThatFailed(t *testing.T) {
	run := func(qps float64, total time.Duration, overloaded bool) *load.Result {
		r := &load.Result{
			Open: true, Load: qps, QPS: min(qps, 25), Concurrency: qps * total.Seconds(), Overloaded: overloaded,
			Outcomes: map[span.Outcome]uint64{span.OK: 1}, Total: new(quantile.Sketch),
		}
		r.Total.Add(total)
		return r
	}
	runs := load.Results{run(40, 9*time.Second, true), run(10, 100*ms, false), nil, run(math.NaN(), ms, false), run(20, 150*ms, false)}
	page := saved(t, nil, latencyui.WithReport(latencyui.Report{Sweep: runs}))
	assert.Equal(t, []string{"p90", "p90", "failed"}, page.values("#sweep-throughput circle", "class"))
	assert.Equal(t, []string{"23.81%", "47.62%", "95.24%"}, page.values("#sweep-throughput circle", "cx"))
	assert.Equal(t, []string{"47.62%"}, page.values("#sweep-latency .marker line", "x1"))
	assert.Empty(t, saved(t, nil, latencyui.WithReport(latencyui.Report{Sweep: runs[:1]})).all("#sweep"))
}

func TestTheEngineIsFittedOnlyWhenAskedAndTheAnswerIsShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := engine.NewSink(engine.SinkConfig{})
		rec := newRecorder(t, latency.Config{Sinks: []span.Sink{sink}})
		h := latencyui.Handler(rec, latencyui.WithEngine(sink))
		call{op: "chat"}.run(rec, 5)
		page := view(t, h, "")
		assert.Empty(t, page.all("#unknown"))

		ask := page.values("#predict", "href")[0]
		page = view(t, h, ask)
		assert.NotEmpty(t, page.text("#unknown"))
		assert.Empty(t, page.all("#headroom .lead"), "no number")
		assert.Contains(t, page.text("#headroom .note"), "00:00:00")

		time.Sleep(5 * time.Second)
		assert.Contains(t, view(t, h, ask).text("#headroom .note"), "00:00:00")
		time.Sleep(time.Minute)
		assert.Contains(t, view(t, h, "").text("#headroom .note"), "00:00:00")
		assert.Contains(t, view(t, h, ask).text("#headroom .note"), "00:01:05")

		assert.NotEmpty(t, saved(t, rec.Snapshot(), latencyui.WithEngine(sink)).text("#unknown"))
		assert.Empty(t, view(t, latencyui.Handler(rec, latencyui.WithEngine(nil)), "headroom=on").all("#headroom"))
	})
}
