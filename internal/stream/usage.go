package stream

import (
	"cmp"
	"time"
)

// Timing is an engine's own account of a request. Zero means not reported.
type Timing struct {
	Load, Queue, Prefill, Decode time.Duration
}

func (t *Timing) update(n Timing) {
	*t = Timing{cmp.Or(n.Load, t.Load), cmp.Or(n.Queue, t.Queue), cmp.Or(n.Prefill, t.Prefill), cmp.Or(n.Decode, t.Decode)}
}

// usage holds token counts as the APIs divide them. Zero means not reported.
type usage struct {
	prompt                       int // all input
	fresh, cacheRead, cacheWrite int // input in parts
	evaluated                    int // input according to llama.cpp's timings
	output, total                int
	reasoning                    int // part of output
	thoughts                     int // Gemini's reasoning, which is not
}

// update takes the counts that n has: a stream's later figures are running totals.
func (u *usage) update(n usage) {
	*u = usage{
		cmp.Or(n.prompt, u.prompt), cmp.Or(n.fresh, u.fresh), cmp.Or(n.cacheRead, u.cacheRead),
		cmp.Or(n.cacheWrite, u.cacheWrite), cmp.Or(n.evaluated, u.evaluated), cmp.Or(n.output, u.output), cmp.Or(n.total, u.total),
		cmp.Or(n.reasoning, u.reasoning), cmp.Or(n.thoughts, u.thoughts),
	}
}

// tokens returns all input, all output, and the part of the output that was reasoning.
func (u *usage) tokens() (in, out, thought int) {
	in, out = cmp.Or(u.prompt, u.fresh+u.cacheRead+u.cacheWrite, u.evaluated), u.output+u.thoughts
	if u.total-in == out+u.reasoning {
		out += u.reasoning // the total shows that this server counts reasoning apart
	}
	return in, out, min(cmp.Or(u.thoughts, u.reasoning), out)
}

// figures reads an object of token counts and times.
func (e *event) figures() {
	for key := range e.fields {
		e.tokenFigure(key)
		e.timeFigure(key)
	}
}

func (e *event) tokenFigure(key []byte) {
	u := &e.usage
	switch string(key) {
	case "prompt_tokens", "promptTokenCount", "input_length":
		u.prompt = e.count()
	case "prompt_n", "cache_n":
		u.evaluated = min(u.evaluated+e.count(), maxCount)
	case "input_tokens":
		u.fresh = e.count()
	case "cache_read_input_tokens":
		u.cacheRead = e.count()
	case "cache_creation_input_tokens":
		u.cacheWrite = e.count()
	case "completion_tokens", "output_tokens", "candidatesTokenCount", "generated_tokens", "predicted_n":
		u.output = e.count()
	case "total_tokens":
		u.total = e.count()
	case "thoughtsTokenCount":
		u.thoughts = e.count()
	case "reasoning_tokens":
		u.reasoning = e.count()
	case "completion_tokens_details", "output_tokens_details":
		for key := range e.fields {
			if string(key) == "reasoning_tokens" {
				u.reasoning = e.count()
			}
		}
	}
}

func (e *event) timeFigure(key []byte) {
	t := &e.timing
	switch string(key) {
	case "queue_time": // Groq, Cerebras
		t.Queue = e.duration(time.Second)
	case "prompt_time":
		t.Prefill = e.duration(time.Second)
	case "completion_time":
		t.Decode = e.duration(time.Second)
	case "queue_time_ms": // vLLM, whose first-token time starts when the request is scheduled
		t.Queue = e.duration(time.Millisecond)
	case "time_to_first_token_ms", "prompt_ms": // vLLM, llama.cpp
		t.Prefill = e.duration(time.Millisecond)
	case "generation_time_ms", "predicted_ms":
		t.Decode = e.duration(time.Millisecond)
	}
}

// topFigure reads the figures that Ollama and llama.cpp put at the top level.
func (e *event) topFigure(key []byte) {
	switch string(key) {
	case "prompt_eval_count", "tokens_evaluated":
		e.usage.prompt = e.count()
	case "eval_count", "tokens_predicted":
		e.usage.output = e.count()
	case "load_duration":
		e.timing.Load = e.duration(time.Nanosecond)
	case "prompt_eval_duration":
		e.timing.Prefill = e.duration(time.Nanosecond)
	case "eval_duration":
		e.timing.Decode = e.duration(time.Nanosecond)
	}
}
