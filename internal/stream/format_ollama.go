package stream

import "time"

// ollama reads Ollama's chat and generate. Applications like the keys "content" and "done" too,
// so it also asks for the model's name, which Ollama always sends, or for its figures.
func ollama(v value, e *event) bool {
	done, model, message, response := v.get("done"), v.get("model"), v.get("message"), v.get("response")
	hasOutput := message.isObject() || response.isString()
	hasFigures := v.get("eval_count").isNumber() || v.get("eval_duration").isNumber()
	evident := hasFigures || model.isString() && hasOutput || e.following && (model.isString() || hasOutput)
	if !done.isBool() || !evident {
		return false
	}
	e.model = model.text()
	e.finished, e.partial = done.isTrue(), !done.isTrue()
	e.add(answer, response.nonEmpty() || message.get("content").nonEmpty())
	e.add(reasoning, v.get("thinking").nonEmpty() || message.get("thinking").nonEmpty())
	e.readToolCalls(message.get("tool_calls"))
	e.readOllamaFigures(v)
	return true
}

func (e *event) readOllamaFigures(v value) {
	e.usage = usage{input: v.get("prompt_eval_count").count(), output: v.get("eval_count").count()}
	e.timing = Timing{
		Load:    v.get("load_duration").duration(time.Nanosecond),
		Prefill: v.get("prompt_eval_duration").duration(time.Nanosecond),
		Decode:  v.get("eval_duration").duration(time.Nanosecond),
	}
}
