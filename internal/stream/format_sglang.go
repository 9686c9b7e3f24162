package stream

// sglang reads SGLang's own /generate. Each event has all the text so far.
func sglang(v value, e *event) bool {
	meta := v.get("meta_info")
	if !meta.get("prompt_tokens").isNumber() {
		return false
	}
	reason := meta.get("finish_reason")
	e.id, e.cumulative = meta.get("id").text(), true
	e.add(answer, v.get("text").nonEmpty() || v.get("output_ids").first().exists())
	e.choice(v.get("index").count(), reason.get("type").or(reason))
	e.partial = e.ended == 0 && reason.exists()
	e.readUsage(meta)
	return true
}
