package stream

import "github.com/inferlat/inferlat/span"

// openAIChat reads OpenAI's chat and text completions, which most servers also speak.
func openAIChat(v value, e *event) bool {
	choices, object := v.get("choices"), string(v.get("object").text())
	e.partial = object == "chat.completion.chunk"
	known := e.partial || object == "chat.completion" || object == "text_completion"
	named := v.get("model").or(v.get("model_id"))
	if choices.isArray() {
		for choice := range choices.each {
			fromModel := e.readChatChoice(choice, named.isString())
			known = known || fromModel
		}
	}
	counts := v.get("usage").or(v.get("x_groq").get("usage"))
	if !known && !e.following {
		return false
	}
	e.model, e.id = named.text(), v.get("id").text()
	e.readUsage(counts)
	e.countUnlistedReasoning(counts)
	e.readEngineTimes(v)
	e.readError(v.get("x_groq"), true)
	return known || choices.isArray() || e.failure != span.OK || e.usage != usage{} || e.timing != Timing{}
}

// readChatChoice reports whether the choice is a model's, and not one in a quiz, say.
func (e *event) readChatChoice(choice value, namesModel bool) bool {
	delta, message, text, reason := choice.get("delta"), choice.get("message"), choice.get("text"), choice.get("finish_reason")
	isCompletion := text.isString() && (namesModel || e.following || choice.get("stop_reason").exists())
	if !delta.isObject() && !message.isObject() && !reason.exists() && !isCompletion {
		return false
	}
	// Perplexity sends both: the text so far in message, and what is new in delta.
	e.partial = e.partial || delta.isObject() && !message.isObject()
	e.readChatMessage(delta.or(message))
	e.add(answer, text.nonEmpty())
	e.choice(choice.get("index").count(), reason)
	e.readError(choice, true) // where OpenRouter puts a provider's
	return true
}

func (e *event) readChatMessage(message value) {
	for member := range message.each {
		switch string(member.key()) {
		case "content", "refusal":
			e.add(answer, member.nonEmpty())
			for part := range member.each { // Mistral sends a list
				e.add(answer, part.get("text").nonEmpty())
				e.add(reasoning, part.get("thinking").exists())
			}
		case "reasoning", "reasoning_content":
			e.add(reasoning, member.nonEmpty())
		case "reasoning_details":
			for detail := range member.each {
				e.add(reasoning, detail.get("text").nonEmpty())
				e.add(summary, detail.get("summary").nonEmpty())
			}
		case "tool_calls":
			e.readToolCalls(member)
		case "function_call":
			e.readFunction(member)
		case "audio":
			e.add(answer, member.get("transcript").nonEmpty() || member.get("data").nonEmpty())
		case "images":
			e.add(answer, member.first().exists())
		}
	}
	if e.out&summary != 0 { // OpenRouter repeats a summary as reasoning
		e.out &^= reasoning
	}
}

func (e *event) readToolCalls(calls value) {
	for call := range calls.each {
		e.readFunction(call.get("function").or(call.get("custom")))
	}
}

func (e *event) readFunction(function value) {
	e.add(answer, function.get("name").nonEmpty() || function.get("arguments").nonEmpty() || function.get("input").nonEmpty())
}

// countUnlistedReasoning takes what total_tokens has beyond input and output for reasoning, which
// Gemini reports in no other way here. Mistral's audio input and a cache can also make up that rest.
func (e *event) countUnlistedReasoning(counts value) {
	u := &e.usage
	rest := counts.get("total_tokens").count() - u.tokens().Input - u.output
	if rest <= 0 || u.input == 0 || u.reasoning > 0 || counts.get("prompt_audio_seconds").isNumber() ||
		rest == counts.get("cache_read_input_tokens").count()+counts.get("cache_creation_input_tokens").count() {
		return
	}
	u.output, u.reasoning = u.output+rest, rest
}
