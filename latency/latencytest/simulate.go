package latencytest

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/internal/batching"
)

// errInjected is the failure of a request that Simulation.ErrorRate picked.
var errInjected = errors.New("latencytest: injected failure")

// A Simulation describes a model server for [Simulate]. The zero value is a fast one that does not
// batch: a median [Conversation] request takes 85 ms, and it holds about 125 of them a second.
// Negative times and counts are taken as zero.
type Simulation struct {
	Name string // the model's name in its answers; default "sim"

	// Slots is how many requests run at once; the rest wait, first come first served.
	// The default is 16, or no limit for a server that batches.
	Slots int

	// A server that does not batch takes these times, whatever the load.
	Prefill time.Duration // for each input token, default 20µs; the first output token follows
	Gap     time.Duration // between two output tokens, default 500µs

	// Step makes the server batch continuously, as vLLM does. It returns the time of one step, given
	// the number of sequences that get a token in it, the prompt tokens that it prefills, and the
	// tokens of context that those sequences read. A step takes at least a microsecond.
	Step       func(decoding, prefill, context int) time.Duration
	KVTokens   int // the size of a batching server's KV cache; 0 means no limit
	StepTokens int // the most tokens in one step, so longer prompts take several; 0 means no limit

	// Engine makes the server batch as an engine that was fitted to real traffic does. It supplies Step
	// and the three limits where those are zero, and its Overhead is added to Preprocess.
	Engine *engine.Model

	Preprocess  time.Duration // a stage before the queue
	Postprocess time.Duration // a stage after the slot is free again
	ColdStart   time.Duration // a "load" stage that holds every request until this long after the first
	Stall       time.Duration // a pause halfway through each answer

	Jitter    float64 // each request's times, or each step's, are scaled by a factor within 1 ± Jitter
	ErrorRate float64 // the share of requests that fail after prefill, before any output
	Seed      uint64  // for Jitter and ErrorRate; the same seed gives the same draws
}

// Simulate returns a Model that answers each request at the length that it asks for, with the times
// and limits of s. Under testing/synctest, call it inside the bubble.
func Simulate(s Simulation) *Model {
	s.Name = cmp.Or(s.Name, "sim")
	s.Prefill = cmp.Or(max(s.Prefill, 0), 20*time.Microsecond)
	s.Gap = cmp.Or(max(s.Gap, 0), 500*time.Microsecond)
	if e := s.Engine; e != nil {
		if s.Step == nil {
			s.Step = e.Step.For
		}
		s.Slots = cmp.Or(s.Slots, e.Limits.Sequences)
		s.KVTokens = cmp.Or(s.KVTokens, e.Limits.KVTokens)
		s.StepTokens = cmp.Or(s.StepTokens, e.Limits.StepTokens)
		s.Preprocess += e.Overhead
	}
	m := &Model{simulation: s, rng: rand.New(rand.NewPCG(s.Seed, 1))}
	if s.Step == nil {
		m.slots = make(chan struct{}, cmp.Or(max(s.Slots, 0), 16))
		return m
	}
	limits := batching.Limits{Sequences: max(s.Slots, 0), KVTokens: max(s.KVTokens, 0), StepTokens: max(s.StepTokens, 0)}
	m.batcher = newBatcher(limits, m.stepTime)
	m.batcher.lookahead = s.Engine != nil && s.Engine.Lookahead
	return m
}

// Change edits a simulated Model while it runs, to inject a fault. Its limits, its Engine, its seed and
// whether it batches stay as they were. A Model that plays scripts ignores the change.
func (m *Model) Change(edit func(*Simulation)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	step := m.simulation.Step
	edit(&m.simulation)
	if m.simulation.Step == nil {
		m.simulation.Step = step
	}
}

// simulatedAnswer writes the script for one request. The caller holds m.mu.
func (m *Model) simulatedAnswer(req Request) *answer {
	s := &m.simulation
	if m.loadedAt.IsZero() {
		m.loadedAt = time.Now().Add(s.ColdStart)
	}
	jittered := m.drawJitter()
	a := &answer{
		Script: Script{
			InputTokens:  max(req.InputTokens, 0),
			OutputTokens: cmp.Or(max(req.OutputTokens, 0), defaultOutput),
			Prefill:      jittered(s.Prefill),
			Gap:          jittered(s.Gap),
		},
		model: m, name: s.Name, token: word, simulated: true, cachedTokens: min(max(req.CachedTokens, 0), max(req.InputTokens, 0)),
		preprocess: jittered(s.Preprocess), postprocess: jittered(s.Postprocess), loadedAt: m.loadedAt,
	}
	if a.OutputTokens > 1 {
		a.Stall, a.StallAfter = max(s.Stall, 0), a.OutputTokens/2
	}
	if m.rng.Float64() < s.ErrorRate {
		a.Err = errInjected
	}
	return a
}

func (m *Model) stepTime(step batching.Step) time.Duration {
	m.mu.Lock()
	timeOf, jittered := m.simulation.Step, m.drawJitter()
	m.mu.Unlock()
	return max(jittered(timeOf(step.Decoding, step.Prefill, step.Context)), time.Microsecond)
}

// drawJitter returns a function that scales times by one random factor. The caller holds m.mu.
func (m *Model) drawJitter() func(time.Duration) time.Duration {
	factor := 1 + m.simulation.Jitter*(2*m.rng.Float64()-1)
	return func(d time.Duration) time.Duration { return max(scaled(d, factor), 0) }
}
