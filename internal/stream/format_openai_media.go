package stream

// openAIMedia reads OpenAI's streams of images, speech and transcripts, and Mistral's of transcripts.
func openAIMedia(v value, e *event) bool {
	switch string(v.get("type").text()) {
	case "image_generation.partial_image", "image_edit.partial_image", "speech.audio.delta":
		e.add(answer, true)
	case "image_generation.completed", "image_edit.completed":
		e.add(answer, true)
		e.finished = true
	case "transcript.text.delta", "transcript.text.segment", "transcription.text.delta":
		e.add(answer, v.get("delta").or(v.get("text")).nonEmpty())
	case "transcript.text.done", "speech.audio.done", "transcription.done":
		e.finished = true
	default:
		return false
	}
	e.partial, e.model = true, v.get("model").text()
	e.readUsage(v.get("usage"))
	return true
}
