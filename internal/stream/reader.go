// Package stream reads a model server's response body as it passes: chunks, token counts, model,
// errors and the engine's own timings. It knows the APIs by their shapes, in server-sent events,
// JSON lines or JSON, plain or gzipped, and keeps none of the text.
package stream

import (
	"bytes"
	"encoding/json"
	"strings"
)

// Limit is the size of the largest event or JSON body that is read, in bytes.
const Limit = 4 << 20

const maxHead = 512

// A Media is what a Content-Type says about a body.
type Media uint8

// The kinds of body.
const (
	Opaque  Media = iota // not worth reading
	Untyped              // no type, or plain text: read if it looks right
	JSON
	Lines // JSON lines
	Events
)

// MediaOf classifies a Content-Type.
func MediaOf(contentType string) Media {
	name, _, _ := strings.Cut(contentType, ";")
	switch name = strings.ToLower(strings.TrimSpace(name)); name {
	case "text/event-stream":
		return Events
	case "application/x-ndjson", "application/ndjson", "application/jsonl", "application/jsonlines",
		"application/x-jsonlines", "application/stream+json":
		return Lines
	case "application/json":
		return JSON
	case "", "text/plain":
		return Untyped
	}
	if strings.HasSuffix(name, "+json") {
		return JSON
	}
	return Opaque
}

// IsStream reports whether the type is one that is sent piece by piece.
func (m Media) IsStream() bool { return m == Lines || m == Events }

// Worth reports whether a body that starts with p could be a model's, which saves making a Reader
// for plain text.
func (m Media) Worth(p []byte) bool {
	return m != Opaque && len(p) > 0 && (m != Untyped || strings.IndexByte(padding+eventStarts+"{["+gzipMagic[:1], p[0]) >= 0)
}

// Chunks counts events that held generated output.
type Chunks struct {
	Reasoning int // before any answer text
	Answer    int // from the first answer text on
}

// A Summary is what a body has said so far. A count of zero is unknown.
type Summary struct {
	Model                     string
	InputTokens, OutputTokens int
	HiddenTokens              int // output tokens spent on reasoning that was not streamed
	Timing                    Timing
	Events                    int    // data events or JSON objects, a model's or not
	Streamed                  bool   // the body is a model's stream
	Failed                    bool   // it reported an error,
	ErrorKind                 string // of this type or code, if it gave one
	Unread                    bool   // some of it was too large, malformed or in an unknown encoding
}

// A Reader takes a body in pieces of any size. It is for one goroutine at a time.
type Reader struct {
	media   Media
	encoded bool
	gzip    *inflater
	framer

	// head is the start of a recent event, with its id and model. It can tell nothing new, and it
	// is half of each event, so it is compared instead of parsed.
	head []byte

	sum               Summary
	usage             usage
	chunks            Chunks
	seen              output
	isModel, finished bool
	blind             bool // no output has been read since a part that could not be
	begun, ended      uint64
}

// Encoded reports whether a Content-Encoding changes the body.
func Encoded(encoding string) bool { return encoding != "" && !strings.EqualFold(encoding, "identity") }

// NewReader returns a Reader for a body of the given type. Even if it is said to be encoded, the
// bytes decide: under compressing middleware the header is set and they are plain.
func NewReader(media Media, encoded bool) *Reader {
	r := &Reader{media: media, encoded: encoded}
	if media == Opaque {
		r.state = stopped
	}
	return r
}

// Feed reads the next piece of the body. It does not keep p.
func (r *Reader) Feed(p []byte) {
	if r.state == sniffing && r.gzip == nil && len(p) > 0 && p[0] == gzipMagic[0] {
		r.gzip = &inflater{emit: r.frame}
	}
	switch {
	case r.state == stopped:
	case r.gzip == nil:
		r.frame(p)
	case !r.gzip.feed(p):
		r.giveUp()
	case r.state != stopped && r.media != JSON && !r.gzip.preview():
		r.giveUp()
	}
}

