package stream

// alephAlpha reads Aleph Alpha's completions and embeddings.
func alephAlpha(v value, e *event) bool {
	e.model = v.get("model_version").text()
	e.usage = usage{input: v.get("num_tokens_prompt_total").count(), output: v.get("num_tokens_generated").count()}
	switch kind := v.get("type"); {
	case kind.is("stream_chunk") && v.get("completion").isString():
		e.partial = true
		e.add(answer, v.get("completion").nonEmpty())
		e.choice(v.get("index").count(), value{})
		return true
	case kind.is("stream_summary"):
		e.choice(v.get("index").count(), v.get("finish_reason"))
		return e.following
	}
	e.finished = true
	return e.usage.input > 0 || len(e.model) > 0 && v.get("completions").isArray()
}
