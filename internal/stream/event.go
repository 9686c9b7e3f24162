package stream

import (
	"bytes"

	"github.com/inferlat/inferlat/span"
)

// output says which kinds of generated text an event holds. Tool calls count as answer.
type output uint8

const (
	reasoning output = 1 << iota
	summary          // a summary of reasoning whose own tokens are hidden
	answer
)

// An event is what one JSON object of a response says, in terms that are the same for every format.
// Its byte slices point into that object.
type event struct {
	// The Reader sets these before it asks a format.
	following bool // an earlier event was in this format, so weaker evidence will do
	framed    bool // the object came as a server-sent event, a line or a message, not as a document

	model, id []byte
	out       output
	usage     usage
	timing    Timing

	partial    bool // only a stream has an object of this shape
	countsOnly bool // it gives token counts, and does not show that the response is a model's stream
	cumulative bool // it repeats the output so far, so it is a chunk only if the token count rose
	mayEnd     bool // the format has no end marker, so the stream may end after any event

	starts       bool   // it is the first event of a model call
	finished     bool   // it marks the end of a model call
	begun, ended uint64 // a bit for each choice that it belongs to, and that it finishes

	failure     span.Outcome
	failureKind []byte // an error's type or code; never its message, which may quote the prompt
}

// A format reads v into e, and reports whether v is in that format. It may leave anything in e if
// it is not. Most keys are common words, so a format asks for evidence that no ordinary JSON has.
type format func(v value, e *event) bool

// add notes that the event holds a kind of output, if present is true.
func (e *event) add(kind output, present bool) {
	if present {
		e.out |= kind
	}
}

// fail notes the event's first failure.
func (e *event) fail(outcome span.Outcome, kind []byte) {
	if e.failure == span.OK {
		e.failure = outcome
	}
	if len(e.failureKind) == 0 {
		e.failureKind = kind
	}
}

// choice notes that the event belongs to one of several answers, and whether it finishes that one.
func (e *event) choice(index int, finishReason value) {
	bit := uint64(1) << min(index, 63)
	e.begun |= bit
	finished := e.readFinishReason(finishReason)
	if finished {
		e.ended |= bit
	}
}

// readFinishReason reports whether v is a finish reason, and notes it if it stands for a failure.
func (e *event) readFinishReason(v value) bool {
	reason := v.text()
	if len(reason) == 0 || isAnyOf(reason, "not_finished") {
		return false
	}
	switch {
	case isAnyOf(reason, "error", "abort", "failed", "insufficient_system_resource", "network_error", "error_limit", "error_toxic"):
		e.fail(span.Error, reason)
	case isAnyOf(reason, "timeout", "time_limit", "expired"):
		e.fail(span.Timeout, reason)
	case isAnyOf(reason, "cancelled", "canceled", "user_cancel"):
		e.fail(span.Canceled, reason)
	}
	return true
}

// isAnyOf reports whether word is one of the choices. It ignores case, in which vendors differ.
func isAnyOf(word []byte, choices ...string) bool {
	for _, choice := range choices {
		if len(word) == len(choice) && bytes.EqualFold(word, []byte(choice)) {
			return true
		}
	}
	return false
}

// readError notes an error in the forms that all APIs share. Outside a model's response, a key
// called "error" counts only if it comes first or has a message: a log line may have one too.
func (e *event) readError(v value, inModel bool) {
	details := v.get("error")
	if inModel && !details.exists() {
		details = v.get("errors").first()
	}
	if v.get("type").is("error") || v.get("object").is("error") {
		e.fail(span.Error, errorKind(details))
		return
	}
	if isRealError(details) && (inModel || details == v.first() || details.get("message").nonEmpty()) {
		e.fail(span.Error, errorKind(details))
	}
}

// isRealError reports whether the value of a key "error" says anything. Some servers send an empty one
// with every event.
func isRealError(details value) bool {
	if details.isObject() {
		for member := range details.each {
			if member.nonEmpty() || member.count() > 0 {
				return true
			}
		}
	}
	return details.nonEmpty() || details.isTrue()
}

// errorKind returns the code, status or type in an error object, or nil.
func errorKind(details value) []byte {
	for _, key := range [...]string{"code", "status", "type"} {
		if kind := details.get(key).text(); len(kind) > 0 {
			return kind
		}
	}
	return nil
}

// hintsAtModel reports whether an object in no known format seems to be a model's all the same:
// it counts tokens, or it is an event that names a model.
func hintsAtModel(v value, framed bool) bool {
	if framed && v.get("model").nonEmpty() {
		return true
	}
	for member := range v.each {
		if countsTokens(member) {
			return true
		}
		for inner := range member.each {
			if countsTokens(inner) {
				return true
			}
		}
	}
	return false
}

// countsTokens reports whether v is a number whose key sounds like a token count, such as "n_input_tokens".
func countsTokens(v value) bool {
	if !v.isNumber() {
		return false
	}
	has := func(word string) bool { return bytes.Contains(v.key(), []byte(word)) }
	return (has("token") || has("Token")) && (has("input") || has("output") || has("prompt") || has("completion") || has("generated"))
}
