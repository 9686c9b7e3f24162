package latencyui_test

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/seeded"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

func TestHeadlineIsGreenOnlyWhenAllIsWell(t *testing.T) {
	loose := slo.Objective{Name: "loose", Target: 0.9, Budget: slo.Budget{Base: time.Minute}}
	unsure := loose
	unsure.Target, unsure.Confidence = 0.99, 0.95
	for _, c := range []struct {
		objectives []slo.Objective
		call       call
		n          int
		want       string // a pattern for the tone and the headline
	}{
		{nil, call{}, 0, `none: No requests`},
		{nil, call{prefill: 20 * ms}, 50, `good: All .*met$`},
		{nil, call{prefill: time.Second}, 50, `bad: \w+ “latency” missed$`},
		{nil, call{outcome: span.Error}, 50, `bad: .*latency.*availability.* missed$`},
		{nil, call{queue: time.Second}, 50, `warn: \w+ “latency”.* end-to-end`},
		{nil, call{outcome: span.Invalid}, 50, `warn: 100% .*invalid`},
		{[]slo.Objective{unsure}, call{}, 50, `none: .*loose.*too few`},
		{nil, call{prefill: 20 * ms}, 1, `none: .*latency.*availability.*too few`},
		{[]slo.Objective{loose}, call{queue: time.Second}, 50, `warn: .* met.* 1 finding`},
		{[]slo.Objective{}, call{}, 50, `none: 50 .*no objectives`},
	} {
		synctest.Test(t, func(t *testing.T) {
			rec := newRecorder(t, latency.Config{Objectives: c.objectives})
			c.call.run(rec, c.n)
			page := view(t, latencyui.Handler(rec), "")
			assert.Regexp(t, "^"+c.want, tone(page)+": "+page.text("#headline"))
		})
	}
}

func TestAttainmentIsNotRoundedAcrossTheTarget(t *testing.T) {
	for _, c := range []struct {
		target float64
		bad    uint64
		want   string
	}{{0.9, 1004, "89.96%"}, {0.9, 1000, "90%"}, {0.803, 1960, "80.4%"}, {0.999, 10, "99.9%"}, {0.9, 5004, "50%"}} {
		status := slo.Status{Objective: slo.Objective{Target: c.target}, EndToEnd: slo.Tally{Good: 10_000 - c.bad, Bad: c.bad}}
		assert.Contains(t, saved(t, &latency.Snapshot{Objectives: []slo.Status{status}}).text(".objective"), " "+c.want+" good")
	}
}

// incident records a minute at 10 QPS. In its last 6 seconds requests wait, and a tenth of them fail.
func incident(t *testing.T) *latency.Recorder {
	rec := newRecorder(t, latency.Config{})
	time.Sleep(50 * ms)
	call{op: "chat", model: "8b", prefill: 25 * ms}.run(rec, 540)
	for range 6 {
		call{op: "chat", model: "70b", queue: 975 * ms, prefill: 25 * ms}.run(rec, 9)
		call{op: "chat", model: "70b", queue: 975 * ms, prefill: 25 * ms, outcome: span.Timeout}.run(rec, 1)
	}
	return rec
}

func TestIncident(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := incident(t)
		rec.RegisterGauge("queue_depth", func() float64 { return 12 })
		page := view(t, latencyui.Handler(rec, latencyui.WithCapacity(12), latencyui.WithTitle("eu-1")), "")

		var sections []string
		for _, id := range page.values("section", "id") {
			sections = append(sections, strings.ToLower(id))
		}
		assert.Equal(t, strings.Fields(`summary objectives concerns over-time traffic series distribution-ttft distribution-total
			stages-ttft stages-total by-input flame slowest-ttft slowest failures in-flight measures gauges`), sections)
		assert.Equal(t, "eu-1", page.text("h1"))
		assert.Regexp(t, ` 1%\D* 98%\D*first token\D*queue\D* 0%`, page.text("#reason"))
		assert.Subset(t, figuresIn(page.texts(".figures div")...), []string{"99% 6 600", "83% 12 20"}, "the success rate and the load")
		assert.Regexp(t, `End-to-end 90%\D*missed\D*60\D+6\D*Queue-excluded binding 99%\D*met\D*6\D+6\D`, page.texts(".objective")[0])
		assert.Regexp(t, `30d\D*spent 10\D+1h\D*10$`, page.texts(".budget")[1])
		assert.Contains(t, page.text("#findings"), "queue")
		assert.Equal(t, []string{
			"chat 8b 540 0% 540 25ms 25ms 25ms 540 125ms 125ms 125ms 125ms 125ms 540 10ms 10ms",
			"chat 70b 60 10% 60 1s 1s 1s 54 1.1s 1.1s 1.1s 1.1s 1.1s 60 10ms 10ms",
		}, page.texts("#series tbody tr"))
		assert.Len(t, page.all("#series .thin"), 3, "the p99s of under 100 values")
		assert.Equal(t, []string{"60%", "80%", "capacity 12"}, page.texts(".rule"))
		assert.Equal(t, []string{"queue 97.5ms 80% – 975ms 98% +975ms", "prefill 25ms 20% 25ms 100% 25ms 2% –"}, page.texts("#stages-TTFT tbody tr"))
		assert.Regexp(t, `end-to-end latency\D*1s\D*215ms`, page.texts("#slowest-ttft .facts")[0])
		assert.Len(t, page.all("#failures .request"), 6)
		assert.Equal(t, "queue_depth 12", page.text("#gauges .facts"))
	})
}

func TestHeadlineSaysHowRequestsFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		h := latencyui.Handler(rec)
		call{op: "chat", queue: ms}.run(rec, 10)
		call{op: "chat", queue: ms, outcome: span.Invalid}.run(rec, 1)
		assert.NotContains(t, view(t, h, "").text("#reason"), "invalid", "while all is well")

		call{op: "chat", queue: ms, outcome: span.Error}.run(rec, 2)
		call{op: "chat", queue: time.Second, prefill: ms, outcome: span.Timeout}.run(rec, 3)
		reason := view(t, h, "").text("#reason")
		assert.Regexp(t, `>99%\D*queue\D*100%`, reason)
		assert.Regexp(t, `3 timeout\D*2 error\D*1 invalid`, reason)
	})
}

func TestChartsAgreeWithTheCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := incident(t)
		h := latencyui.Handler(rec)
		// Slivers at the ends of the period, and steps under a second, would show a steady rate as spikes.
		for _, window := range []string{"recent", "all"} {
			tips := view(t, h, "window="+window).values("#traffic .zone", "data-tip")
			require.GreaterOrEqual(t, len(tips), 10)
			for _, tip := range tips {
				assert.Regexp(t, `\n(8\.[5-9]\d|9|10)(\.\d+)? QPS\n`, tip)
			}
			assert.Contains(t, tips[len(tips)-1], "not ok")
		}
		page := view(t, h, "")
		tips := page.values("#distribution-TTFT .zone", "data-tip")
		require.Len(t, tips, 2)
		assert.Regexp(t, `\n540\D+10%`, tips[0])
		assert.Regexp(t, `\n60\D+0%`, tips[1])
		assert.Contains(t, page.values("#over-time .zone", "data-tip")[1], "60 ok requests")
	})
}

func TestFlameGraphNestsStagesByTheirShare(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	call{op: "chat", queue: 200 * ms, prefill: 100 * ms}.record(rec, time.Now())
	page := saved(t, rec.Snapshot())
	assert.Equal(t, []string{"100% chat", "50% queue", "50% inference", "25% prefill", "25% decode"}, page.texts("#flame .block"))
	assert.Equal(t, []string{"0.00%", "0.00%", "50.00%", "50.00%", "75.00%"}, page.values("#flame .block", "x"))
	assert.Equal(t, []string{"0", "22", "22", "44", "44"}, page.values("#flame .block", "y"))
}

func TestPickingAndSortingSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		call{op: "b", prefill: 10 * ms}.run(rec, 12)
		call{op: "c", prefill: 90 * ms}.run(rec, 10)
		call{op: "a", prefill: 20 * ms, outcome: span.Error}.run(rec, 2)
		call{prefill: 30 * ms}.run(rec, 1)
		h := latencyui.Handler(rec)
		for order, want := range map[string]string{
			"": "b | c | a | (no op)", "name": "(no op) | a | b | c", "failed": "a | (no op) | b | c",
			"ttft": "c | (no op) | a | b", "total": "c | (no op) | b | a",
		} {
			assert.Equal(t, want, view(t, h, "sort="+order).text("#series tbody th"), order)
		}
		for _, link := range view(t, h, "").all("#series tbody a") {
			page := view(t, h, link.attrs["href"])
			assert.Equal(t, link.String(), page.text("#scope b"))
			names := page.texts("#slowest .name")
			require.NotEmpty(t, names)
			assert.Subset(t, []string{link.String()}, names)
			assert.Equal(t, link.String() == "a", len(page.all("#failures .request")) > 0)
		}
		assert.Contains(t, view(t, h, "op=gone").text(".notice"), "gone")
	})
}

func TestInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		h := latencyui.Handler(rec)
		ctx, req := rec.Start(t.Context(), "chat")
		defer req.End()
		ctx, _ = span.Start(ctx, span.Inference)
		time.Sleep(time.Second)
		before := view(t, h, "")
		span.Time(ctx, span.Decode)
		req.SetModel("8b")
		req.Chunk()
		time.Sleep(4 * time.Second)
		after := view(t, h, "")
		assert.Regexp(t, `^00:00:00 chat · 8b\D*decode\D*4s\D*5s$`, after.text("#in-flight summary"))
		assert.Equal(t, before.values(".request", "id"), after.values(".request", "id"), "or it would close on a refresh")
	})
}

func TestAlerts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		alerts, err := rec.NewWatcher(alert.Config{})
		require.NoError(t, err)
		h := latencyui.Handler(rec, latencyui.WithAlerts(alerts))
		call{op: "chat", outcome: span.Error}.run(rec, 600)
		assert.Empty(t, view(t, h, "").all("#alerts"), "a view must not take the event from whoever watches")
		require.NotEmpty(t, alerts.Check())
		page := view(t, h, "")
		assert.Len(t, page.all("#alerts .concern"), len(alerts.Firing()))
		assert.Regexp(t, `^page latency/fast_burn\D*00:01:00`, page.texts("#alerts .concern")[0])

		time.Sleep(6 * time.Minute) // the window is now empty, but nobody has checked again
		assert.Regexp(t, `latency/fast_burn.*firing`, view(t, h, "").text("#headline"))
	})
}

func TestEmptyStates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		h := latencyui.Handler(rec)
		assert.Contains(t, view(t, h, "").text("#empty"), "latencyhttp.Handler(rec, handler)")
		call{op: "chat"}.run(rec, 3)
		time.Sleep(time.Hour)
		page := view(t, h, "")
		assert.Equal(t, []string{"3"}, figuresIn(page.text("#empty")), "the requests before the window")
		assert.Len(t, view(t, h, page.values("#empty a", "href")[0]).all("#series tbody tr"), 1)

		rec.Observe(&span.Record{Op: "embed", Total: ms})
		assert.Contains(t, view(t, h, "").text("#no-stages"), "span.Time")
		assert.Contains(t, saved(t, new(latency.Snapshot)).text("#empty"), "snapshot")
	})
}

func TestSavedPageLeavesOutWhatTheSnapshotLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		snap := incident(t).Snapshot()
		snap.Rates, snap.Timeline = capacity.Rates{}, nil
		for i := range snap.Objectives {
			snap.Objectives[i].ErrorBudget = slo.ErrorBudget{}
		}
		page := saved(t, snap, latencyui.WithCapacity(10))
		assert.Equal(t, "TTFT p99 | Total p99 | TPOT p99 | Success", page.text(".figures dt"))
		for _, absent := range []string{"#timeline", ".budget", "#in-flight", "nav"} {
			assert.Empty(t, page.text(absent), absent)
		}
		assert.NotContains(t, page.String(), "2000-01-01", "the times of such a Snapshot are made up")
		assert.Equal(t, strings.Join(strings.Fields(snap.String()), " "), page.text("#report pre"))
	})
}

func TestSavedPageOfAFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fleet latency.Snapshot
		rec := incident(t)
		for i := range 3 { // the same requests each time, which still get their own ids
			rec.RegisterGauge("depth", func() float64 { return float64(i) })
			require.NoError(t, fleet.Merge(rec.Snapshot()))
		}
		page := saved(t, &fleet)
		assert.Contains(t, figuresIn(page.texts(".figures div")...), "99% 18 1,800", "the success rate")
		assert.Equal(t, []string{"1 3 0 2"}, figuresIn(page.text("#gauges .facts")), "the mean, the instances and the range")
	})
}

