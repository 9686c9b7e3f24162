package stream

import "github.com/inferlat/inferlat/span"

// mistralConversations reads Mistral's Conversations API. Its chat is OpenAI's.
func mistralConversations(v value, e *event) bool {
	if v.get("object").is("conversation.response") {
		e.finished = true
		e.readUsage(v.get("usage"))
		return true
	}
	e.partial, e.model = true, v.get("model").text()
	switch string(v.get("type").text()) {
	case "conversation.response.started":
		e.starts = true
	case "message.output.delta":
		content := v.get("content")
		e.add(answer, content.nonEmpty() || content.get("text").nonEmpty())
		e.add(reasoning, content.get("thinking").exists())
	case "function.call.delta":
		e.readFunction(v)
	case "conversation.response.done":
		e.finished = true
		e.readUsage(v.get("usage"))
	case "conversation.response.error":
		e.fail(span.Error, nil)
	default:
		return false
	}
	return true
}
