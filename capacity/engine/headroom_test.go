package engine_test

import (
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/internal/batching"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/slo"
)

// learned returns a model of gpu, and the light traffic that it was fitted on.
var learned = sync.OnceValues(func() (*engine.Model, []engine.Request) {
	requests, _ := gpu().Replay(chat(1, 1500, 3))
	model, _ := engine.Fit(requests, gpu().Limits)
	return model, requests
})

func headroom(t *testing.T, m *engine.Model, traffic []engine.Request, q engine.Question) *engine.Headroom {
	t.Helper()
	h, err := m.Headroom(traffic, q)
	require.NoError(t, err)
	return h
}

func forecast(t *testing.T, m *engine.Model, traffic []engine.Request, q engine.Question) *engine.Forecast {
	t.Helper()
	f, err := m.Forecast(traffic, q)
	require.NoError(t, err)
	return f
}

func TestTheHighestRateIsWhereTheTrueEngineBeginsToMiss(t *testing.T) {
	model, traffic := learned()
	q := ask(objective("ttft", slo.TTFT, 2*time.Second), objective("tpot", slo.TPOT, 35*ms))
	q.Growth = 10
	h := headroom(t, model, traffic, q)
	assert.InEpsilon(t, 3, h.QPS, 0.05)
	assert.Equal(t, "tpot", h.EndedBy)
	assert.Empty(t, h.Limit)
	assert.Empty(t, h.Doubts)
	assert.InEpsilon(t, h.MaxQPS.Likely/h.QPS, h.Beyond, 0.25)
	assert.Equal(t, int(math.Ceil(10*h.QPS/h.MaxQPS.Likely)), h.Instances.Likely)
	assert.Equal(t, int(math.Ceil(10*h.QPS/h.MaxQPS.Low)), h.Instances.High)

	p99 := func(qps float64) float64 { return summarize(served(t, gpu(), chat(2, 10_000, qps)))[1][3] }
	assert.Less(t, p99(0.9*h.MaxQPS.Likely), 0.035)
	assert.Greater(t, p99(1.1*h.MaxQPS.Likely), 0.035)
	assert.Less(t, h.MaxQPS.Low, 0.9*h.MaxQPS.Likely)
	assert.Greater(t, h.MaxQPS.High, 1.05*h.MaxQPS.Likely)

	// With that many always in the engine, the requests that are let in just meet the objective.
	assert.LessOrEqual(t, summarize(closedLoop(t, h.Slots.Likely*9/10))[1][3], 0.035*1.1)
	assert.Greater(t, summarize(closedLoop(t, h.Slots.Likely*13/10))[1][3], 0.035)
}

func TestTheRangeHoldsAnEngineOfAnotherForm(t *testing.T) {
	slow.Test(t)
	// Its steps add up where the model takes the larger, and its batches get dearer as they grow.
	serve := func(requests []engine.Request) []engine.Request {
		return stepByStep(requests, gpu().Limits, func(s batching.Step) time.Duration {
			return nanos.FromSeconds(0.01 + 50e-6*math.Pow(float64(s.Decoding), 1.2) + 35e-6*float64(s.Prefill) + 50e-9*float64(s.Context))
		})
	}
	light := serve(chat(1, 600, 3))
	h := headroom(t, fit(t, light, gpu().Limits), light, ask(objective("tpot", slo.TPOT, 40*ms)))
	assert.Less(t, summarize(serve(chat(2, 2000, h.MaxQPS.Low)))[1][3], 0.040)
	assert.Greater(t, summarize(serve(chat(2, 2000, h.MaxQPS.High)))[1][3], 0.040)
}

func TestForecastAgreesWithTheTrueEngine(t *testing.T) {
	model, traffic := learned()
	f := forecast(t, model, traffic, engine.Question{Growth: 2.5})
	truth := summarize(served(t, gpu(), chat(2, 10_000, f.QPS)))
	for i, l := range []engine.Latencies{f.TTFT, f.TPOT, f.Total} {
		for k, r := range []engine.Range[time.Duration]{l.Mean, l.P50, l.P90, l.P99} {
			assert.InEpsilon(t, truth[i][k], r.Likely.Seconds(), 0.15, "measure %d, figure %d", i, k)
			assert.True(t, r.Low.Seconds() < truth[i][k] && truth[i][k] < r.High.Seconds(), "%v is not in %v", truth[i][k], r)
		}
	}
	assert.InDelta(t, 1, forecast(t, model, traffic, engine.Question{}).Beyond, 0.1)
}