func TestHostileNamesStayText(t *testing.T) {
	for hostile, shown := range map[string]string{
		`"'></text></svg></title><script>alert(1)</script><img src=x onerror=alert(1)>`: "",
		`javascript:alert(1)//&amp;{{.}}<!--`:                                           "",
		"a\u202eb\x00\n\x1b[2J\xff":                                                     `a\u202eb\x00\n\x1b[2J` + "\ufffd",
	} {
		if shown == "" {
			shown = hostile
		}
		name := strings.ToValidUTF8(hostile, "\ufffd")
		rec := newRecorder(t, latency.Config{GroupBy: []string{name}, Objectives: []slo.Objective{{Name: name, Op: name, Target: 0.9, Budget: slo.Budget{Base: ms}}}})
		rec.RegisterGauge(hostile, func() float64 { return 1 })
		for i := range 31 {
			ctx, req := rec.StartAt(traced(i), hostile, time.Now().Add(-time.Second))
			req.SetModel(hostile)
			req.SetLabel(hostile, hostile)
			req.SetClass(hostile)
			req.Note(span.Anomaly(name))
			span.StartAt(ctx, hostile, time.Now().Add(-time.Second))
			t.Cleanup(req.End)
			if i < 30 {
				req.End()
			}
		}
		h := latencyui.Handler(rec, latencyui.WithTitle(name))
		link := view(t, h, "").values("#series tbody a", "href")[0] + "&trace=" + traceID(30).String()
		page := view(t, h, link)
		for _, place := range []string{
			"h1", ".objective h3", "#series tbody", "#scope", "#stages", "#flame", "#slowest .waterfall", "#slowest .facts",
			"#in-flight summary", "#found", "#gauges", "#anomalies",
		} {
			assert.Contains(t, page.text(place), shown, place)
		}
		assert.Equal(t, shown, page.texts(".listing tbody th")[1], "the group")
		raw := get(h, link).Body.String()
		assert.Equal(t, 1, strings.Count(raw, "<script"))
		assert.False(t, strings.ContainsAny(raw, "\u202e\x00\x1b"))
		saved(t, rec.Snapshot())
	}
}

func TestAtTheLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		time.Sleep(3 * time.Minute)
		crowd(rec, time.Now())
		h := latencyui.Handler(rec)
		assert.Less(t, get(h, "").Body.Len(), 400<<10)
		page := view(t, h, "")
		assert.Len(t, page.all("#series tbody tr"), 128)

		waterfalls := page.all("#slowest .waterfall")
		nested, distinct, repeated := waterfalls[0], waterfalls[1], waterfalls[2]
		assert.Regexp(t, `^think ×512 5.12s tool ×512 5.12s\D*6\D*$`, repeated.String())
		for _, w := range []*element{nested, distinct} {
			assert.Len(t, w.all("svg"), 40)
			assert.Equal(t, []string{"990"}, figuresIn(w.text("p")), "the stages that are not drawn")
		}
		assert.Len(t, view(t, h, "trace="+traceID(108).String()).all("#found .waterfall svg"), 1024)
	})
}

func TestAnyTimesDrawWithinBounds(t *testing.T) {
	slow.Test(t)
	duration := rapid.Custom(func(t *rapid.T) time.Duration {
		return time.Duration(rapid.Int64Range(0, math.MaxInt64).Draw(t, "ns") >> rapid.IntRange(0, 63).Draw(t, "shift"))
	})
	seeded.Check(t, func(rt *rapid.T) {
		rec := newRecorder(t, latency.Config{})
		for range rapid.IntRange(1, 4).Draw(rt, "requests") {
			start := time.Unix(1e9, 0).Add(duration.Draw(rt, "start"))
			ctx, req := rec.StartAt(t.Context(), "", start)
			for _, stage := range rapid.SliceOfN(rapid.SampledFrom([]string{span.Queue, span.Other, ""}), 0, 3).Draw(rt, "stages") {
				ctx = span.Add(ctx, stage, start.Add(duration.Draw(rt, "offset")), duration.Draw(rt, "length"))
			}
			if rapid.Bool().Draw(rt, "streamed") {
				req.ChunkAt(start.Add(duration.Draw(rt, "ttft")))
			}
			req.SetInputTokens(rapid.SampledFrom([]int{0, 1, 1000, math.MaxInt32}).Draw(rt, "input"))
			req.SetOutcome(rapid.SampledFrom([]span.Outcome{span.OK, span.OK, span.Error, span.Rejected}).Draw(rt, "outcome"))
			req.EndAt(start.Add(duration.Draw(rt, "total")))
		}
		page := saved(t, rec.Snapshot(), latencyui.WithCapacity(rapid.SampledFrom([]float64{0, 1e-6, 5, 1e9}).Draw(rt, "capacity")))
		assert.NotRegexp(rt, `NaN|Inf\b|%!`, page.String())
	})
}
