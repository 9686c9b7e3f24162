package alert_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

func TestWatchDeliversUntilCanceled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, err := alert.New(alert.Config{})
		require.NoError(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var got []string
		var wg sync.WaitGroup
		wg.Go(func() {
			w.Watch(ctx, func(e alert.Event) {
				got = append(got, e.At.Format("04:05 ")+e.Severity.String()+" "+change(e)+" "+figures(e.String()))
				assert.Equal(t, e.Firing, len(w.Firing()) == 1, "deliver may use the Watcher")
			})
		})
		traffic := func(d time.Duration) {
			for range d / (50 * ms) {
				time.Sleep(25 * ms)
				w.Observe(&span.Record{Total: ms})
				time.Sleep(25 * ms)
			}
		}
		traffic(5 * time.Minute)
		time.Sleep(10 * time.Minute)
		traffic(time.Minute)
		cancel()
		wg.Wait()
		assert.Equal(t, []string{
			"06:00 page +qps_drop 0 1m 20",
			"15:30 page -qps_drop 9m30s 10 1m 20",
		}, got)
	})
}

func TestWatchKeepsUpWithShortWindows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, err := alert.New(alert.Config{Drops: []alert.Drop{{Name: "dead", For: 3 * time.Second, BaselineQPS: 100}}})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 3100*ms)
		defer cancel()
		w.Watch(ctx, nil)
		assert.Len(t, w.Firing(), 1)
	})
}

func TestEachChangeGoesToOneCaller(t *testing.T) {
	r := newReplay(t, alert.Config{Percentiles: alert.DefaultPercentiles()}, availability(0.999))
	var wg sync.WaitGroup
	events := make(chan alert.Event, 1000)
	for range 4 {
		wg.Go(func() {
			for range 50 {
				r.send(1, ms, span.Error)
				for _, e := range r.CheckAt(r.now) {
					events <- e
				}
				r.Firing()
			}
		})
	}
	wg.Wait()
	assert.Len(t, events, 3)
	assert.Empty(t, r.CheckAt(r.now.Add(-day)), "time does not run backwards")
	assert.Len(t, r.Firing(), 3)
}

func TestNils(t *testing.T) {
	assert.Empty(t, (*alert.Watcher)(nil).Firing())
	assert.NotPanics(t, func() { newReplay(t, alert.Config{Percentiles: alert.DefaultPercentiles()}).Observe(nil) })
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	evaluator, err := slo.NewEvaluator(slo.Config{Objectives: []slo.Objective{availability(0.999)}})
	require.NoError(t, err)
	burn := func(edit func(*alert.Burn)) alert.Config {
		return alert.Config{Evaluator: evaluator, Burns: func(o slo.Objective) []alert.Burn {
			burns := alert.DefaultBurns(o)
			edit(&burns[0])
			return burns
		}}
	}
	percentile := func(edit func(*alert.Percentile)) alert.Config {
		list := alert.DefaultPercentiles()
		edit(&list[0])
		return alert.Config{Percentiles: list}
	}
	for want, cfg := range map[string]alert.Config{
		`"up/": name must be`:               burn(func(b *alert.Burn) { b.Name = "" }),
		`"up/slow_burn": another alert has`: burn(func(b *alert.Burn) { b.Name = "slow_burn" }),
		"short window is 2h0m0s":            burn(func(b *alert.Burn) { b.Short = 2 * time.Hour }),
		"short window is 0s":                burn(func(b *alert.Burn) { b.Short = 0 }),
		"long window is 744h0m0s":           burn(func(b *alert.Burn) { b.Long = 31 * day }),
		"factor is NaN":                     burn(func(b *alert.Burn) { b.Factor = math.NaN() }),
		"1000x can never fire":              burn(func(b *alert.Burn) { b.Factor = 1000 }),
		"confidence is 95":                  burn(func(b *alert.Burn) { b.Confidence = 95 }),
		"severity is 7":                     percentile(func(p *alert.Percentile) { p.Severity = 7 }),
		"target is 99":                      percentile(func(p *alert.Percentile) { p.Objective.Target = 99 }),
		"availability has no percentile":    percentile(func(p *alert.Percentile) { p.Objective = availability(0.9) }),
		"windows in a row is -1":            percentile(func(p *alert.Percentile) { p.Windows = -1 }),
		"window is 60ns":                    percentile(func(p *alert.Percentile) { p.Window = 60 }),
		"share is 50":                       {Drops: []alert.Drop{{Name: "d", Share: 50}}},
		"window is -1s":                     {Drops: []alert.Drop{{Name: "d", For: -time.Second}}},
		"baseline is +Inf":                  {Drops: []alert.Drop{{Name: "d", BaselineQPS: math.Inf(1)}}},
		"0.001 QPS can never fire":          {Drops: []alert.Drop{{Name: "d", BaselineQPS: 0.001}}},
		`"capacity_60": QPS is 0`:           {Loads: alert.CapacityLevels(0)},
	} {
		_, err := alert.New(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestEventForms(t *testing.T) {
	at := time.Date(2020, time.March, 1, 0, 0, 0, 0, time.UTC)
	e := alert.Event{Name: "a\nb", Severity: alert.Page, Since: at, At: at.Add(2 * time.Hour), Detail: "why"}
	assert.Regexp(t, `^page a\\nb resolved.* 2h\b.* why$`, e.String())

	var log strings.Builder
	slog.New(slog.NewTextHandler(&log, nil)).Info("alert", "e", e)
	assert.Contains(t, log.String(), `e.name="a\nb" e.severity=page e.state=resolved e.since=2020-03-01T00:00:00.000Z e.detail=why`)

	data, err := json.Marshal(e)
	require.NoError(t, err)
	assert.Contains(t, string(data), `"severity":"page"`)
	var back alert.Event
	require.NoError(t, json.Unmarshal(data, &back))
	assert.Equal(t, e, back)
	assert.ErrorContains(t, json.Unmarshal([]byte(`{"severity":"loud"}`), &back), `severity is "loud"`)
}

func busy(b *testing.B) *replay {
	cfg := alert.Config{Percentiles: alert.DefaultPercentiles(), Drops: alert.DefaultDrops(), Loads: alert.CapacityLevels(100)}
	r := newReplay(b, cfg, slo.DefaultObjectives()...)
	r.steady(6*time.Hour, 1)
	return r
}

func BenchmarkCheck(b *testing.B) {
	r := busy(b)
	b.ReportAllocs()
	for b.Loop() {
		r.send(10, ms, span.OK)
		r.wait(10 * time.Second)
	}
}

func BenchmarkObserve(b *testing.B) {
	r := busy(b)
	ctx, req := r.tracer.Start(b.Context(), "chat")
	span.Time(ctx, span.Queue).End()
	span.Time(ctx, span.Prefill).End()
	req.Chunk()
	rec := req.Peek()
	b.ReportAllocs()
	for b.Loop() {
		r.Observe(rec)
	}
}
