package stream

import (
	"cmp"
	"time"
)

// Timing is an engine's own account of a request, in the order of events. Zero means not reported.
type Timing struct {
	Preprocess, Load, Queue, Prefill time.Duration
	Decode, Inference                time.Duration // Inference is prefill and decode together
}

// Or returns t with the times that it lacks taken from other.
func (t Timing) Or(other Timing) Timing {
	t = Timing{
		cmp.Or(t.Preprocess, other.Preprocess), cmp.Or(t.Load, other.Load), cmp.Or(t.Queue, other.Queue),
		cmp.Or(t.Prefill, other.Prefill), cmp.Or(t.Decode, other.Decode), cmp.Or(t.Inference, other.Inference),
	}
	if t.Prefill > 0 || t.Decode > 0 {
		t.Inference = 0
	}
	return t
}

// Tokens are a response's token counts. Zero means not reported.
type Tokens struct {
	Input, Cached  int // the cached ones are part of the input
	Output, Hidden int // the hidden ones are the part of the output that was reasoning and not streamed
}

func (t Tokens) plus(other Tokens) Tokens {
	return Tokens{addCounts(t.Input, other.Input), addCounts(t.Cached, other.Cached), addCounts(t.Output, other.Output), addCounts(t.Hidden, other.Hidden)}
}

// usage holds token counts as the APIs divide them, since a stream may report the parts at different times.
type usage struct {
	input                 int
	cacheRead, cacheWrite int // input that is counted apart from input
	cached                int // part of input
	output                int
	reasoning             int // part of output
}

// update replaces each count that later has. It does not add, since a stream's counts are running totals.
func (u *usage) update(later usage) {
	*u = usage{
		cmp.Or(later.input, u.input), cmp.Or(later.cacheRead, u.cacheRead), cmp.Or(later.cacheWrite, u.cacheWrite),
		cmp.Or(later.cached, u.cached), cmp.Or(later.output, u.output), cmp.Or(later.reasoning, u.reasoning),
	}
}

// tokens returns the counts as Tokens, with all reasoning taken to be hidden.
func (u *usage) tokens() Tokens {
	input := addCounts(u.input, u.cacheRead+u.cacheWrite)
	return Tokens{input, min(cmp.Or(u.cacheRead, u.cached), input), u.output, min(u.reasoning, u.output)}
}

// readUsage reads the usage object of OpenAI or Anthropic, which most other APIs have copied.
func (e *event) readUsage(v value) {
	if !v.isObject() {
		return
	}
	u := usage{input: v.get("prompt_tokens").count(), output: v.get("completion_tokens").or(v.get("output_tokens")).count()}
	cacheRead := v.get("cache_read_input_tokens").count()
	if u.input == 0 { // Anthropic's input_tokens leaves out the cache, and prompt_tokens never does
		u.input = v.get("input_tokens").count()
		u.cacheRead, u.cacheWrite = cacheRead, v.get("cache_creation_input_tokens").count()
	}
	u.cached = cmp.Or(v.get("cached_tokens").count(), v.get("prompt_cache_hit_tokens").count(), cacheRead)
	u.reasoning = v.get("reasoning_tokens").count()
	for details := range v.each { // their names vary, as in prompt_tokens_details and input_token_details
		u.cached = cmp.Or(u.cached, details.get("cached_tokens").count())
		u.reasoning = cmp.Or(u.reasoning, details.get("reasoning_tokens").or(details.get("thinking_tokens")).count())
	}

	switch total := v.get("total_tokens").count(); {
	case u.input == 0 && u.output == 0: // embedding and reranking produce no tokens
		u.input = total
	case u.reasoning > 0 && total == u.input+u.output+u.reasoning: // this server counts reasoning apart
		u.output = addCounts(u.output, u.reasoning)
	}
	e.usage.update(u)
}

// readEngineTimes reads what an engine that serves OpenAI's API adds to a response about its own time.
func (e *event) readEngineTimes(v value) {
	for member := range v.each {
		switch string(member.key()) {
		case "usage", "time_info": // Groq, Cerebras
			e.readTimes(member, time.Second, "queue_time", "prompt_time", "completion_time")
		case "x_groq":
			e.readTimes(member.get("usage"), time.Second, "queue_time", "prompt_time", "completion_time")
		case "metrics": // vLLM, whose first-token time starts when the request is scheduled
			e.readTimes(member, time.Millisecond, "queue_time_ms", "time_to_first_token_ms", "generation_time_ms")
		case "nvext": // Dynamo
			e.readTimes(member.get("timing"), time.Millisecond, "prefill_wait_time_ms", "prefill_time_ms", "")
		case "timings":
			e.readLlamaTimings(member)
		}
	}
}

// readTimes reads the members of v that have the given keys as the times of those stages.
func (e *event) readTimes(v value, unit time.Duration, queue, prefill, decode string) {
	read := Timing{Queue: v.get(queue).duration(unit), Prefill: v.get(prefill).duration(unit), Decode: v.get(decode).duration(unit)}
	e.timing = read.Or(e.timing)
}
