package stream

// bedrockModels reads what Titan, Llama and Mistral answer to Amazon Bedrock's Invoke.
// The other models there speak a format of their own makers.
func bedrockModels(v value, e *event) bool {
	titan := v.get("results").first().or(v)
	mistral := v.get("outputs").first()
	titanEvident := titan.get("completionReason").exists() || v.get("inputTextTokenCount").exists() || e.following
	var text, reason value
	switch {
	case titan.get("outputText").isString() && titanEvident:
		text, reason = titan.get("outputText"), titan.get("completionReason")
		e.usage = usage{input: v.get("inputTextTokenCount").count(), output: titan.get("tokenCount").or(v.get("totalOutputTextTokenCount")).count()}
	case v.get("generation").isString() && v.get("generation_token_count").exists():
		text, reason = v.get("generation"), v.get("stop_reason")
		e.usage = usage{input: v.get("prompt_token_count").count(), output: v.get("generation_token_count").count()}
	case mistral.get("text").isString() && mistral.get("stop_reason").exists():
		text, reason = mistral.get("text"), mistral.get("stop_reason")
	default:
		return false
	}
	e.add(answer, text.nonEmpty())
	e.finished = e.readFinishReason(reason)
	return true
}

// readInvocationMetrics reads the counts that Bedrock adds to the last event of any model's stream,
// and reports whether they were there.
func (e *event) readInvocationMetrics(v value) bool {
	metrics := v.get("amazon-bedrock-invocationMetrics")
	if !metrics.isObject() {
		return false
	}
	e.finished = true
	e.usage.update(usage{
		input: metrics.get("inputTokenCount").count(), output: metrics.get("outputTokenCount").count(),
		cacheRead: metrics.get("cacheReadInputTokenCount").count(), cacheWrite: metrics.get("cacheWriteInputTokenCount").count(),
	})
	return true
}
