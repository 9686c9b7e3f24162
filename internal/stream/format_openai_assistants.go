package stream

// openAIAssistants reads the runs of OpenAI's Assistants API. A run's usage sums that of its steps.
func openAIAssistants(v value, e *event) bool {
	switch string(v.get("object").text()) {
	case "thread.run":
		status := v.get("status")
		e.model, e.starts = v.get("model").text(), status.is("queued")
		e.finished = status.is("completed") || status.is("requires_action") || status.is("incomplete")
		e.readUsage(v.get("usage"))
		e.readStatus(status)
	case "thread.message.delta":
		e.partial = true
		for part := range v.get("delta").get("content").each {
			e.add(answer, part.get("text").get("value").nonEmpty() || part.get("refusal").nonEmpty())
		}
	case "thread.run.step.delta":
		e.partial = true
		calls := v.get("delta").get("step_details").get("tool_calls")
		e.readToolCalls(calls)
		for call := range calls.each {
			// A built-in tool has no name. The event that gives the call its id names the tool by its type.
			e.add(answer, call.get("id").nonEmpty() || call.get("code_interpreter").get("input").nonEmpty())
		}
	case "thread.run.step", "thread.message":
	default:
		return false
	}
	return true
}