func TestAShortRecordingDoesNotHideAnOverload(t *testing.T) {
	model, traffic := learned()
	// These 40 requests alone would be served within seconds, however fast they came.
	f := forecast(t, model, traffic[:40], engine.Question{Growth: 10})
	assert.True(t, f.Overloaded)
	assert.Equal(t, engine.Unbounded, f.TTFT.P50.Likely)
	assert.Equal(t, engine.Unbounded, f.Objectives[0].Latency.Likely)
	assert.NotContains(t, f.String(), "is met")
}

func TestWhatEndsTheHighestRate(t *testing.T) {
	slow.Test(t)
	model, traffic := learned()
	with := func(limits engine.Limits, q engine.Question) *engine.Headroom {
		limited := *model
		limited.Limits = limits
		return headroom(t, &limited, traffic, q)
	}
	ttft := ask(objective("ttft", slo.TTFT, time.Second))

	h := with(engine.Limits{Sequences: 16, KVTokens: 400_000, StepTokens: 2048}, ttft)
	assert.Equal(t, [2]string{"ttft", "Sequences"}, [2]string{h.EndedBy, h.Limit})
	assert.Equal(t, 16, h.Slots.Likely)

	h = with(engine.Limits{Sequences: 128, KVTokens: 30_000, StepTokens: 2048}, ttft)
	assert.Equal(t, [2]string{"ttft", "KVTokens"}, [2]string{h.EndedBy, h.Limit})

	// One at a time, the engine finishes one request in each mean total.
	serial := engine.Limits{Sequences: 1, KVTokens: 400_000, StepTokens: 2048}
	h = with(serial, engine.Question{Objectives: []slo.Objective{}})
	assert.Equal(t, [2]string{"", "Sequences"}, [2]string{h.EndedBy, h.Limit})
	assert.InEpsilon(t, 1/summarize(closedLoop(t, 1))[2][0], h.MaxQPS.Likely, 0.05)

	h = with(serial, ask(objective("impossible", slo.TPOT, 5*ms)))
	assert.Equal(t, "impossible", h.EndedBy)
	assert.Zero(t, h.MaxQPS)
	assert.Equal(t, engine.Range[int]{Low: math.MaxInt32, Likely: math.MaxInt32, High: math.MaxInt32}, h.Instances)
	assert.Zero(t, h.Slots)
	assert.Empty(t, h.Limit)
	assert.Contains(t, h.String(), "none")
}

func TestAnUnknownLimitIsInTheRange(t *testing.T) {
	slow.Test(t)
	truth := gpu()
	truth.Limits.Sequences = 26
	traffic := served(t, truth, chat(1, 500, 3))
	q := ask(objective("ttft", slo.TTFT, time.Second))
	known := headroom(t, fit(t, traffic, truth.Limits), traffic, q)
	unknown := headroom(t, fit(t, traffic, engine.Limits{}), traffic, q)
	assert.Greater(t, unknown.MaxQPS.Likely, 1.5*known.MaxQPS.Likely, "the limit has not bound, so it cannot be seen")
	assert.Less(t, unknown.MaxQPS.Low, known.MaxQPS.Likely)
	assert.Subset(t, unknown.Doubts, unknown.Model.Doubts)
}

func TestAnObjectiveThatIsMissedTodayHasNoLikelyHeadroom(t *testing.T) {
	slow.Test(t)
	// One request in 30 loses 2 s before it gets to the engine, which the means hardly show.
	_, traffic := learned()
	traffic = slices.Clone(traffic)
	for i := 0; i < len(traffic); i += 30 {
		traffic[i].Start -= 2 * time.Second
	}
	model := fit(t, traffic, gpu().Limits)
	require.Equal(t, []string{"long_tail"}, doubts(model))

	p99 := objective("ttft", slo.TTFT, time.Second)
	h := headroom(t, model, traffic, ask(p99))
	assert.Zero(t, h.MaxQPS.Likely)
	assert.Greater(t, h.MaxQPS.High, h.QPS, "the cause may pass")
	today := forecast(t, model, traffic, ask(p99))
	assert.InEpsilon(t, summarize(traffic)[0][3], today.TTFT.P99.Likely.Seconds(), 0.05)

	p90 := p99
	p90.Target = 0.9
	assert.Greater(t, headroom(t, model, traffic, ask(p90)).MaxQPS.Low, h.QPS)
}

