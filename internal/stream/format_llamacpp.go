package stream

import (
	"cmp"
	"time"
)

// llamaCPP reads llama.cpp's own /completion.
func llamaCPP(v value, e *event) bool {
	stop, content := v.get("stop"), v.get("content")
	ownKeys := v.get("tokens_predicted").exists() || v.get("id_slot").exists() || v.get("slot_id").exists() || v.get("timings").isObject()
	if !stop.isBool() || !content.isString() || !ownKeys && !e.following {
		return false
	}
	e.model = v.get("model").text()
	e.finished, e.partial = stop.isTrue(), !stop.isTrue()
	e.add(answer, content.nonEmpty())
	e.usage = usage{input: v.get("tokens_evaluated").count(), output: v.get("tokens_predicted").count()}
	e.readLlamaTimings(v.get("timings"))
	return true
}

// readLlamaTimings reads the timings that llama.cpp adds to every format. Their counts stand in for missing usage.
func (e *event) readLlamaTimings(timings value) {
	e.readTimes(timings, time.Millisecond, "", "prompt_ms", "predicted_ms")
	u, cached := &e.usage, timings.get("cache_n").count()
	u.input = cmp.Or(u.input, addCounts(timings.get("prompt_n").count(), cached))
	u.cached = cmp.Or(u.cached, cached)
	u.output = cmp.Or(u.output, timings.get("predicted_n").count())
}