// Done reports whether the Reader needs no more of the body.
func (r *Reader) Done() bool { return r.state == stopped }

// Close reads a last event that lacks its terminator, and frees the buffers. cut says that the body
// was stopped before its end, so that half a document is not taken for a malformed one.
func (r *Reader) Close(cut bool) {
	if r.gzip != nil && r.state != stopped && !r.gzip.inflate(true) {
		r.giveUp()
	}
	r.frameRest(cut)
	r.stop()
}

// Take returns the chunks that were completed since it was last called.
func (r *Reader) Take() Chunks {
	c := r.chunks
	r.chunks = Chunks{}
	return c
}

// Complete reports whether the body has said all that matters: every choice has its finish
// reason, an end marker has come, or a JSON document has closed.
func (r *Reader) Complete() bool {
	return r.finished || r.ended != 0 && r.begun == r.ended
}

// Truncated reports whether a body that ends here is a model's stream cut short. If its last
// part was not read, the end may have been in that part.
func (r *Reader) Truncated() bool {
	return r.sum.Streamed && !r.Complete() && !r.sum.Failed && !r.blind
}

// Streamed reports whether the body is a model's stream.
func (r *Reader) Streamed() bool { return r.sum.Streamed }

// Summary returns what the body has said so far.
func (r *Reader) Summary() Summary {
	s := r.sum
	s.InputTokens, s.OutputTokens, s.HiddenTokens = r.usage.tokens()
	if !s.Streamed || r.seen&reasoning != 0 {
		s.HiddenTokens = 0
	}
	return s
}

func (r *Reader) stop() { r.framer, r.gzip = framer{state: stopped}, nil }

func (r *Reader) giveUp() {
	r.unread()
	r.stop()
}

// unread notes a part that could not be read, unless nothing said that the body was readable.
func (r *Reader) unread() {
	if r.media != Untyped || r.isModel {
		r.sum.Unread, r.blind = true, true
	}
}

// read takes in one JSON object and reports whether it was well formed.
func (r *Reader) read(object []byte) bool {
	var e event
	skip := 0
	if bytes.HasPrefix(object, r.head) {
		skip = len(r.head)
	}
	if !e.parse(object, skip) {
		e.classify(false)
		if e.partial { // even half an event can show that this is a model's stream
			r.isModel, r.sum.Streamed = true, true
		}
		return false
	}
	e.classify(r.isModel)
	if e.failed && r.sum.ErrorKind == "" {
		r.sum.Failed, r.sum.ErrorKind = true, name(e.errKind)
	}
	if e.known || r.isModel {
		r.readModel(&e)
	}
	if r.isModel && r.sum.Streamed && e.head > 0 && e.head <= maxHead {
		r.head = append(r.head[:0], object[:e.head]...)
	}
	return true
}

func (r *Reader) readModel(e *event) {
	r.isModel = true
	if r.sum.Model == "" {
		r.sum.Model = name(e.model)
	}
	if e.usage != (usage{}) {
		r.usage.update(e.usage)
	}
	if e.timing != (Timing{}) {
		r.sum.Timing.update(e.timing)
	}
	r.finished = r.finished || e.finished
	r.begun |= e.begun
	r.ended |= e.ended

	// Gemini streams a JSON array unless it is asked for events.
	r.sum.Streamed = r.sum.Streamed || r.state != inValues || e.partial || r.inArray && e.hasCandidates
	if !r.sum.Streamed || e.out == 0 {
		return
	}
	r.blind = false
	if r.seen |= e.out; r.seen&answer != 0 {
		r.chunks.Answer++
	} else {
		r.chunks.Reasoning++
	}
}

// name decodes the inside of a JSON string that is short enough to be a name.
func name(raw []byte) string {
	if len(raw) == 0 || len(raw) > 1024 {
		return ""
	}
	s := string(raw)
	if !strings.Contains(s, `\`) {
		return s
	}
	var decoded string
	if json.Unmarshal([]byte(`"`+s+`"`), &decoded) != nil {
		return s
	}
	return decoded
}
