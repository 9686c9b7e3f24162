package stream

import "cmp"

// cohere reads both versions of Cohere's API: chat, generate, embed and rerank.
func cohere(v value, e *event) bool {
	if finished := v.get("is_finished"); finished.isBool() {
		return e.readCohere1Event(v, finished.isTrue())
	}
	isVersion2 := e.readCohere2Event(v)
	if isVersion2 {
		e.partial = true
		return true
	}
	counts, generation := v.get("meta").or(v.get("usage")), v.get("generations").first()
	e.readCohereCounts(counts)
	e.readFinishReason(v.get("finish_reason").or(generation.get("finish_reason")))
	e.finished = true
	return counts.get("billed_units").isObject() || generation.get("finish_reason").isString() ||
		v.get("generation_id").isString() && v.get("finish_reason").isString()
}

// readCohere1Event reads an object that has the key is_finished, and reports whether it is an event of version 1.
func (e *event) readCohere1Event(v value, finished bool) bool {
	kind := v.get("event_type")
	e.partial = true
	e.starts, e.finished = kind.is("stream-start"), finished
	switch {
	case finished:
		e.readFinishReason(v.get("finish_reason"))
		e.readCohereCounts(v.get("response").get("meta"))
	case kind.is("text-generation"), kind.is("tool-calls-chunk"), !kind.exists():
		call := v.get("tool_call_delta")
		e.add(answer, v.get("text").nonEmpty() || call.get("name").nonEmpty() || call.get("parameters").nonEmpty())
	}
	ownKind := isAnyOf(kind.text(), "stream-start", "text-generation", "tool-calls-chunk", "stream-end")
	fromBedrock := e.framed && v.get("index").isNumber() && v.get("text").isString() // which sends no event_type
	return ownKind || fromBedrock || e.following
}

// readCohere2Event reports whether v is an event of version 2. Their types are plain words, so
// they count only with the envelope that Cohere puts around their content.
func (e *event) readCohere2Event(v value) bool {
	delta := v.get("delta")
	message := delta.get("message")
	switch string(v.get("type").text()) {
	case "message-start":
		e.starts = message.isObject()
	case "content-start", "content-delta":
		e.add(answer, message.get("content").get("text").nonEmpty())
		e.add(reasoning, message.get("content").get("thinking").nonEmpty())
	case "tool-plan-delta":
		e.add(reasoning, message.get("tool_plan").nonEmpty())
	case "tool-call-start", "tool-call-delta":
		e.readFunction(message.get("tool_calls").get("function"))
	case "message-end":
		e.finished = true
		e.readCohereCounts(delta.get("usage"))
		known := e.readFinishReason(delta.get("finish_reason")) || e.following
		e.readError(delta, true)
		return known
	default:
		return false
	}
	return message.isObject()
}

// readCohereCounts prefers the tokens that the model saw to those that are billed, which leave out its template.
func (e *event) readCohereCounts(counts value) {
	seen, billed := counts.get("tokens"), counts.get("billed_units")
	e.usage = usage{
		input:  cmp.Or(seen.get("input_tokens").count(), billed.get("input_tokens").count()),
		output: cmp.Or(seen.get("output_tokens").count(), billed.get("output_tokens").count()),
		cached: counts.get("cached_tokens").count(), reasoning: seen.get("reasoning_tokens").count(),
	}
}
