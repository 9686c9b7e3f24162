package engine_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/slow"
)

// assertPredicts checks a model's mean TTFT, TPOT and total on some traffic against those of the true engine.
func assertPredicts(t *testing.T, truth, model *engine.Model, requests []engine.Request, within float64) {
	t.Helper()
	errs := summarize(served(t, model, requests)).errorsAgainst(summarize(served(t, truth, requests)))
	mean, _ := errs.worst()
	assert.Less(t, mean, within, "%v\n%v", errs, model)
}

func TestFitFindsTheEngine(t *testing.T) {
	for _, lookahead := range []bool{false, true} {
		truth := gpu()
		truth.Lookahead = lookahead
		model := fit(t, served(t, truth, chat(1, 1000, 3)), truth.Limits)
		assert.InEpsilon(t, truth.Step.Base, model.Step.Base, 0.02)
		assert.InEpsilon(t, truth.Step.Per1kPrefill, model.Step.Per1kPrefill, 0.06)
		assert.InEpsilon(t, truth.Step.Per1kContext, model.Step.Per1kContext, 0.15)
		assert.InDelta(t, truth.Overhead, model.Overhead, float64(3*ms))
		assert.Equal(t, lookahead, model.Lookahead)
		assert.Empty(t, model.Doubts)
		assert.True(t, model.Backtest.HeldOut)
		assertPredicts(t, truth, model, chat(2, 1000, 10), 0.1)
		assertPredicts(t, truth, model, chat(3, 300, 100), 0.05)
	}
}

func TestFitFindsAnEngineOnACPU(t *testing.T) {
	truth := &engine.Model{
		Step:   engine.StepTime{Base: 2 * ms, Per1kTokens: 3 * time.Second, Per1kPrefill: 500 * ms},
		Limits: engine.Limits{Sequences: 4, KVTokens: 50_000, StepTokens: 2048},
	}
	model := fit(t, served(t, truth, chat(1, 500, 0.25)), truth.Limits)
	assert.InEpsilon(t, truth.Step.Per1kTokens, model.Step.Per1kTokens, 0.05)
	assertPredicts(t, truth, model, chat(2, 500, 0.55), 0.1)
}

func TestFitBearsWithMessyTraffic(t *testing.T) {
	slow.Test(t)
	for name, spoil := range map[string]func(r *engine.Request, random *rand.Rand){
		"jitter": func(r *engine.Request, random *rand.Rand) {
			r.FirstToken += nanos.FromSeconds(0.003 * random.ExpFloat64())
			r.LastToken = max(r.LastToken+nanos.FromSeconds(0.003*random.ExpFloat64()), r.FirstToken)
		},
		"a few slow readers": func(r *engine.Request, random *rand.Rand) {
			if random.IntN(50) == 0 {
				r.LastToken += r.LastToken - r.FirstToken
			}
		},
		"a third unstreamed": func(r *engine.Request, random *rand.Rand) {
			if random.IntN(3) == 0 {
				r.Unstreamed, r.FirstToken = true, 0
			}
		},
		"a tenth without an input count": func(r *engine.Request, random *rand.Rand) {
			if random.IntN(10) == 0 {
				r.InputTokens = 0
			}
		},
		"held by a gate": func(r *engine.Request, random *rand.Rand) {
			r.Held = nanos.FromSeconds(random.ExpFloat64())
			r.Start -= r.Held
		},
	} {
		t.Run(name, func(t *testing.T) {
			requests, random := served(t, gpu(), chat(1, 1500, 4)), rand.New(rand.NewPCG(1, 0))
			for i := range requests {
				spoil(&requests[i], random)
			}
			assertPredicts(t, gpu(), fit(t, requests, gpu().Limits), chat(2, 1000, 8), 0.12)
		})
	}
}

func TestCachedTokensCostNoPrefill(t *testing.T) {
	withPrefix := func(requests []engine.Request) []engine.Request {
		for i := range requests {
			requests[i].InputTokens += 4000
			requests[i].CachedTokens = 4000
		}
		return requests
	}
	model := fit(t, served(t, gpu(), withPrefix(chat(1, 1000, 2))), gpu().Limits)
	assertPredicts(t, gpu(), model, withPrefix(chat(2, 1000, 5)), 0.1)
}

