package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Limits are the bounds that an engine was started with. A field of 0 is unknown, and is simulated as
// no limit. If a gate or a semaphore in front of the engine lets fewer requests run at once, give its
// slots as Sequences to get answers for the two together.
type Limits struct {
	Sequences  int `json:"sequences"`   // requests that run at once: vLLM's max_num_seqs, or llama.cpp's --parallel
	KVTokens   int `json:"kv_tokens"`   // the size of the KV cache, in tokens
	StepTokens int `json:"step_tokens"` // tokens that one step handles: vLLM's max_num_batched_tokens
}

func (l Limits) validate() error {
	if min(l.Sequences, l.KVTokens, l.StepTokens) < 0 {
		return fmt.Errorf("engine: the limits are %+v, want none negative, and 0 for unknown", l)
	}
	return nil
}

// A Model says how long an engine takes under any load. [Fit] learns one from traffic. A Model that is
// written by hand, with at least a Step.Base, can only replay and be simulated.
//
// Any number of goroutines may use a Model, as long as none changes it.
type Model struct {
	Step   StepTime `json:"step"`
	Limits Limits   `json:"limits"` // those that were given to Fit, and those that it detected

	// Overhead is the part of every TTFT that is spent outside the steps, as on tokenizing and the network.
	// A fitted Model takes a request to count against the Limits in that time, unless the traffic showed otherwise.
	Overhead time.Duration `json:"overhead_ns"`

	// Lookahead says that the engine plans each step while the one before it runs, so that an arrival
	// waits one step more.
	Lookahead bool `json:"lookahead"`

	// Backtest and Doubts say how far to trust the model. Fit sets them, and [Model.Replay] does not need them.
	Backtest Backtest `json:"backtest"`
	Doubts   []Doubt  `json:"doubts"`

	seen      fittedTraffic
	precision precision
}

// fittedTraffic describes the traffic that a Model was fitted on.
type fittedTraffic struct {
	Requests  int `json:"requests"`  // the requests whose decode spans were fitted
	Sequences int `json:"sequences"` // the most requests that ran at once
	KVTokens  int `json:"kv_tokens"` // the most tokens of context that running requests held between them
}

// precision is what the answers need to work out their ranges. Times are in seconds.
type precision struct {
	// These are the variances of the costs of a token and of a token of context, and their covariance.
	TokenVariance   float64 `json:"token_variance"`
	ContextVariance float64 `json:"context_variance"`
	Covariance      float64 `json:"covariance"`

	// PrefillCeiling is the most that a prompt token can cost, if the TTFTs did not show its cost.
	PrefillCeiling float64 `json:"prefill_ceiling"`

	// PeakWork is the highest load that was fitted, in seconds of costs.work a second, as a mean over Window.
	PeakWork float64 `json:"peak_work"`
	Window   float64 `json:"window"`

	TailGaps tailGaps `json:"tail_gaps"`

	// OverheadInSlot says that a request is taken to count against the limits during its Overhead.
	OverheadInSlot bool `json:"overhead_in_slot,omitempty"`
}

// maxCost bounds each part of a Model's times.
const maxCost = 24 * time.Hour

func (m *Model) validate() error {
	if m == nil {
		return errors.New("engine: the Model is nil")
	}
	s := m.Step
	times := []time.Duration{s.Base, s.Per1kTokens, s.Per1kPrefill, s.Per1kContext, m.Overhead}
	if s.Base == 0 || slices.Min(times) < 0 || slices.Max(times) > maxCost {
		return fmt.Errorf("engine: the step time is %+v and the overhead is %v, want each from 0 to 24h, and a Base above 0", s, m.Overhead)
	}
	return m.Limits.validate()
}
