// Package stream reads a model server's response body as it passes: chunks, token counts, model,
// errors and the engine's own timings. It keeps none of the text.
//
// Bytes go through three steps. An inflater undoes gzip or deflate. A framer cuts server-sent events,
// JSON lines, JSON documents or binary messages into events. One scanner lists each event's values,
// and the formats, one in each file format_*.go, say what those mean. An event that has the [shape] of
// the one before it is counted without being scanned.
//
// To add a format, write a file format_NAME.go, list its function in formats.go, and add a sample to
// formats_test.go.
package stream

import (
	"bytes"
	"cmp"

	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/span"
)

// Chunks counts events that held generated output.
type Chunks struct {
	Reasoning int // before any answer text
	Answer    int // from the first answer text on
}

// A Summary is what a body has said so far.
type Summary struct {
	Model string
	Tokens
	Choices int // the most answers that one model call generated side by side
	Timing  Timing
	Events  int // how many data events, JSON objects or messages came, whether or not they were a model's

	Known    bool // some of the body was in a known format
	Hinted   bool // some of the body seemed to be a model's, even if its format is unknown
	Streamed bool // the body is a model's stream
	Unread   bool // some of the body was too large, malformed or in an unknown encoding

	Failure     span.Outcome // the first failure that the body reported
	FailureKind string       // the type or code of that failure, if it gave one
}

// add counts a call's tokens and choices.
func (s *Summary) add(c *call) {
	s.Tokens = s.plus(c.tokens(s.Streamed))
	s.Choices = max(s.Choices, c.choices())
}

// A Reader takes a body in pieces of any size. It is for one goroutine at a time.
type Reader struct {
	media    Media
	encoding Encoding
	custom   func([]byte) Custom
	inflater *inflater

	framing   framing
	collector collector
	events    eventFramer
	values    valueFramer
	amazon    *amazonFramer
	envelopes *envelopeFramer

	document document
	event    event
	format   int // one more than the index of the format that the latest known event was in
	shape    shape
	noShapes bool // every event is scanned, for the test that shapes change no result

	summary Summary // with the tokens of the calls before the current one
	call    call
	chunks  Chunks

	answered     bool // answer text has come
	laterCall    bool // the current call is not the first
	customKnown  bool // the user's format has recognized an event
	namedError   bool // a server-sent event had the name "error"
	unreadTail   bool // a part could not be read, and no output has come since
	endedInEvent bool // the body ended in the middle of an event
}

// NewReader returns a Reader for a body. custom is the user's own format, and may be nil.
func NewReader(media Media, encoding Encoding, custom func([]byte) Custom) *Reader {
	r := &Reader{media: media, encoding: encoding, custom: custom}
	if media < Untyped {
		r.framing = stopped
	}
	return r
}

// Feed reads the next piece of the body. It does not keep p.
func (r *Reader) Feed(p []byte) {
	// The framer tries wholeEvent too. Trying it here first saves 4% of a stream's instructions.
	if r.framing == inEvents && r.inflater == nil && r.events.betweenEvents() {
		p = p[r.wholeEvent(p):]
		if len(p) == 0 {
			return
		}
	}
	if r.framing == sniffing && r.inflater == nil && len(p) > 0 {
		wrapping, compressed := wrappingOf(p[0], r.encoding)
		if compressed {
			r.inflater = &inflater{emit: r.frame}
			r.inflater.start(wrapping)
		}
	}
	switch {
	case r.framing == stopped:
	case r.inflater == nil:
		r.frame(p)
	default:
		ok := r.inflater.feed(p)
		if !ok {
			r.giveUp()
		}
	}
}

// Message reads one whole event of a stream that has its own framing, such as a WebSocket.
func (r *Reader) Message(p []byte) {
	r.framing = inLines
	r.readEvent(p)
}

// Done reports whether the Reader needs no more of the body.
func (r *Reader) Done() bool { return r.framing == stopped }

