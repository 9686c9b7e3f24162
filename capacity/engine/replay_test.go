package engine_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/internal/batching"
)

func TestStepTime(t *testing.T) {
	step := gpu().Step
	assert.Equal(t, 12*ms+8*ms, step.For(100, 0, 100_000), "a small step")
	assert.Equal(t, 80*ms+8*ms, step.For(100, 1900, 100_000), "a large step")

	cpu := engine.StepTime{Base: ms, Per1kTokens: 4 * time.Second, Per1kPrefill: time.Second}
	assert.Equal(t, ms+8*ms+50*ms, cpu.For(2, 50, 0), "prompt tokens that are cheaper than decoded ones")
}

func TestReplayByHand(t *testing.T) {
	model := &engine.Model{Step: engine.StepTime{Base: 10 * ms, Per1kTokens: time.Second}, Overhead: 5 * ms}
	requests := []engine.Request{
		{Start: time.Hour + 25*ms, InputTokens: 20, OutputTokens: 1},
		{Start: time.Hour, InputTokens: 30, CachedTokens: 20, OutputTokens: 4, FirstToken: -1},
		{Start: time.Hour, Shed: true},
	}
	times := func() (all []time.Duration) {
		for _, r := range served(t, model, requests) {
			all = append(all, (r.FirstToken - time.Hour).Round(time.Microsecond), (r.LastToken - time.Hour).Round(time.Microsecond))
		}
		return all
	}
	// Steps end at 20 (the prompt), 31, 62 (with the other prompt) and 73 ms.
	assert.Equal(t, []time.Duration{67 * ms, 67 * ms, 25 * ms, 78 * ms, 0, 0}, times())
	assert.EqualValues(t, -1, requests[1].FirstToken, "the argument is left as it was")

	// The step from 31 ms was planned at 20, so the other prompt waits for the one from 42.
	model.Lookahead = true
	assert.Equal(t, []time.Duration{78 * ms, 78 * ms, 25 * ms, 78 * ms, 0, 0}, times())
}

// stepByStep serves requests, which are in order, one step at a time and with any step time.
func stepByStep(requests []engine.Request, limits engine.Limits, stepTime func(batching.Step) time.Duration) []engine.Request {
	requests = slices.Clone(requests)
	scheduler := batching.Scheduler{Limits: batching.Limits(limits)}
	var now time.Duration
	for next := 0; next < len(requests) || !scheduler.Idle(); {
		if scheduler.Idle() {
			now = max(now, requests[next].Start)
		}
		for ; next < len(requests) && requests[next].Start <= now; next++ {
			r := requests[next]
			scheduler.Add(&batching.Sequence{ID: next, Input: r.InputTokens, Cached: r.CachedTokens, Output: r.OutputTokens})
		}
		now += stepTime(scheduler.Plan())
		scheduler.Finish(func(seq *batching.Sequence) {
			requests[seq.ID].LastToken = now
			if seq.Produced == 1 {
				requests[seq.ID].FirstToken = now
			}
		})
	}
	return requests
}

func TestReplayAgreesWithTakingEveryStep(t *testing.T) {
	for _, limits := range []engine.Limits{{}, {Sequences: 8}, {KVTokens: 20_000, StepTokens: 128}} {
		model := &engine.Model{Step: gpu().Step, Limits: limits}
		requests := chat(1, 150, 6)
		want := stepByStep(requests, limits, func(s batching.Step) time.Duration { return model.Step.For(s.Decoding, s.Prefill, s.Context) })
		for i, got := range served(t, model, requests) {
			require.InDelta(t, want[i].FirstToken, got.FirstToken, 1e4, "%+v, request %d", limits, i)
			require.InDelta(t, want[i].LastToken, got.LastToken, 1e4, "%+v, request %d", limits, i)
		}
	}
}

func TestMeanTPOTFollowsTheClosedForm(t *testing.T) {
	const a, b, c, rate = 0.010, 20e-6, 80e-9, 12.0
	model := &engine.Model{Step: engine.StepTime{Base: 10 * ms, Per1kTokens: 20 * ms, Per1kContext: 80 * time.Microsecond}}
	requests := served(t, model, chat(1, 10_000, rate))
	var work, steps, decoding float64
	for _, r := range requests {
		in, out := float64(r.InputTokens), float64(r.OutputTokens)
		work += b*(in+out) + c*out*(in+out/2)
		steps += out - 1
		decoding += (r.LastToken - r.FirstToken).Seconds()
	}
	utilization := work / requests[len(requests)-1].Start.Seconds()
	// Busy moments have more requests in them, so the mean over tokens is a little above that over steps.
	assert.InEpsilon(t, a/(1-utilization), decoding/steps, 0.06)
}

func TestOrderAndOriginDoNotMatter(t *testing.T) {
	requests := served(t, gpu(), chat(1, 300, 5))
	want := fit(t, requests, gpu().Limits)

	const unixEpoch = 56 * 365 * 24 * time.Hour
	for _, origin := range []time.Duration{unixEpoch, -unixEpoch} {
		moved := slices.Clone(requests)
		for i := range moved {
			moved[i].Start += origin
			moved[i].FirstToken += origin
			moved[i].LastToken += origin
		}
		rand.New(rand.NewPCG(1, 0)).Shuffle(len(moved), func(i, j int) { moved[i], moved[j] = moved[j], moved[i] })
		assert.Equal(t, want, fit(t, moved, gpu().Limits))
		assert.Equal(t, moved, served(t, gpu(), moved))
	}
}

func TestReplayRefusesWhatCannotRun(t *testing.T) {
	_, err := gpu().Replay([]engine.Request{{InputTokens: 1, OutputTokens: 1}, {InputTokens: 500_000, OutputTokens: 1}})
	assert.ErrorContains(t, err, "request 1")
	assert.ErrorContains(t, err, "400000")

	for _, model := range []*engine.Model{nil, {}, {Step: engine.StepTime{Base: ms, Per1kTokens: -1}}, {Step: gpu().Step, Limits: engine.Limits{Sequences: -1}}} {
		_, err := model.Replay(chat(1, 1, 1))
		assert.Error(t, err, "%+v", model)
	}
	assert.Empty(t, served(t, gpu(), nil))
}
