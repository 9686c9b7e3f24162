package stream

// watsonx reads text generation, embeddings and reranking of IBM's watsonx.ai. Its chat is OpenAI's.
func watsonx(v value, e *event) bool {
	model, results := v.get("model_id"), v.get("results")
	if !model.isString() || !results.isArray() {
		return false
	}
	e.model = model.text()
	e.usage.input = v.get("input_token_count").count()
	known := e.usage.input > 0
	for result := range results.each {
		known = known || result.get("generated_text").isString()
		e.add(answer, result.get("generated_text").nonEmpty())
		e.choice(0, result.get("stop_reason"))
		e.usage.input = addCounts(e.usage.input, result.get("input_token_count").count())
		e.usage.output = addCounts(e.usage.output, result.get("generated_token_count").count())
	}
	return known
}
