package watch

import (
	"strings"

	"github.com/inferlat/inferlat/internal/stream"
)

// A method is a request's HTTP method, as far as that bears on its response.
type method uint8

const (
	otherMethod method = iota
	methodHead         // the response has no body, whatever its headers say
	methodPost         // the response may be a model's
)

// Expect takes the method of an HTTP request. Call it before w is shared.
func (w *Watcher) Expect(method string) {
	switch method {
	case "HEAD":
		w.method = methodHead
	case "POST":
		w.method = methodPost
	}
}

// An Exchange gives the parts of an HTTP request and its response that few Watchers need, so that the
// others need not store them.
type Exchange interface {
	// Path returns the path of the request's URL.
	Path() string

	// Trailer returns the response's trailers. It is called only if the response came to its end, since
	// until then the transport may be writing them.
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
