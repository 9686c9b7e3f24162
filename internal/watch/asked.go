package watch

import "strings"

// Asked is what a request's method and path say about its response.
type Asked uint8

const (
	askedHead Asked = 1 << iota
	askedPost
	askedModel // the path is one of a model API
)

// Expect takes the method and path of an HTTP request. Call it before w is shared.
func (w *Watcher) Expect(method, path string) {
	switch method {
	case "HEAD":
		w.asked = askedHead
	case "POST":
		w.asked = askedPost
		if isModelRoute(path) {
			w.asked |= askedModel
		}
	}
}

// isModelRoute reports whether a path ends as those of the model APIs do, and as few others do.
func isModelRoute(path string) bool {
	last := strings.LastIndexByte(path, '/') + 1
	name := path[last:]
	if _, verb, ok := strings.Cut(name, ":"); ok {
		name = verb
	}
	switch name {
	case "completions", "completion", "embeddings", "rerank", "generate_stream", "generateContent", "streamGenerateContent",
		"converse", "converse-stream", "invoke-with-response-stream":
		return true
	case "messages", "responses":
		return strings.HasSuffix(path[:last], "/v1/")
	}
	return false
}
