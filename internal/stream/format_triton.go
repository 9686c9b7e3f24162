package stream

// triton reads the generate and infer routes of Triton and KServe. Their streams have no end marker.
func triton(v value, e *event) bool {
	model, text := v.get("model_name"), v.get("text_output")
	if !model.isString() || !text.exists() && !v.get("outputs").isArray() {
		return false
	}
	e.model, e.mayEnd = model.text(), true
	e.add(answer, text.nonEmpty() || text.first().nonEmpty())
	e.finished = e.readFinishReason(v.get("finish_reason").or(v.get("details").get("finish_reason")))
	e.usage.input = v.get("num_input_tokens").count() // from vLLM's backend, on request
	return true
}
