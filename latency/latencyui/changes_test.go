package latencyui_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/span"
)

func TestTheRecentWindowIsSetAgainstWhatCameBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{Window: 30 * time.Second})
		h := latencyui.Handler(rec)
		call{op: "chat", prefill: 20 * ms}.run(rec, 100)
		assert.Empty(t, view(t, h, "").all("#changes"), "nothing came before")

		call{op: "chat", prefill: 20 * ms}.run(rec, 800)
		assert.Contains(t, view(t, h, "").text("#no-causes"), "noise")

		call{op: "chat", prefill: 80 * ms}.run(rec, 280)
		page := view(t, h, "")
		assert.Regexp(t, `TTFT p50 20ms → (79\.\d|80)ms`, page.text(".changed div"))
		assert.Contains(t, page.texts("#causes .concern")[0], "prefill")
		assert.Empty(t, view(t, h, "window=all").all("#changes"))

		for i := range 4 {
			call{op: fmt.Sprint("op", i)}.record(rec, time.Now())
		}
		page = view(t, h, "")
		assert.Empty(t, page.all(".changed"), "many series are compared only on request")
		assert.NotEmpty(t, view(t, h, page.values("#compare", "href")[0]).all(".changed"))

		time.Sleep(time.Minute)
		call{op: "chat", prefill: time.Second}.run(rec, 3)
		assert.Contains(t, view(t, h, "").text("#no-causes"), "too few")
	})
}

func TestFailedRequestsAreNotEnoughToCompare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, latency.Config{Window: 30 * time.Second})
		for _, prefill := range []time.Duration{20 * ms, 200 * ms} {
			time.Sleep(2 * time.Minute)
			call{op: "chat", prefill: prefill}.run(rec, 15)
			call{op: "chat", outcome: span.Error}.run(rec, 85)
		}
		assert.Contains(t, view(t, latencyui.Handler(rec), "").text("#no-causes"), "too few")
	})
}
