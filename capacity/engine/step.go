package engine

import (
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
)

// StepTime says how long one forward pass of an engine takes. A step that gives D sequences their
// next token, handles P prompt tokens and reads C tokens of context takes
//
//	max(Base + Per1kTokens x (D + P), Per1kPrefill x (D + P)) + Per1kContext x C
//
// with the counts in thousands. A small step is bound by reading the weights, and a large one by
// arithmetic. Where Per1kPrefill is below Per1kTokens, as on a CPU, prompt tokens cost only that.
type StepTime struct {
	Base         time.Duration `json:"base_ns"`           // every step pays it, whatever its size
	Per1kTokens  time.Duration `json:"per_1k_tokens_ns"`  // for the tokens in a small step
	Per1kPrefill time.Duration `json:"per_1k_prefill_ns"` // for the tokens in a large step; 0 is unknown
	Per1kContext time.Duration `json:"per_1k_context_ns"` // for the context that the decoding sequences read
}

// For returns the time of a step that gives decoding sequences a token each, handles prefill prompt
// tokens, and reads context tokens of those sequences' context.
func (s StepTime) For(decoding, prefill, context int) time.Duration {
	c := s.costs()
	seconds := c.compute(float64(decoding), float64(prefill)) + c.context*float64(context)
	return min(nanos.FromSeconds(seconds), maxSpan) // callers add it to a clock
}

// costs are a StepTime in seconds, for one step and for one token.
type costs struct{ base, token, prefill, context float64 }

func (s StepTime) costs() costs {
	return costs{
		base:    s.Base.Seconds(),
		token:   s.Per1kTokens.Seconds() / 1000,
		prefill: s.Per1kPrefill.Seconds() / 1000,
		context: s.Per1kContext.Seconds() / 1000,
	}
}

func (c costs) stepTime() StepTime {
	return StepTime{
		Base:         nanos.FromSeconds(c.base),
		Per1kTokens:  nanos.FromSeconds(c.token * 1000),
		Per1kPrefill: nanos.FromSeconds(c.prefill * 1000),
		Per1kContext: nanos.FromSeconds(c.context * 1000),
	}
}

// promptToken returns what a prompt token adds to a small step.
func (c costs) promptToken() float64 {
	if c.prefill > 0 {
		return min(c.token, c.prefill)
	}
	return c.token
}

// compute returns the time of a step, apart from reading its context.
func (c costs) compute(decoding, prefill float64) float64 {
	return max(c.base+c.token*decoding+c.promptToken()*prefill, c.prefill*(decoding+prefill))
}

// tokenCounts are the size of some requests, as a sum or as a mean, in the terms that their cost depends on.
type tokenCounts struct {
	prompt, output float64 // tokens that are handled
	context        float64 // tokens that are read, over all the steps of the answer
}

func countTokens(input, cached, output int) tokenCounts {
	in, out := float64(input), float64(output)
	return tokenCounts{prompt: float64(input - cached), output: out, context: out * (in + out/2)}
}

func (t tokenCounts) plus(other tokenCounts) tokenCounts {
	return tokenCounts{t.prompt + other.prompt, t.output + other.output, t.context + other.context}
}

func (t tokenCounts) times(factor float64) tokenCounts {
	return tokenCounts{t.prompt * factor, t.output * factor, t.context * factor}
}

func meanTokens(jobs []job) tokenCounts {
	var sum tokenCounts
	for i := range jobs {
		sum = sum.plus(jobs[i].tokens())
	}
	return sum.times(1 / float64(len(jobs)))
}

// work returns the seconds of the engine's time that requests of this size add. It leaves out the base
// cost of steps, which all running requests share. It is above 0 for any answer, so that loads can be
// compared by it.
func (c costs) work(t tokenCounts) float64 {
	return max(c.prefill, c.promptToken())*t.prompt + max(c.token, minBase)*t.output + c.context*t.context
}