// closedLoop returns requests of which that many are in the engine at all times.
func closedLoop(t *testing.T, workers int) []engine.Request {
	limited := gpu()
	limited.Limits.Sequences = workers
	requests := chat(1, 1000, 1e6)
	requests = served(t, limited, requests)
	ends := make([]time.Duration, len(requests))
	for i, r := range requests {
		ends[i] = r.LastToken - limited.Overhead
	}
	slices.Sort(ends)
	for i := workers; i < len(requests); i++ {
		requests[i].Start = ends[i-workers]
	}
	return requests
}

func TestConstantLoadIsFlaggedAndGivesNoNumber(t *testing.T) {
	for _, workers := range []int{1, 16} {
		requests := closedLoop(t, workers)
		model := fit(t, requests, gpu().Limits)
		assert.Contains(t, doubts(model), "constant_load", workers)
		_, err := model.Headroom(requests, engine.Question{})
		assert.ErrorIs(t, err, engine.ErrTooLittle)
		_, err = model.Forecast(requests, engine.Question{})
		assert.ErrorIs(t, err, engine.ErrTooLittle)
	}
}

func TestConstantLengthsAreFlaggedAndAnswerOnlyForThoseLengths(t *testing.T) {
	alike := func(requests []engine.Request) []engine.Request {
		for i := range requests {
			requests[i].InputTokens, requests[i].OutputTokens = 1500, 150
		}
		return requests
	}
	requests := served(t, gpu(), alike(chat(1, 1000, 3)))
	model := fit(t, requests, gpu().Limits)
	assert.Equal(t, []string{"constant_lengths", "unknown_prefill"}, doubts(model))
	assertPredicts(t, gpu(), model, alike(chat(2, 1000, 6)), 0.15)

	forecast, err := model.Forecast(requests, engine.Question{Growth: 2})
	require.NoError(t, err)
	assert.Subset(t, forecast.Doubts, model.Doubts)
	for _, q := range []engine.Question{{InputScale: 2}, {OutputScale: 2}, {CacheHits: 0.5}} {
		_, err = model.Headroom(requests, q)
		assert.ErrorIs(t, err, engine.ErrTooLittle)
	}
}

func TestPromptsThatNeverFillAStepAreFlagged(t *testing.T) {
	requests := chat(1, 500, 4)
	for i := range requests {
		requests[i].InputTokens = 1 + requests[i].InputTokens/10
	}
	assert.Contains(t, doubts(fit(t, served(t, gpu(), requests), gpu().Limits)), "unknown_prefill")
}

func TestUnknownLimitsAreFlaggedAndNotInvented(t *testing.T) {
	for seed := range uint64(5) {
		model := fit(t, served(t, gpu(), chat(seed, 500, 3)), engine.Limits{})
		assert.Contains(t, doubts(model), "unknown_limit")
		assert.Zero(t, model.Limits.Sequences)
		assert.Zero(t, model.Limits.KVTokens)
	}
}

func TestALimitThatHasBoundIsDetected(t *testing.T) {
	detect := func(limits engine.Limits) engine.Limits {
		truth := gpu()
		truth.Limits = limits
		model := fit(t, served(t, truth, chat(1, 1000, 4)), engine.Limits{})
		assert.Contains(t, doubts(model), "detected_limit")
		return model.Limits
	}
	assert.Equal(t, engine.Limits{Sequences: 14}, detect(engine.Limits{Sequences: 14}))
	assert.Equal(t, engine.Limits{StepTokens: 128}, detect(engine.Limits{StepTokens: 128}))
	kv := detect(engine.Limits{KVTokens: 18_000})
	assert.InEpsilon(t, 18_000, kv.KVTokens, 0.08)
	assert.Zero(t, kv.Sequences)
}

func TestTrafficThatTheModelDoesNotDescribeGivesNoNumber(t *testing.T) {
	slow := gpu()
	slow.Step.Base *= 2
	later := chat(2, 150, 2)
	for i := range later {
		later[i].Start += time.Hour
	}
	limited := gpu()
	limited.Limits.Sequences = 8
	uncounted := served(t, gpu(), chat(1, 500, 3))
	for i := range 400 {
		uncounted[i].InputTokens = 0
	}

	for name, c := range map[string]struct {
		requests []engine.Request
		want     string
	}{
		"the engine changed": {slices.Concat(served(t, gpu(), chat(1, 1000, 4)), served(t, slow, later)), "poor_fit"},
		"a wrong limit":      {served(t, limited, chat(1, 1000, 3.3)), "poor_fit"},
		"no input counts":    {uncounted, "unknown_sizes"},
		"few requests":       {served(t, gpu(), chat(1, 20, 3)), "few_requests"},
	} {
		model := fit(t, c.requests, gpu().Limits)
		assert.Contains(t, doubts(model), c.want, name)
		_, err := model.Headroom(chat(1, 100, 3), engine.Question{})
		assert.ErrorIs(t, err, engine.ErrTooLittle, name)
	}
}