// Close reads a last event that lacks its terminator, and frees the buffers. cut says that the body
// was stopped before its end, so that half a document is not taken for a malformed one.
func (r *Reader) Close(cut bool) {
	r.frameRest(cut)
	r.stop()
}

// Take returns the chunks that were completed since it was last called.
func (r *Reader) Take() Chunks {
	c := r.chunks
	r.chunks = Chunks{}
	return c
}

// HasOneAnswer reports whether Take would return exactly one chunk, and one of the answer.
func (r *Reader) HasOneAnswer() bool { return r.chunks == Chunks{Answer: 1} }

// Complete reports whether the body has said all that matters: every choice of its last call has a
// finish reason, an end marker has come, or a JSON document has closed.
func (r *Reader) Complete() bool { return r.call.complete() }

// Truncated reports whether a body that ends here is a model's stream cut short. If its last
// part was not read, the end may have been in that part.
func (r *Reader) Truncated() bool {
	mayEnd := r.call.mayEnd && !r.endedInEvent
	return r.summary.Streamed && !r.Complete() && !mayEnd && !r.unreadTail && r.summary.Failure == span.OK && !r.namedError
}

// Streamed reports whether the body is a model's stream.
func (r *Reader) Streamed() bool { return r.summary.Streamed }

// Events returns how many events, objects or messages have been read.
func (r *Reader) Events() int { return r.summary.Events }

// Known reports whether some of the body was in a known format.
func (r *Reader) Known() bool { return r.summary.Known }

// Summary returns what the body has said so far.
func (r *Reader) Summary() Summary {
	s := r.summary
	s.add(&r.call)
	if r.namedError { // last, since the event's data may say more exactly what went wrong
		s.Failure = cmp.Or(s.Failure, span.Error)
	}
	return s
}

// Body returns what the body has said that bears on its outcome.
func (r *Reader) Body() outcome.Body {
	s := r.Summary()
	return outcome.Body{Failure: s.Failure, FailureKind: s.FailureKind, Truncated: r.Truncated(), Unread: s.Unread}
}

// stop ends the reading, and frees the buffers.
func (r *Reader) stop() {
	r.framing = stopped
	r.inflater, r.amazon, r.envelopes = nil, nil, nil
	r.collector, r.document, r.event, r.shape = collector{}, document{}, event{}, shape{}
}

// giveUp stops at a body whose rest cannot be read.
func (r *Reader) giveUp() {
	r.unread()
	r.stop()
}

// unread notes a part that could not be read. That is no fault in a body that has no type and has shown
// no known format, since it may be plain text.
func (r *Reader) unread() {
	if r.media != Untyped || r.summary.Known {
		r.summary.Unread, r.unreadTail = true, true
	}
}

// fail notes a failure, unless there has been one already.
func (r *Reader) fail(failure span.Outcome, kind string) {
	if r.summary.Failure == span.OK {
		r.summary.Failure, r.summary.FailureKind = failure, kind
	}
}

// read takes in one event, and reports false if it was a malformed object.
func (r *Reader) read(data []byte) bool {
	data = bytes.TrimSpace(data)
	if len(data) == 0 {
		return true
	}
	if r.shape.valid && r.shape.prefix > 0 { // the framer has taken this event's framing off
		r.shape.setFraming(nil, "")
	}
	if r.shape.valid && r.shape.match(data) == len(data) {
		r.repeat()
		return true
	}
	r.shape.valid = false
	r.summary.Events++
	if r.custom != nil {
		recognized := r.readCustom(data, false)
		if recognized {
			return true
		}
	}
	switch {
	case data[0] == '{':
		return r.readObject(data)
	case string(data) == "[DONE]":
		r.call.finished = true
		if r.summary.Events == 1 { // a model that said nothing
			r.summary.Streamed, r.summary.Known = true, true
		}
	}
	return true
}

