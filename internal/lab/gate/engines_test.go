package gate_test

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
)

const (
	ms = time.Millisecond
	us = time.Microsecond
)

// A service is an engine, its traffic and its objectives.
type service struct {
	name       string
	server     latencytest.Simulation
	traffic    func(seed uint64) func() latencytest.Request
	objectives []slo.Objective

	// capacity is the most good requests a second that any fixed limit gets through, and healthy is a
	// load at which the engine meets its objectives with no gate. best is the best fixed limit at twice
	// the capacity, before and after the prompts double. TestFindTheReferences measures all three.
	capacity, healthy float64
	best              [2]int
}

func objective(m slo.Measure, budget slo.Budget) slo.Objective {
	return slo.Objective{Name: m.String(), Measure: m, Budget: budget, Target: 0.99}
}

func chat(seed uint64) func() latencytest.Request { return latencytest.Conversation(seed).Next }

// uniform returns traffic whose lengths are spread evenly over two ranges.
func uniform(input, output [2]int, stream bool) func(uint64) func() latencytest.Request {
	return func(seed uint64) func() latencytest.Request {
		rng := rand.New(rand.NewPCG(seed, 5))
		draw := func(r [2]int) int { return r[0] + rng.IntN(r[1]-r[0]+1) }
		return func() latencytest.Request {
			return latencytest.Request{InputTokens: draw(input), OutputTokens: draw(output), Stream: stream}
		}
	}
}

// fitted is a step time of the form that package engine fits.
var fitted = engine.StepTime{Base: 10 * ms, Per1kTokens: 40 * ms, Per1kPrefill: 50 * ms, Per1kContext: 100 * us}.For

// staircase pads each batch to a power of two, and its prefill grows faster than its prompts.
func staircase(decoding, prefill, _ int) time.Duration {
	padded := math.Exp2(math.Ceil(math.Log2(float64(max(decoding, 1)))))
	return 12*ms + time.Duration(padded)*300*us + time.Duration(math.Pow(float64(prefill), 1.2))*12*us
}

// thrashing gets less done in all once its context outgrows a cache of 40,000 tokens.
func thrashing(decoding, prefill, context int) time.Duration {
	over := float64(context) / 40_000
	return 10*ms + time.Duration(decoding)*100*us + time.Duration(prefill)*30*us + time.Duration(over*over*float64(8*ms))
}

var services = []service{
	{
		"linear, TTFT and TPOT",
		latencytest.Simulation{Step: fitted, Slots: 256, StepTokens: 2048, Jitter: 0.1}, chat,
		[]slo.Objective{objective(slo.TTFT, slo.Budget{Base: time.Second, Per1kInput: 100 * ms}), objective(slo.TPOT, slo.Budget{Base: 40 * ms})},
		7.4, 5.2, [2]int{48, 24},
	},
	{
		"a full KV cache, TTFT",
		latencytest.Simulation{Step: fitted, KVTokens: 60_000, StepTokens: 2048, Jitter: 0.1}, chat,
		[]slo.Objective{objective(slo.TTFT, slo.Budget{Base: 2 * time.Second})},
		6.7, 6, [2]int{37, 16},
	},
	{
		"staircase, TPOT",
		latencytest.Simulation{Step: staircase, Slots: 256, StepTokens: 4096, Jitter: 0.1}, chat,
		[]slo.Objective{objective(slo.TPOT, slo.Budget{Base: 50 * ms})},
		4.8, 3.4, [2]int{32, 24},
	},
	{
		"thrashing, total",
		latencytest.Simulation{Step: thrashing, StepTokens: 2048, Jitter: 0.1}, chat,
		[]slo.Objective{objective(slo.Total, slo.Budget{Base: time.Second, PerOutputToken: 40 * ms})},
		5.6, 5.1, [2]int{32, 16},
	},
	{
		"128 long answers, TTFT",
		latencytest.Simulation{Slots: 128, Preprocess: 300 * ms, Step: func(decoding, prefill, _ int) time.Duration {
			return 14*ms + time.Duration(decoding)*250*us + time.Duration(prefill)*20*us
		}},
		uniform([2]int{600, 2000}, [2]int{250, 850}, true),
		[]slo.Objective{objective(slo.TTFT, slo.Budget{Base: time.Second})},
		4.5, 4.1, [2]int{128, 128},
	},
	{
		"4 slots, TTFT",
		latencytest.Simulation{Slots: 4, StepTokens: 512, Jitter: 0.1, Step: func(decoding, prefill, _ int) time.Duration {
			return 8*ms + time.Duration(decoding)*2*ms + time.Duration(prefill)*200*us
		}},
		uniform([2]int{100, 700}, [2]int{30, 150}, true),
		[]slo.Objective{objective(slo.TTFT, slo.Budget{Base: 600 * ms})},
		2.1, 0.9, [2]int{4, 4},
	},
	{
		"no batching, total",
		latencytest.Simulation{Slots: 8, Prefill: 400 * us, Jitter: 0.3},
		uniform([2]int{200, 800}, [2]int{1, 1}, false),
		[]slo.Objective{objective(slo.ResponseTime, slo.Budget{Base: time.Second})},
		40.3, 36.2, [2]int{8, 8},
	},
	{
		"a tight TTFT that long prompts miss",
		latencytest.Simulation{Step: fitted, Slots: 256, StepTokens: 2048, Jitter: 0.1}, chat,
		[]slo.Objective{objective(slo.TTFT, slo.Budget{Base: 400 * ms})},
		7.8, 4.7, [2]int{72, 33},
	},
	{
		"a fixed total that long answers miss",
		latencytest.Simulation{Step: fitted, Slots: 256, StepTokens: 2048, Jitter: 0.1}, chat,
		[]slo.Objective{objective(slo.Total, slo.Budget{Base: 10 * time.Second})},
		5.9, 3, [2]int{51, 30},
	},
}
