package latencyui_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/span"
)

func TestEveryUsefulMeasureHasARow(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	call{op: "chat", queue: 30 * ms, prefill: 20 * ms}.record(rec, time.Now())
	rec.Observe(&span.Record{Op: "chat", Total: time.Second, Outcome: span.Error, RTT: 7 * ms, Retransmits: 2})
	snap := rec.Snapshot()
	page := saved(t, snap)
	for _, m := range latency.Measures() {
		assert.Equal(t, m.Useful(snap.Select("", "")), len(page.all("#measure-"+m.Name)) == 1, m.Name)
	}
	assert.Equal(t, "round trip 1 7ms 7ms 7ms 7ms 7ms 7ms", page.text("#measure-rtt"))
	assert.Contains(t, page.text("#measures .facts"), "Retransmissions 2")
}

func TestResponseTimeByInputStandsBesideTheBudget(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	for range 30 {
		rec.Observe(&span.Record{Op: "chat", InputTokens: 100, Total: 150 * ms})
		rec.Observe(&span.Record{Op: "chat", InputTokens: 2000, Total: 300 * ms})
		rec.Observe(&span.Record{Op: "chat", InputTokens: 40_000, Total: 600 * ms})
	}
	page := saved(t, rec.Snapshot())
	assert.Equal(t, []string{"p50", "p50", "p50", "p99", "failed", "p99"}, page.values("#by-input circle", "class"),
		"the longest prompts are the slowest, but only the middle ones are over their budget")
	assert.Regexp(t, `budget 230ms\D*0%`, page.values("#by-input circle", "data-tip")[4])

	// The budget's line passes below the failed dot, and above the others. Down is up in SVG.
	number := func(s string) float64 {
		v, err := strconv.ParseFloat(strings.TrimSuffix(s, "%"), 64)
		require.NoError(t, err)
		return v
	}
	corners := strings.Split(page.values("#by-input .plot .allowed", "d")[0], "L")[1:]
	for _, dot := range page.all("#by-input circle")[3:] {
		nearest := corners[int(number(dot.attrs["cx"])/100*float64(len(corners)-1)+0.5)]
		budgetY := number(strings.Fields(nearest)[1]) / 10
		assert.Equal(t, dot.attrs["class"] == "failed", number(dot.attrs["cy"]) < budgetY)
	}

	unsized := newRecorder(t, latency.Config{})
	unsized.Observe(&span.Record{Total: ms})
	assert.Empty(t, saved(t, unsized.Snapshot()).all("#by-input"))
}

func TestAProgramThatAsksForAMissingSeriesGetsNone(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	call{op: "chat", model: "a"}.record(rec, time.Now())
	call{op: "chat", model: "b"}.record(rec, time.Now())
	for query, want := range map[string]int{"": 2, "op=chat": 2, "model=b": 1, "model=b&kind=served": 1, "kind=called": 0, "op=gone": 0} {
		var report struct{ Series []json.RawMessage }
		require.NoError(t, json.Unmarshal(get(latencyui.Handler(rec), "format=json&"+query).Body.Bytes(), &report))
		assert.Len(t, report.Series, want, query)
	}
}

func TestAResponseThatWasNotReadIsExplained(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	_, req := rec.Start(t.Context(), "chat")
	req.Note(span.UnreadBody)
	req.Infer(span.Inferred{Unread: true})
	req.End()
	snap := rec.Snapshot()
	assert.Contains(t, saved(t, snap).text("#anomalies"), span.UnreadBody.Advice())
	assert.Contains(t, snap.Slowest()[0].String(), "not read")
	facts := saved(t, snap).text("dl")
	assert.Contains(t, facts, "not fully read")
	assert.NotContains(t, facts, "not read", "a request says it once")
}
