package stream

// embeddings reads the answers that have token counts and no generated text to stream: embeddings,
// reranking, whole images and transcripts, and the usage that an application sends among its own events.
func embeddings(v value, e *event) bool {
	e.countsOnly = true
	model, data := v.get("model"), v.get("data")
	e.model = model.text()
	switch {
	case v.get("predictions").isArray(): // Vertex AI
		for prediction := range v.get("predictions").each {
			e.usage.input = addCounts(e.usage.input, prediction.get("embeddings").get("statistics").get("token_count").count())
		}
		if counts := v.get("metadata").get("tokenMetadata"); counts.isObject() {
			e.usage = usage{input: counts.get("inputTokenCount").get("totalTokens").count(), output: counts.get("outputTokenCount").get("totalTokens").count()}
		}
	case v.get("embeddings").exists(), v.get("embedding").exists():
		e.readOllamaFigures(v)
		e.usage.update(usage{input: v.get("inputTextTokenCount").count()}) // Titan
		e.readUsage(v.get("usage"))
		return true
	case model.isString(), data.isArray(), v.get("results").isArray(), v.get("text").isString(), v.get("output").isObject():
		e.readUsage(v.get("usage"))
		e.readEngineTimes(v)
	}
	return e.usage != usage{} || data.first().get("embedding").exists()
}
