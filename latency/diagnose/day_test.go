package diagnose_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

var days = flag.Uint64("days", 1, "the number of seeds for the simulated days and their faults")

// eachDay runs a test in fake time, once for each seed.
func eachDay(t *testing.T, name string, test func(t *testing.T, seed uint64)) {
	t.Helper()
	for seed := range *days {
		t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, seed) }) })
	}
}

func TestAHealthyDayRaisesNothing(t *testing.T) {
	slow.Test(t)
	const healthyFor = 24 * time.Hour
	for _, service := range []workload{embeddings, chats, longStreams, oneAMinute} {
		eachDay(t, service.name, func(t *testing.T, seed uint64) {
			w := newWorld(t, service, seed, alert.Config{})
			for time.Since(w.began) < healthyFor {
				step := 5 * time.Minute // the length of the recent window
				if time.Since(w.began) < 15*time.Minute {
					step = 30 * time.Second // at first, only the quick requests have ended
				}
				w.run(step)
				require.Empty(t, w.unanswered(), "after %v", time.Since(w.began))
			}
			assert.Empty(t, w.events)
			rates := w.rec.Snapshot().Rates
			assert.InEpsilon(t, service.qps*healthyFor.Seconds(), w.started, 0.3)
			assert.Equal(t, w.started, rates.Ended+rates.InFlight, "each request is counted once")
		})
	}
}

func hang(s *script) { *s = script{firstChunk: never, end: never} }

// freeze stops a stream after one token, or an answer before it comes. The client leaves after a minute.
func freeze(s *script) {
	s.lastChunk, s.end, s.outcome = s.firstChunk, time.Minute, span.Canceled
}

// A fault is done to a share of the requests, and should be named by an alert and a finding.
type fault struct {
	name    string
	share   float64
	do      func(*script)
	alert   string
	finding diagnose.Rule
}

func (f fault) edit(s *script, luck float64) {
	if luck < f.share {
		f.do(s)
	}
}

func faults() []fault {
	return []fault{
		{"a third hang", 1.0 / 3, hang, "stuck_requests", diagnose.StuckRequests},
		{"all hang", 1, hang, "stuck_requests", diagnose.StuckRequests},
		{"a third freeze", 1.0 / 3, freeze, "abandoned_streams", diagnose.AbandonedStreams},
		{"40% are invalid", 0.4, func(s *script) { s.refuse(span.Invalid) }, "invalid_jump", diagnose.InvalidRequests},
		{"half are rejected", 0.5, func(s *script) { s.refuse(span.Rejected) }, "shed_load", diagnose.ShedLoad},
		{"half go to the fallback", 0.5, func(s *script) { s.class = "P1/degraded" }, "fallbacks", diagnose.Fallbacks},
		{"deferred jobs fail", 0.2, func(s *script) { s.postpone(span.Error) }, "deferred_failures", diagnose.DeferredFailures},
	}
}

func TestEachFaultIsNamedWithinFiveMinutesAndResolves(t *testing.T) {
	slow.Test(t)
	for _, service := range []workload{embeddings, chats, longStreams} {
		for _, f := range faults() {
			if f.finding == diagnose.AbandonedStreams && service.stream == 0 { // there is no stream to abandon
				f.alert, f.finding = "stuck_requests", diagnose.StuckRequests
			}
			eachDay(t, service.name+"/"+f.name, func(t *testing.T, seed uint64) {
				w := newWorld(t, service, seed, alert.Config{})
				w.run(30 * time.Minute)
				require.Empty(t, w.events)

				w.fault = f.edit
				onset := time.Now()
				found := func() bool { return slices.Contains(w.unanswered(), f.finding) }
				toFinding := w.until(5*time.Minute, 30*time.Second, found)
				w.run(15*time.Minute - toFinding)
				require.True(t, found(), "the finding lasts as long as the fault")
				require.True(t, w.firing(f.alert), "and so does the alert")
				toAlert := w.eventsOf(f.alert)[0].At.Sub(onset)

				w.mend()
				mended := time.Now()
				toClear := w.until(20*time.Minute, time.Minute, func() bool { return len(w.unanswered()) == 0 })
				w.run(25*time.Minute - toClear)
				events := w.eventsOf(f.alert)
				require.Len(t, events, 2, "it fires once and resolves once")
				toResolve := events[1].At.Sub(mended)
				t.Logf("alert after %v, finding after %v; resolved after %v, clear after %v", toAlert, toFinding, toResolve, toClear)
				assert.LessOrEqual(t, max(toAlert, toFinding), 5*time.Minute)
				assert.LessOrEqual(t, toResolve, 20*time.Minute, "in light traffic the window stretches to 16 minutes")
				assert.LessOrEqual(t, toClear, 7*time.Minute+service.stream, "a long stream is in the window from its end")
				assert.Contains(t, w.watcher.Resolved(), events[1])
			})
		}
	}
}

