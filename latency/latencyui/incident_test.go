package latencyui_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

func tone(page *element) string { return page.values(".answer", "class")[0][len("answer "):] }

// The default objective leaves queue time out, so only the Timeline can date this.
func TestAQueueThatFailsNoRequestIsDated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		h := latencyui.Handler(rec)
		call{op: "chat", prefill: 20 * ms}.run(rec, 599)
		call{op: "chat", queue: time.Second, prefill: 20 * ms}.run(rec, 600)
		assert.Regexp(t, `00:01:00 .*still going on`, view(t, h, "").text("#when"))

		call{op: "chat", prefill: 20 * ms}.run(rec, 200)
		assert.NotContains(t, view(t, h, "").text("#when"), "Over since", "20 good seconds are too few")

		call{op: "chat", prefill: 20 * ms}.run(rec, 400)
		page := view(t, h, "")
		assert.Contains(t, page.text("#headline"), "Recovered")
		assert.Regexp(t, `00:01:00 .*Over since 00:02:00`, page.text("#when"))
	})
}

func TestOnlyTheRecentWindowRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		h := latencyui.Handler(rec)
		call{op: "chat"}.run(rec, 599)
		call{op: "chat", outcome: span.Error}.run(rec, 600)
		call{op: "chat"}.run(rec, 600)
		assert.Equal(t, "warn", tone(view(t, h, "")))
		for name, page := range map[string]*element{"since the start": view(t, h, "window=all"), "saved": saved(t, rec.Snapshot())} {
			assert.Equal(t, "bad", tone(page), name)
			assert.Regexp(t, `00:01:00 .*Over since 00:02:00`, page.text("#when"), name)
		}
		assert.NotContains(t, saved(t, rec.Snapshot()).text("#when"), "ago")

		call{op: "chat"}.run(rec, 3000)
		page := view(t, h, "")
		assert.Equal(t, "good", tone(page))
		assert.Regexp(t, `00:01:00.*Over since 00:02:00`, page.text("#when"), "it has left the window, but not the last hour")
	})
}

func TestALeakedRequestNeitherHidesNorDatesAnIncident(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		_, leaked := rec.Start(t.Context(), "chat")
		defer leaked.End()
		call{op: "chat"}.run(rec, 1199)
		call{op: "chat", outcome: span.Error}.run(rec, 300)
		page := view(t, latencyui.Handler(rec), "")
		assert.Regexp(t, `1 request stuck.*availability.* missed`, page.text("#headline"))
		assert.Contains(t, page.text("#when"), "00:02:00")

		call{op: "chat"}.run(rec, 600)
		assert.NotContains(t, view(t, latencyui.Handler(rec), "").text("#when"), "Over since")
	})
}

func TestTroubleThatCannotBeDatedIsNotGivenADate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pace := slo.Objective{Name: "pace", Measure: slo.TPOT, Target: 0.9, Budget: slo.Budget{Base: ms}}
		rec := newRecorder(t, latency.Config{Objectives: []slo.Objective{pace}})
		call{op: "chat"}.run(rec, 600)
		page := saved(t, rec.Snapshot())
		require.Equal(t, "bad", tone(page))
		assert.Empty(t, page.text("#when"), "a Timeline has no TPOT")
		assert.Contains(t, view(t, latencyui.Handler(rec), "").text("#when"), "still going on", "but the Evaluator does")
	})
}

func TestAQuietServiceIsJudgedWithItsPast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		h := latencyui.Handler(rec)
		for i := range 30 {
			time.Sleep(time.Minute)
			call{op: "chat"}.run(rec, 1)
			if i == 10 {
				assert.Equal(t, "none", tone(view(t, h, "")))
			}
		}
		assert.Equal(t, "good", tone(view(t, h, "")))
	})
}

func TestAnOldRecoveryDoesNotSpeakForANewAlert(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{})
		alerts, err := rec.NewWatcher(alert.Config{})
		require.NoError(t, err)
		go alerts.Watch(t.Context(), nil)
		h := latencyui.Handler(rec, latencyui.WithAlerts(alerts))
		call{op: "chat", outcome: span.Error}.run(rec, 300)
		call{op: "chat"}.run(rec, 12_000)
		require.Contains(t, view(t, h, "").text("#when"), "Over since")

		time.Sleep(4 * time.Minute) // the traffic has vanished
		page := view(t, h, "")
		require.Contains(t, page.text("#alerts"), "qps_drop")
		assert.NotContains(t, page.text(".answer"), "Over since")
		assert.NotContains(t, page.text(".answer"), "Recovered")
		assert.Regexp(t, `since 00:2[1-4]`, page.text("#when"))
	})
}

func TestTroubleIsShownBeforeTheWindowIsMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objective := slo.Objective{Name: "up", Measure: slo.Availability, Target: 0.9}
		rec := newRecorder(t, latency.Config{Objectives: []slo.Objective{objective}})
		call{op: "chat"}.run(rec, 1799)
		call{op: "chat", outcome: span.Error}.run(rec, 100)
		require.True(t, rec.Recent().Met())
		page := view(t, latencyui.Handler(rec), "")
		assert.Equal(t, "warn", tone(page))
		assert.Regexp(t, `00:03:00 .*still going on`, page.text("#when"))
	})
}