func TestTheTrafficOfSeveralEnginesIsFlagged(t *testing.T) {
	small := gpu()
	small.Limits.Sequences = 12
	both := slices.Concat(served(t, small, chat(1, 300, 4)), served(t, small, chat(2, 300, 4)))
	assert.Contains(t, doubts(fit(t, both, small.Limits)), "mixed_traffic")

	named := served(t, gpu(), chat(1, 300, 4))
	named[0].SetModel("small")
	named[1].SetModel("large\n")
	model := fit(t, named, gpu().Limits)
	assert.Contains(t, doubts(model), "mixed_traffic")
	assert.NotContains(t, model.String(), "large\n")
}

func TestTooLittleTrafficIsAnError(t *testing.T) {
	short := served(t, gpu(), chat(1, 100, 3))
	for i := range short {
		short[i].OutputTokens = 8
	}
	for _, requests := range [][]engine.Request{nil, served(t, gpu(), chat(1, 7, 3)), short, {{Shed: true}}} {
		model, err := engine.Fit(requests, engine.Limits{})
		assert.ErrorIs(t, err, engine.ErrTooLittle)
		assert.Nil(t, model)
	}
}

func TestBadInputNamesTheRequest(t *testing.T) {
	for field, spoil := range map[string]func(r *engine.Request){
		"InputTokens":  func(r *engine.Request) { r.InputTokens = -1 },
		"CachedTokens": func(r *engine.Request) { r.CachedTokens = r.InputTokens + 1 },
		"OutputTokens": func(r *engine.Request) { r.OutputTokens = 0 },
		"FirstToken":   func(r *engine.Request) { r.FirstToken -= r.Start },
		"LastToken":    func(r *engine.Request) { r.LastToken = math.MaxInt64 },
		"Held":         func(r *engine.Request) { r.Held = time.Hour },
		"Start":        func(r *engine.Request) { *r = engine.Request{Start: math.MaxInt64, Shed: true} },
	} {
		requests := served(t, gpu(), chat(1, 50, 3))
		spoil(&requests[17])
		_, err := engine.Fit(requests, engine.Limits{})
		assert.ErrorContains(t, err, "request 17")
		assert.ErrorContains(t, err, field)
		assert.NotErrorIs(t, err, engine.ErrTooLittle)
	}
	_, err := engine.Fit(served(t, gpu(), chat(1, 50, 3)), engine.Limits{KVTokens: -1})
	assert.ErrorContains(t, err, "KVTokens:-1")
}

// FuzzFit turns each six bytes into a request. Whatever Fit makes of them must replay, and survive JSON.
func FuzzFit(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 0))
	seed := make([]byte, 6*40)
	for i := range seed {
		seed[i] = byte(random.Uint32())
	}
	f.Add(seed, uint8(4), uint8(0), uint8(0))
	f.Add(slices.Repeat([]byte{0, 0, 1, 0, 20, 0}, 40), uint8(0), uint8(0), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, sequences, kv, stepTokens uint8) {
		var requests []engine.Request
		var at time.Duration
		cubed := func(b byte) time.Duration {
			return time.Duration(b) * time.Duration(b) * time.Duration(b) * time.Microsecond
		}
		for b := range slices.Chunk(data[:min(len(data)/6, 60)*6], 6) {
			at += cubed(b[0])
			r := engine.Request{Start: at, InputTokens: int(b[3]), OutputTokens: 1 + int(b[4]), Shed: b[5] == 1, Unstreamed: b[5] == 2}
			r.FirstToken = at + cubed(b[1])
			r.LastToken = r.FirstToken + cubed(b[2])
			r.CachedTokens = min(int(b[5]), r.InputTokens)
			requests = append(requests, r)
		}
		model, err := engine.Fit(requests, engine.Limits{Sequences: int(sequences), KVTokens: 256 * int(kv), StepTokens: int(stepTokens)})
		if err != nil {
			require.ErrorIs(t, err, engine.ErrTooLittle)
			return
		}
		require.Equal(t, model, throughJSON(t, model))
		for _, r := range served(t, model, requests) {
			require.True(t, r.Start <= r.FirstToken && r.FirstToken <= r.LastToken, "%+v", r)
		}
	})
}
