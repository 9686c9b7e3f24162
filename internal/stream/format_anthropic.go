package stream

// anthropic reads Anthropic's Messages API, and its older text completions.
func anthropic(v value, e *event) bool {
	e.partial = true
	switch string(v.get("type").text()) {
	case "message_start":
		message := v.get("message")
		e.starts, e.model = true, message.get("model").text()
		e.readUsage(message.get("usage"))
		e.usage.output = 0 // a placeholder, which would outlive a stream that is cut short
		return message.isObject()
	case "content_block_start":
		return e.readAnthropicBlock(v.get("content_block"))
	case "content_block_delta":
		return e.readAnthropicBlock(v.get("delta"))
	case "message_delta":
		reason := v.get("delta").get("stop_reason")
		e.finished = e.readFinishReason(reason)
		e.readUsage(v.get("usage"))
		return reason.exists() || e.following
	case "ping", "content_block_stop":
		return e.following
	case "message_stop":
		e.finished = true
		return e.following
	case "message":
		e.partial, e.finished = false, true
		e.model = v.get("model").text()
		e.readUsage(v.get("usage"))
		return v.get("content").isArray() && (v.get("stop_reason").exists() || e.usage != usage{})
	}
	completion, reason := v.get("completion"), v.get("stop_reason")
	if !completion.isString() || !reason.exists() {
		return false
	}
	e.model = v.get("model").text()
	e.finished = e.readFinishReason(reason)
	e.partial = !e.finished
	e.add(answer, completion.nonEmpty())
	return true
}

func (e *event) readAnthropicBlock(block value) bool {
	for member := range block.each {
		switch string(member.key()) {
		case "text", "content", "partial_json", "name":
			e.add(answer, member.nonEmpty())
		case "thinking":
			e.add(reasoning, member.nonEmpty())
		}
	}
	return block.isObject()
}
