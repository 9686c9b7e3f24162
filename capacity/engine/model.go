package engine

import (
	"errors"
	"fmt"
	"time"
)

// Limits are the bounds that an engine was started with. 0 is unknown, and is simulated as no limit.
type Limits struct {
	Sequences  int `json:"sequences"`   // that run at once: vLLM's max_num_seqs, or llama.cpp's --parallel
	KVTokens   int `json:"kv_tokens"`   // the size of the KV cache
	StepTokens int `json:"step_tokens"` // that one step handles: vLLM's max_num_batched_tokens
}

func (l Limits) validate() error {
	if min(l.Sequences, l.KVTokens, l.StepTokens) < 0 {
		return fmt.Errorf("engine: the limits are %+v, want none negative, and 0 for unknown", l)
	}
	return nil
}

// A Model says how long an engine takes under any load. [Fit] learns one from traffic. Any number of
// goroutines may use it, as long as none changes it.
type Model struct {
	Step   StepTime `json:"step"`
	Limits Limits   `json:"limits"` // those that were given, and those that were seen to bind

	// Overhead is the part of every TTFT that is spent outside the steps, as on tokenizing and the network.
	Overhead time.Duration `json:"overhead_ns"`

	// Lookahead says that the engine plans each step while the one before it runs, so that an arrival
	// waits one step more.
	Lookahead bool `json:"lookahead"`
}

func (m *Model) validate() error {
	if m == nil {
		return errors.New("engine: the Model is nil")
	}
	s := m.Step
	if s.Base <= 0 || min(s.Per1kTokens, s.Per1kPrefill, s.Per1kContext, m.Overhead) < 0 {
		return fmt.Errorf("engine: the step time is %+v and the overhead is %v, want a Base above 0 and nothing negative", s, m.Overhead)
	}
	return m.Limits.validate()
}
