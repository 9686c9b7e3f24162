package stream

// bedrockConverse reads Amazon Bedrock's Converse API, and Nova, which answers Invoke in the same
// shapes. An event is an object whose key is its type, as Nova sends it and as [amazonFramer] makes it.
func bedrockConverse(v value, e *event) bool {
	if v.get("output").get("message").isObject() && v.get("stopReason").isString() {
		e.finished = e.readFinishReason(v.get("stopReason"))
		e.readConverseUsage(v.get("usage"))
		return true
	}
	e.partial = true
	body := v.first()
	switch string(body.key()) {
	case "messageStart":
		e.starts = true
	case "contentBlockStart":
		e.add(answer, body.get("start").get("toolUse").get("name").nonEmpty())
	case "contentBlockDelta":
		delta := body.get("delta")
		e.add(answer, delta.get("text").nonEmpty() || delta.get("toolUse").get("input").nonEmpty() || delta.get("image").isObject())
		e.add(reasoning, delta.get("reasoningContent").get("text").nonEmpty())
	case "contentBlockStop":
	case "messageStop":
		e.readFinishReason(body.get("stopReason"))
		e.finished = true
	case "metadata":
		e.readConverseUsage(body.get("usage"))
		return e.following
	default:
		return false
	}
	return body.isObject()
}

func (e *event) readConverseUsage(counts value) {
	e.usage = usage{
		input: counts.get("inputTokens").count(), output: counts.get("outputTokens").count(),
		cacheRead:  counts.get("cacheReadInputTokens").or(counts.get("cacheReadInputTokenCount")).count(),
		cacheWrite: counts.get("cacheWriteInputTokens").or(counts.get("cacheWriteInputTokenCount")).count(),
	}
}
