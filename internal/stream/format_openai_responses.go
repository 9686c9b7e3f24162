package stream

import (
	"bytes"

	"github.com/inferlat/inferlat/span"
)

// openAIResponses reads OpenAI's Responses API, and the responses of its Realtime API.
// A tool that fails inside a response has its own error, which is not the response's.
func openAIResponses(v value, e *event) bool {
	if object := v.get("object"); object.is("response") || object.is("response.compaction") {
		e.readResponse(v)
		e.finished = true
		return true
	}
	kind, ok := bytes.CutPrefix(v.get("type").text(), []byte("response."))
	if !ok {
		return false
	}
	e.partial = true
	response := v.get("response")
	switch string(kind) {
	case "created", "queued", "in_progress":
		e.starts = string(kind) == "created"
		e.model = response.get("model").text()
		return response.isObject()
	case "completed", "incomplete", "done", "cancelled":
		e.readResponse(response)
		e.finished = true
		return response.isObject() || e.following
	case "failed", "error":
		e.readResponse(response)
		e.fail(span.Error, nil)
		return true
	case "output_item.added":
		e.add(answer, v.get("item").get("name").nonEmpty())
		return true
	case "image_generation_call.partial_image":
		e.add(answer, true)
		return true
	}
	if !bytes.HasSuffix(kind, []byte(".delta")) {
		return e.following
	}
	generated := answer
	if bytes.HasPrefix(kind, []byte("reasoning_summary")) {
		generated = summary
	} else if bytes.HasPrefix(kind, []byte("reasoning")) {
		generated = reasoning
	}
	e.add(generated, v.get("delta").nonEmpty())
	return true
}

func (e *event) readResponse(response value) {
	e.model = response.get("model").text()
	e.readUsage(response.get("usage"))
	e.readEngineTimes(response)
	e.readError(response, true)
	e.readStatus(response.get("status"))
}

// readStatus notes the status of a job that can also be fetched later. Fetching one that was
// canceled or has expired is a request that succeeds, so in a document only a failure counts.
func (e *event) readStatus(status value) {
	if e.framed || status.is("failed") {
		e.readFinishReason(status)
	}
}