func TestRequestsThatNeverEndAtTenQPS(t *testing.T) {
	slow.Test(t)
	for _, f := range faults()[:2] {
		eachDay(t, f.name, func(t *testing.T, seed uint64) {
			service := chats
			service.qps = 10
			w := newWorld(t, service, seed, alert.Config{})
			w.fault = f.edit // from the start
			w.run(90 * time.Second)
			assert.True(t, w.firing("stuck_requests"))
			w.run(10 * time.Minute)
			snap := w.rec.Recent()
			assert.False(t, snap.Met())
			for _, status := range snap.Objectives {
				assert.NotContains(t, []slo.Verdict{slo.Met, slo.NoData}, status.Verdict)
			}
			first := diagnose.Findings(snap)[0]
			assert.Equal(t, diagnose.StuckRequests, first.Rule)
			assert.Equal(t, span.Inference, first.Stage)
			all, _ := snap.Stuck()
			assert.InEpsilon(t, f.share*10*11*60, all.Requests, 0.1)
			assert.Len(t, w.eventsOf("stuck_requests"), 1)
		})
	}
}

func TestTheSilenceOfAFrozenStreamIsAGap(t *testing.T) {
	eachDay(t, "chat", func(t *testing.T, seed uint64) {
		w := newWorld(t, chats, seed, alert.Config{})
		w.fault = faults()[2].edit
		w.run(5 * time.Minute)
		snap := w.rec.Recent()
		assert.InDelta(t, time.Minute, snap.Select("", "").LongestGap.Max(), float64(200*ms))
		assert.False(t, snap.Met())
		assert.True(t, w.firing("abandoned_streams"))
		assert.True(t, w.firing("stuck_requests"))
	})
}

func TestASlowFirstTokenAmongLongStreamsPagesWhenItHappens(t *testing.T) {
	slow.Test(t)
	for name, c := range map[string]struct {
		alerts        alert.Config
		page          string
		within, until time.Duration
	}{
		"the presets":      {alert.Config{}, "execution_p99", 5 * time.Minute, 12 * time.Minute},
		"burn rates alone": {alert.Config{Percentiles: []alert.Percentile{}}, "latency/medium_burn", 5 * time.Minute, time.Hour},
	} {
		eachDay(t, name, func(t *testing.T, seed uint64) {
			w := newWorld(t, longStreams, seed, c.alerts)
			w.run(30 * time.Minute)
			onset := time.Now()
			w.fault = func(s *script, _ float64) {
				if s.firstChunk != never {
					s.firstChunk += 5 * time.Second
				}
			}
			w.run(8 * time.Minute)
			w.mend()
			w.run(time.Hour)
			events := w.eventsOf(c.page)
			require.Len(t, events, 2, "the streams' ends do not page again")
			t.Logf("paged after %v, resolved after %v", events[0].At.Sub(onset), events[1].At.Sub(onset))
			assert.Equal(t, alert.Page, events[0].Severity)
			assert.LessOrEqual(t, events[0].At.Sub(onset), c.within)
			assert.LessOrEqual(t, events[1].At.Sub(onset), c.until)
		})
	}
}