func TestAConstantDelayIsNotTakenForPrefill(t *testing.T) {
	// Prompts that took 300 ms of the engine's time would have stalled the other answers, and none was.
	truth := gpu()
	truth.Step, truth.Overhead = engine.StepTime{Base: 14 * ms, Per1kTokens: 250 * ms, Per1kPrefill: 1}, 300*ms
	traffic := served(t, truth, chat(1, 600, 3))
	h := headroom(t, fit(t, traffic, truth.Limits), traffic, ask(objective("ttft", slo.TTFT, time.Second)))
	assert.Contains(t, doubts(h.Model), "unknown_prefill")
	assert.InEpsilon(t, 13, h.MaxQPS.Likely, 0.1, "128 answers of 205 tokens at 46 ms a step end at 13.6 a second")
	assert.Greater(t, h.MaxQPS.Low, 2*h.QPS)
}

func TestOtherLengthsAndCacheHits(t *testing.T) {
	model, traffic := learned()
	for name, c := range map[string]struct {
		q      engine.Question
		change func(r *engine.Request)
	}{
		"longer prompts": {engine.Question{InputScale: 3}, func(r *engine.Request) { r.InputTokens *= 3 }},
		"longer answers": {engine.Question{OutputScale: 2}, func(r *engine.Request) { r.OutputTokens *= 2 }},
		"cache hits":     {engine.Question{CacheHits: 0.5}, func(r *engine.Request) { r.CachedTokens = r.InputTokens / 2 }},
	} {
		changed := slices.Clone(traffic)
		for i := range changed {
			c.change(&changed[i])
		}
		f, truth := forecast(t, model, traffic, c.q), summarize(served(t, gpu(), changed))
		assert.InEpsilon(t, truth[0][0], f.TTFT.Mean.Likely.Seconds(), 0.1, name)
		assert.InEpsilon(t, truth[1][0], f.TPOT.Mean.Likely.Seconds(), 0.1, name)
	}
}

func TestShedRequestsAreDemandAndPausesAreNot(t *testing.T) {
	model, traffic := learned()
	want := forecast(t, model, traffic, engine.Question{Growth: 2})

	changed := slices.Clone(traffic)
	for i := range changed {
		if i > 700 {
			changed[i].Start += 8 * time.Hour
		}
		if i%2 == 1 {
			changed[i] = engine.Request{Start: changed[i].Start, Shed: true}
		}
	}
	got := forecast(t, model, changed, engine.Question{Growth: 2})
	assert.InEpsilon(t, want.QPS, got.QPS, 0.01)
	assert.InEpsilon(t, want.TPOT.Mean.Likely, got.TPOT.Mean.Likely, 0.05)
	assert.Len(t, got.Doubts, len(want.Doubts)+2)
}

func TestObjectivesJudgeTheRequestsThatTheyPick(t *testing.T) {
	model, traffic := learned()
	traffic = slices.Clone(traffic)
	for i := range traffic {
		traffic[i].SetOp("chat")
		if i%4 == 0 {
			traffic[i].SetOp("summary")
			traffic[i].Unstreamed = true
		}
	}
	on := func(op string, measure slo.Measure) slo.Objective {
		return slo.Objective{Name: op, Op: op, Measure: measure, Budget: slo.Budget{Base: time.Second}, Target: 0.5}
	}
	f := forecast(t, model, traffic, ask(
		on("chat", slo.ResponseTime), on("summary", slo.ResponseTime),
		on("summary", slo.TTFT), on("embed", slo.Total), on("chat", slo.LongestGap), slo.DefaultObjectives()[1],
	))
	require.Len(t, f.Objectives, 2)
	assert.InEpsilon(t, f.TTFT.P50.Likely, f.Objectives[0].Latency.Likely, 0.1, "a stream's response time is its TTFT")
	assert.InEpsilon(t, f.Total.P50.Likely, f.Objectives[1].Latency.Likely, 0.1, "and any other's is its total")
	assert.Len(t, f.Doubts, 3, "one for each objective that is left out")
}

