package watch

import (
	"strings"

	"github.com/inferlat/inferlat/internal/stream"
)

// asked is what a request's method says about its response.
type asked uint8

const (
	askedOther asked = iota
	askedHead
	askedPost
)

// Expect takes the method of an HTTP request. Call it before w is shared.
func (w *Watcher) Expect(method string) {
	switch method {
	case "HEAD":
		w.asked = askedHead
	case "POST":
		w.asked = askedPost
	}
}

// An Exchange tells of the HTTP request and response what few of them need.
type Exchange interface {
	Path() string

	// Trailer is called only if the response came to its end, since until then the transport may be writing it.
	Trailer() stream.Header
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
