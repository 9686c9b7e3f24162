package stream

import (
	"cmp"
	"strconv"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
)

// A Header holds HTTP headers by their canonical names, as an http.Header does.
type Header map[string][]string

// First returns the first value of a header, whose name must be in canonical form.
func (h Header) First(name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func (h Header) count(name string) int {
	n, err := strconv.ParseUint(h.First(name), 10, 29)
	if err != nil {
		return 0
	}
	return int(n)
}

func (h Header) millis(name string) time.Duration { return max(Millis(h.First(name)), 0) }

// Millis reads a number of milliseconds from 0 to a day, and returns -1 for anything else.
func Millis(s string) time.Duration {
	ms, err := strconv.ParseFloat(s, 64)
	ns := ms * float64(time.Millisecond)
	if err == nil && ns >= 0 && ns <= float64(24*time.Hour) {
		return nanos.Round(ns)
	}
	return -1
}

// Figures are what a response's headers say of the model's work.
type Figures struct {
	Model  string
	Tokens Tokens
	Timing Timing
}

// Figures reads the headers of Amazon Bedrock, and of TGI and its embedding server. It returns nil if there are none.
func (h Header) Figures() *Figures {
	const bedrock = "X-Amzn-Bedrock-"
	if h.First(bedrock+"Input-Token-Count") != "" {
		u := usage{
			input: h.count(bedrock + "Input-Token-Count"), output: h.count(bedrock + "Output-Token-Count"),
			cacheRead: h.count(bedrock + "Cache-Read-Input-Token-Count"), cacheWrite: h.count(bedrock + "Cache-Write-Input-Token-Count"),
		}
		return &Figures{Tokens: u.tokens()}
	}
	if h.First("X-Queue-Time") == "" {
		return nil
	}
	return &Figures{
		Model:  h.First("X-Model-Id"),
		Tokens: Tokens{Input: h.count("X-Prompt-Tokens"), Output: h.count("X-Generated-Tokens")},
		Timing: Timing{
			Preprocess: cmp.Or(h.millis("X-Validation-Time"), h.millis("X-Tokenization-Time")),
			Queue:      h.millis("X-Queue-Time"), Inference: h.millis("X-Inference-Time"),
		},
	}
}

// With returns s with what it lacks taken from the figures of the headers.
func (s Summary) With(f *Figures) Summary {
	if f == nil {
		return s
	}
	s.Model = cmp.Or(s.Model, f.Model)
	s.Timing = s.Timing.Or(f.Timing)
	s.Input = cmp.Or(s.Input, f.Tokens.Input)
	s.Cached = cmp.Or(s.Cached, f.Tokens.Cached)
	s.Output = cmp.Or(s.Output, f.Tokens.Output)
	s.Known = s.Known || !s.Streamed && f.Tokens.Input > 0
	return s
}
