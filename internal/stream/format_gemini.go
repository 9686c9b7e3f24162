package stream

// gemini reads generateContent, of both the Gemini API and Vertex AI.
func gemini(v value, e *event) bool {
	counts, model := v.get("usageMetadata"), v.get("modelVersion")
	known := counts.isObject()
	for candidate := range v.get("candidates").each {
		parts, reason := candidate.get("content").get("parts"), candidate.get("finishReason")
		if !parts.isArray() && !reason.isString() && !known && !e.following {
			continue
		}
		known = true
		e.choice(candidate.get("index").count(), reason)
		for part := range parts.each {
			e.readGeminiPart(part)
		}
	}
	if v.get("promptFeedback").get("blockReason").nonEmpty() {
		known, e.finished = true, true
	}
	if !known {
		return false
	}
	e.countsOnly = e.begun == 0 && !e.finished && !e.following // as when an agent framework passes the usage on
	thoughts := counts.get("thoughtsTokenCount").count()
	e.model, e.id = model.text(), v.get("responseId").text()
	e.usage = usage{
		input:  addCounts(counts.get("promptTokenCount").count(), counts.get("toolUsePromptTokenCount").count()),
		cached: counts.get("cachedContentTokenCount").count(),
		output: addCounts(counts.get("candidatesTokenCount").count(), thoughts), reasoning: thoughts,
	}
	return true
}

// readGeminiPart takes a thought for a summary, which is all that Gemini shows of its reasoning.
func (e *event) readGeminiPart(part value) {
	generated := answer
	if part.get("thought").isTrue() {
		generated = summary
	}
	e.add(generated, part.get("text").nonEmpty() || part.get("functionCall").isObject() || part.get("toolCall").isObject() ||
		part.get("executableCode").isObject() || part.get("inlineData").isObject())
}
