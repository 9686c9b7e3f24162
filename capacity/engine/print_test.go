package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/slo"
)

func doubtedModel() *engine.Model {
	m := gpu()
	m.Backtest = engine.Backtest{Requests: 61, TPOT: engine.Comparison{Measured: 100 * ms, Predicted: 93 * ms}}
	m.Doubts = []engine.Doubt{{Kind: "unknown_limit", Text: "A doubt.\x1b"}}
	return m
}

func TestEveryAnswerPrintsItsRangeAndHowFarToTrustIt(t *testing.T) {
	m := doubtedModel()
	headroom := &engine.Headroom{
		QPS: 4, Growth: 5, MaxQPS: engine.Range[float64]{Low: 7.5, Likely: 10, High: 12.5}, EndedBy: "tpot", Limit: "KVTokens",
		Instances: engine.Range[int]{Low: 2, Likely: 2, High: 3}, Slots: engine.Range[int]{Low: 56, Likely: 78, High: 88},
		Beyond: 2.73, Model: m, Doubts: m.Doubts,
	}
	forecast := &engine.Forecast{
		QPS: 8, Growth: 2, Beyond: 1.9, Model: m, Doubts: m.Doubts,
		TTFT: engine.Latencies{P99: engine.Range[time.Duration]{Low: 640 * ms, Likely: 855 * ms, High: engine.Unbounded}},
	}
	for text, figures := range map[string][]string{
		m.String():        {"10ms", "20µs", "80µs", "25000", "8ms", "128", "400000", "2048"},
		headroom.String(): {"2.5 (1.9 to 3.1)", "7.5 to 12.5", "tpot", "KV cache", "2 (2 to 3)", "20 QPS", "78", "56 to 88", "2.7 times"},
		forecast.String(): {"855ms (640ms to unbounded)", "1.9 times"},
	} {
		for _, figure := range append(figures, "61 requests", "-7%", `A doubt.\x1b`) {
			assert.Contains(t, text, figure)
		}
	}
}

func TestAForecastSaysMetOnlyIfItsWholeRangeIs(t *testing.T) {
	printed := func(high time.Duration) string {
		latency := engine.Range[time.Duration]{Low: 500 * ms, Likely: 800 * ms, High: high}
		standing := engine.ObjectiveForecast{Objective: objective("ttft", slo.TTFT, time.Second), Latency: latency, Budget: time.Second}
		return (&engine.Forecast{Objectives: []engine.ObjectiveForecast{standing}}).String()
	}
	assert.Contains(t, printed(time.Second), "is met")
	assert.NotContains(t, printed(time.Second+1), "is met")
}

func TestAnErrorThatRoundsToZeroHasNoSign(t *testing.T) {
	backtest := engine.Backtest{Requests: 61, TPOT: engine.Comparison{Measured: 1000 * ms, Predicted: 999 * ms}}
	assert.NotRegexp(t, `[-+]0%`, backtest.String())
}
