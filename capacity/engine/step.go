package engine

import "time"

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

// For returns the time of one step.
func (s StepTime) For(decoding, prefill, context int) time.Duration {
	c := s.costs()
	return duration(c.compute(float64(decoding), float64(prefill)) + c.context*float64(context))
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
		Base:         duration(c.base),
		Per1kTokens:  duration(c.token * 1000),
		Per1kPrefill: duration(c.prefill * 1000),
		Per1kContext: duration(c.context * 1000),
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

// A mix is the size of some requests, as a sum or as a mean, in the terms that their cost depends on.
type mix struct {
	prompt, output float64 // tokens that are handled
	context        float64 // tokens that are read, over all the steps of the answer
}

func mixOf(input, cached, output int) mix {
	in, out := float64(input), float64(output)
	return mix{prompt: float64(input - cached), output: out, context: out * (in + out/2)}
}

func (m mix) plus(other mix) mix {
	return mix{m.prompt + other.prompt, m.output + other.output, m.context + other.context}
}

func (m mix) times(factor float64) mix {
	return mix{m.prompt * factor, m.output * factor, m.context * factor}
}

func meanMix(jobs []job) mix {
	var sum mix
	for i := range jobs {
		sum = sum.plus(jobs[i].mix())
	}
	return sum.times(1 / float64(len(jobs)))
}

// work returns the engine's time that requests take for themselves, which is all but the base of the
// steps that they share. It is above 0 for any answer, so that loads can be compared by it.
func (c costs) work(m mix) float64 {
	return max(c.prefill, c.promptToken())*m.prompt + max(c.token, minBase)*m.output + c.context*m.context
}