// repeat takes in an event that has the shape of the last.
func (r *Reader) repeat() {
	r.summary.Events++
	r.count(r.shape.out)
}

// readObject scans an event that starts like a JSON object, and reports whether it was well formed.
func (r *Reader) readObject(data []byte) bool {
	wellFormed := r.document.scan(data)
	root, e := r.document.root(), &r.event
	earlierFormat := r.format
	known := r.recognize(root)
	if !wellFormed {
		if known && e.partial { // even half an event can show that this is a model's stream
			r.summary.Known, r.summary.Streamed = true, true
		}
		return false
	}
	if r.framing == inAmazon {
		hasMetrics := e.readInvocationMetrics(root)
		if hasMetrics && !known {
			known, e.countsOnly = true, true
		}
	}
	// An application's event of another type, such as a tool's result, may tell of an error that is not the response's.
	kind := root.get("type")
	if known || !r.summary.Known || !kind.isString() || bytes.Contains(kind.text(), []byte("error")) {
		e.readError(root, known || r.summary.Known)
	}
	if e.failure != span.OK {
		r.fail(e.failure, decodeName(e.failureKind))
	}
	wasKnown := r.summary.Known
	if known {
		r.apply(e)
	}
	if !r.summary.Known && !r.summary.Hinted {
		r.summary.Hinted = hintsAtModel(root, e.framed)
	}

	// The event becomes the shape if reading another like it would do no more than count a chunk.
	settled := r.format == earlierFormat && r.summary.Known == wasKnown && !r.Complete()
	repeatable := !e.starts && !e.cumulative && e.failure == span.OK
	fits := len(data) <= maxShape && bytes.IndexByte(data, '\n') < 0 && bytes.IndexByte(data, '\r') < 0
	if settled && repeatable && (e.framed || r.summary.Streamed) && fits && r.custom == nil && !r.noShapes {
		r.shape.remember(&r.document, e.out)
	}
	return true
}

// recognize fills in r.event, and reports whether v is in a known format. The format of the earlier
// events is asked first, and the others only if it does not know this one.
func (r *Reader) recognize(v value) bool {
	e, framed := &r.event, r.framing != inValues
	if r.format > 0 {
		*e = event{framed: framed, following: true}
		if formats[r.format-1](v, e) {
			return true
		}
	}
	for i, format := range formats {
		*e = event{framed: framed}
		if i+1 != r.format && format(v, e) {
			if !e.countsOnly {
				r.format = i + 1
			}
			return true
		}
	}
	*e = event{framed: framed}
	return false
}

// apply takes in an event of a known format.
func (r *Reader) apply(e *event) {
	s := &r.summary
	if s.Model == "" {
		s.Model = decodeName(e.model)
	}
	if !e.countsOnly {
		// Gemini streams a JSON array unless it is asked for events.
		inStreamedArray := r.values.inArray && e.begun != 0 && !e.cumulative
		s.Streamed = s.Streamed || r.framing != inValues || e.partial || inStreamedArray
	}
	s.Known = s.Known || !e.countsOnly || r.framing == inValues
	if r.call.isFollowedBy(e) {
		r.nextCall()
	}
	if !r.laterCall && e.timing != (Timing{}) {
		s.Timing = e.timing.Or(s.Timing)
	}
	r.count(r.call.add(e))
}

// nextCall adds the current call to the sums. The engine's times stay those of the first call,
// since they explain the wait for the first chunk.
func (r *Reader) nextCall() {
	r.summary.add(&r.call)
	r.call = call{}
	r.laterCall = true
}

// count counts an event as a chunk if it holds output and the body is a stream.
func (r *Reader) count(out output) {
	if out == 0 || !r.summary.Streamed {
		return
	}
	r.unreadTail = false
	r.answered = r.answered || out&answer != 0
	if r.answered {
		r.chunks.Answer++
	} else {
		r.chunks.Reasoning++
	}
}