func TestTheCurveCrossesTheBudgetAtTheHighestRate(t *testing.T) {
	slow.Test(t)
	model, traffic := learned()
	growing := slo.Objective{Name: "ttft", Budget: slo.Budget{Base: 400 * ms, Per1kInput: 100 * ms}, Target: 0.99}
	h := headroom(t, model, traffic, ask(growing))
	var rates []float64
	for _, f := range h.Curve() {
		rates = append(rates, f.QPS)
		standing := f.Objectives[0]
		assert.InEpsilon(t, 502*ms, standing.Budget, 0.02)
		assert.Equal(t, f.QPS <= h.MaxQPS.Likely, standing.Latency.Likely <= standing.Budget, "%v", f)
	}
	assert.IsIncreasing(t, rates)
	assert.Subset(t, rates, []float64{h.QPS, h.MaxQPS.Likely})
	assert.Nil(t, throughJSON(t, h).Curve())
}

func TestNoiseThatHidesTheCostOfLoadGivesNoNumber(t *testing.T) {
	traffic := served(t, gpu(), chat(1, 60, 0.2))
	for i := range traffic {
		r := &traffic[i]
		r.LastToken = r.FirstToken + nanos.Round(float64(r.LastToken-r.FirstToken)*(1+0.15*math.Sin(float64(i)/3)))
	}
	model := fit(t, traffic, gpu().Limits)
	require.Empty(t, model.Doubts)
	_, err := model.Headroom(traffic, engine.Question{})
	assert.ErrorIs(t, err, engine.ErrTooLittle)
	_, err = model.Forecast(traffic, engine.Question{Growth: 20})
	assert.ErrorIs(t, err, engine.ErrTooLittle)
}

func TestBadQuestions(t *testing.T) {
	model, traffic := learned()
	for want, q := range map[string]engine.Question{
		"Growth":      {Growth: -1},
		"InputScale":  {InputScale: math.NaN()},
		"OutputScale": {OutputScale: math.Inf(1)},
		"CacheHits":   {CacheHits: 50},
		"target":      ask(slo.Objective{Name: "ttft", Target: 99}),
		"KV cache":    {InputScale: 1000},
	} {
		_, err := model.Headroom(traffic, q)
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, engine.ErrTooLittle)
	}

	together := slices.Repeat([]engine.Request{{InputTokens: 10, OutputTokens: 10}}, 100)
	unsized := slices.Repeat([]engine.Request{{Shed: true}}, 100)
	for _, little := range [][]engine.Request{nil, traffic[:29], together, unsized} {
		_, err := model.Headroom(little, engine.Question{})
		assert.ErrorIs(t, err, engine.ErrTooLittle)
	}
	_, err := gpu().Headroom(traffic, engine.Question{})
	assert.ErrorIs(t, err, engine.ErrTooLittle, "a model that was not fitted has no backtest")
}

func TestHeadroomNeedsOneOfItsObjectives(t *testing.T) {
	model, traffic := learned()
	traffic = slices.Clone(traffic[:200])
	for i := range traffic {
		traffic[i].SetOp("chat")
	}
	mistyped := objective("mistyped", slo.TTFT, time.Second)
	mistyped.Op = "caht"
	availability := slo.DefaultObjectives()[1]
	for _, o := range []slo.Objective{mistyped, objective("gap", slo.LongestGap, time.Second)} {
		_, err := model.Headroom(traffic, ask(availability, o))
		require.ErrorIs(t, err, engine.ErrTooLittle)
		require.ErrorContains(t, err, o.Name)
	}
	assert.Empty(t, headroom(t, model, traffic, ask(availability)).EndedBy)
	assert.Equal(t, "tpot", headroom(t, model, traffic, ask(mistyped, objective("tpot", slo.TPOT, 35*ms))).EndedBy)
}
