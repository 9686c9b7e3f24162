package stream

import (
	"bytes"
	"strings"
)

type state uint8

const (
	sniffing state = iota
	inEvents
	inLines
	inValues
	stopped
)

const (
	keptBuffer  = 64 << 10              // the most that a stream keeps between events
	padding     = " \t\r\n\xef\xbb\xbf" // white space and a byte order mark
	eventStarts = ":deir"               // a comment, data, event, id or retry
)

// A framer cuts a body into events. buf holds the unfinished one.
type framer struct {
	buf      []byte
	state    state
	oversize bool // the event has passed Limit, and is being dropped

	// Server-sent events.
	line    int  // where the unfinished line starts in buf; the event's data is before it
	midLine bool // that line is not empty, even if it was dropped
	afterCR bool
	trusted bool // the headers or the first line showed that these are events

	// JSON values.
	depth                      int
	inArray, inString, escaped bool
}

// frame reads plain bytes and reports whether it wants more.
func (r *Reader) frame(p []byte) bool {
	if r.state == sniffing {
		p = r.sniff(p)
	}
	switch r.state {
	case inEvents:
		r.frameEvents(p)
	case inLines:
		r.frameLines(p)
	case inValues:
		r.frameValues(p)
	}
	return r.state != stopped
}

// sniff picks the framing by the first byte after white space and a byte order mark, since
// servers mislabel streams and send JSON errors under a stream's type.
func (r *Reader) sniff(p []byte) []byte {
	for len(p) > 0 && strings.IndexByte(padding, p[0]) >= 0 {
		p = p[1:]
	}
	switch {
	case len(p) == 0:
	case p[0] == '{' && r.media == Lines:
		r.state = inLines
	case p[0] == '{':
		r.state = inValues
	case p[0] == '[':
		r.state, r.inArray = inValues, true
		return p[1:]
	case r.media == Events || strings.IndexByte(eventStarts, p[0]) >= 0:
		r.state, r.trusted = inEvents, r.media == Events && (!r.encoded || r.gzip != nil)
	default:
		r.foreign()
	}
	return p
}

// foreign stops at a body that is in none of the framings.
func (r *Reader) foreign() {
	if r.encoded && r.gzip == nil {
		r.unread()
	}
	r.stop()
}

// hold adds p to the unfinished event, whose buffer never grows past Limit.
func (r *Reader) hold(p []byte) {
	need := len(r.buf) + len(p)
	if need > Limit {
		r.buf, r.line, r.oversize = nil, 0, true
		r.unread()
	}
	if !r.oversize {
		r.buf = appendWithin(r.buf, p)
	}
}

// appendWithin appends p to buf without taking its capacity past Limit.
func appendWithin(buf, p []byte) []byte {
	if need := len(buf) + len(p); need > cap(buf) {
		buf = append(make([]byte, 0, min(max(need, 2*cap(buf), 512), Limit)), buf...)
	}
	return append(buf, p...)
}

// dispatch reads the event in buf and reports false if it was a malformed object.
func (r *Reader) dispatch() bool {
	data := r.buf
	r.buf, r.line, r.oversize = r.buf[:0], 0, false
	if cap(r.buf) > keptBuffer {
		r.buf = nil
	}
	return r.event(data)
}

// dispatchWith is dispatch for an event that ends with p. One that came whole is not copied.
func (r *Reader) dispatchWith(p []byte) bool {
	if len(r.buf) == 0 && !r.oversize && len(p) <= Limit {
		return r.event(p)
	}
	r.hold(p)
	return r.dispatch()
}

func (r *Reader) event(data []byte) bool {
	if data = bytes.TrimSpace(data); len(data) == 0 {
		return true
	}
	r.sum.Events++
	if string(data) == "[DONE]" {
		r.finished = true
		r.sum.Streamed = r.sum.Streamed || r.sum.Events == 1 // a model that said nothing
	}
	return data[0] != '{' || r.read(data)
}

func (r *Reader) frameEvents(p []byte) {
	for lf := -1; len(p) > 0 && r.state != stopped; {
		if lf < 0 { // kept between lines, so that lines ending in CR alone take linear time
			if lf = bytes.IndexByte(p, '\n'); lf < 0 {
				lf = len(p)
			}
		}
		end := bytes.IndexByte(p[:lf], '\r')
		if end < 0 {
			end = lf
		}
		if r.wholeEvent(p, end) {
			p, lf = p[end+2:], -1
			continue
		}
		if end > 0 {
			r.hold(p[:end])
			r.midLine, r.afterCR = true, false
		}
		if end == len(p) {
			return
		}
		secondHalf := r.afterCR && p[end] == '\n'
		r.afterCR = p[end] == '\r'
		if !secondHalf {
			r.endLine()
		}
		p, lf = p[end+1:], lf-end-1
	}
}

// wholeEvent reads the usual event in place: one line of data, which ends at p[end], and an empty one.
func (r *Reader) wholeEvent(p []byte, end int) bool {
	const field = "data:"
	if r.midLine || len(r.buf) > 0 || r.oversize || end > Limit || !bytes.HasPrefix(p, []byte(field)) || !bytes.HasPrefix(p[end:], []byte("\n\n")) {
		return false
	}
	if r.trusted, r.afterCR = true, false; !r.event(p[len(field):end]) {
		r.malformed()
	}
	return true
}

func (r *Reader) endLine() {
	if !r.midLine {
		if !r.dispatch() {
			r.malformed()
		}
		return
	}
	r.midLine = false
	line := r.buf[r.line:]
	field, value, hasColon := bytes.Cut(line, []byte(":"))
	switch string(field) {
	case "data":
		copy(line[:len(line)-len(value)], "     ") // to JSON, spaces join lines as well as a line feed does
		r.line, r.trusted = len(r.buf), true
		return
	case "event":
		r.sum.Failed = r.sum.Failed || string(bytes.TrimSpace(value)) == "error"
	case "error": // older llama.cpp
		r.sum.Failed = r.sum.Failed || r.trusted
	case "", "id", "retry":
	default:
		hasColon = false
	}
	r.buf = r.buf[:r.line]
	if !hasColon && !r.trusted {
		r.foreign()
	}
}

// malformed notes a broken event. Other streams may carry what they like.
func (r *Reader) malformed() {
	if r.isModel {
		r.unread()
	}
}

func (r *Reader) frameLines(p []byte) {
	for {
		line, rest, whole := bytes.Cut(p, []byte("\n"))
		if !whole {
			r.hold(line)
			return
		}
		if !r.dispatchWith(line) {
			r.malformed()
		}
		p = rest
	}
}

// frameValues reads one JSON object, several in a row, or an array of them.
func (r *Reader) frameValues(p []byte) {
	for r.state == inValues {
		if r.depth == 0 {
			if p = bytes.TrimLeft(p, " \t\r\n,"); len(p) == 0 {
				return
			}
			if p[0] != '{' {
				r.endValues(p[0])
				return
			}
		}
		n := r.objectEnd(p)
		switch {
		case len(r.buf)+n > Limit:
			r.giveUp()
		case r.depth > 0:
			r.hold(p)
			return
		case !r.dispatchWith(p[:n]):
			r.giveUp()
		case !r.sum.Streamed:
			r.finished = !r.inArray && (r.isModel || r.media == JSON)
			r.stop()
		}
		p = p[n:]
	}
}

var structural = [256]bool{'"': true, '\\': true, '{': true, '}': true}

// endValues stops at c, which starts no object.
func (r *Reader) endValues(c byte) {
	switch {
	case r.inArray && c == ']':
		r.stop()
	case r.sum.Streamed:
		r.giveUp()
	default:
		r.foreign()
	}
}

// objectEnd returns how much of p belongs to the unfinished object.
func (f *framer) objectEnd(p []byte) int {
	for i, c := range p {
		if !structural[c] && !f.escaped {
			continue
		}
		switch {
		case f.escaped:
			f.escaped = false
		case f.inString:
			f.escaped, f.inString = c == '\\', c != '"'
		case c == '"':
			f.inString = true
		case c == '{':
			f.depth++
		case c == '}':
			if f.depth--; f.depth == 0 {
				return i + 1
			}
		}
	}
	return len(p)
}

// frameRest reads what is left at the end of the body. Half an event there is a cut, not a
// malformed event.
func (r *Reader) frameRest(cut bool) {
	if r.state == inEvents && r.midLine {
		r.endLine()
	}
	if r.state != stopped && !r.dispatch() && r.state == inValues && !r.sum.Streamed && !cut {
		r.unread()
	}
}
