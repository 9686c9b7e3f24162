package stream

import (
	"bytes"
	"strings"
)

// A framing is the way in which a body is cut into events.
type framing uint8

const (
	sniffing    framing = iota // no byte has shown the framing yet
	inEvents                   // server-sent events
	inLines                    // one JSON object on each line, or whole messages
	inValues                   // a JSON document, several in a row, or an array of them
	inAmazon                   // Amazon's binary event stream
	inEnvelopes                // the messages of Connect, gRPC and gRPC-Web
	stopped                    // the rest of the body is not read
)

// leadingBlanks may come before a body that is text: white space and a byte order mark.
const leadingBlanks = " \t\r\n\xef\xbb\xbf"

// startsEvents reports whether c can start a comment, or the field data, event, id or retry.
func startsEvents(c byte) bool { return strings.IndexByte(":deir", c) >= 0 }

// startsText reports whether c can start a body in one of the framings that are text.
func startsText(c byte) bool {
	return c == '{' || c == '[' || startsEvents(c) || strings.IndexByte(leadingBlanks, c) >= 0
}

// frame cuts uncompressed bytes into events and reads those. It reports whether it wants more.
func (r *Reader) frame(p []byte) bool {
	if r.framing == sniffing {
		p = r.sniff(p)
	}
	switch r.framing {
	case inEvents:
		r.frameEvents(p)
	case inLines:
		r.frameLines(p)
	case inValues:
		r.frameValues(p)
	case inAmazon:
		r.amazon.frame(r, p)
	case inEnvelopes:
		r.envelopes.frame(r, p)
	}
	return r.framing != stopped
}

// sniff picks the framing by the first byte after white space and a byte order mark, since
// servers mislabel streams and send JSON errors under a stream's type.
func (r *Reader) sniff(p []byte) []byte {
	for r.media < Amazon && len(p) > 0 && strings.IndexByte(leadingBlanks, p[0]) >= 0 {
		p = p[1:]
	}
	switch {
	case len(p) == 0:
	case p[0] == '{' && r.media == Lines:
		r.framing = inLines
	case p[0] == '{':
		r.framing = inValues
	case r.media == Amazon:
		r.framing, r.amazon = inAmazon, new(amazonFramer)
	case r.media > Amazon:
		r.framing, r.envelopes = inEnvelopes, &envelopeFramer{base64: r.media == GRPCWebText}
		r.summary.Streamed, r.summary.Known = true, true
	case p[0] == '[':
		r.framing, r.values.inArray = inValues, true
		return p[1:]
	case r.media == Events || startsEvents(p[0]):
		r.framing = inEvents
		r.events.confirmed = r.media == Events && !r.stillEncoded()
	default:
		r.stopUnframed()
	}
	return p
}

// stillEncoded reports whether the headers name an encoding that is not being undone. The body may
// be readable all the same: under compressing middleware the header is set and the bytes are plain.
func (r *Reader) stillEncoded() bool { return r.encoding != Plain && r.inflater == nil }

// stopUnframed stops at a body that is in none of the framings.
func (r *Reader) stopUnframed() {
	if r.stillEncoded() {
		r.unread()
	}
	r.stop()
}

// dispatch reads the event that has been collected, and reports false if it was a malformed object.
func (r *Reader) dispatch() bool {
	data, ok := r.collector.take()
	if !ok {
		r.unread()
		return true
	}
	return r.read(data)
}

// dispatchWith is dispatch for an event that ends with p. A small one that came whole is not copied.
func (r *Reader) dispatchWith(p []byte) bool {
	if r.collector.empty() && len(p) <= wholeLimit {
		return r.read(p)
	}
	r.collector.add(p)
	return r.dispatch()
}

// readEvent reads the event of a stream that ends with p, and notes it if it is malformed.
func (r *Reader) readEvent(p []byte) {
	wellFormed := r.dispatchWith(p)
	if !wellFormed {
		r.malformed()
	}
}

// malformed notes a broken event in a model's stream. Other streams may carry what they like.
func (r *Reader) malformed() {
	if r.summary.Known {
		r.unread()
	}
}

func (r *Reader) frameLines(p []byte) {
	for {
		line, rest, whole := bytes.Cut(p, []byte("\n"))
		if !whole {
			r.collector.add(line)
			return
		}
		r.readEvent(line)
		p = rest
	}
}

// A valueFramer finds where JSON objects end.
type valueFramer struct {
	depth                      int
	inArray, inString, escaped bool
}

// frameValues reads one JSON object, several in a row, or an array of them.
func (r *Reader) frameValues(p []byte) {
	v := &r.values
	for r.framing == inValues {
		if v.depth == 0 {
			p = bytes.TrimLeft(p, " \t\r\n,")
			if len(p) == 0 {
				return
			}
			if p[0] != '{' {
				r.endValues(p[0])
				return
			}
		}
		n := v.objectEnd(p)
		if v.depth > 0 {
			r.collector.add(p)
			return
		}
		wellFormed := r.dispatchWith(p[:n])
		switch {
		case !wellFormed:
			r.giveUp()
		case r.summary.Streamed: // more objects will follow
		case v.inArray && r.summary.Known: // the answers to a batch of prompts
			r.nextCall()
		default:
			r.call.finished = !v.inArray && (r.summary.Known || r.media == JSON)
			r.stop()
		}
		p = p[n:]
	}
}

// endValues stops at c, which starts no object.
func (r *Reader) endValues(c byte) {
	switch {
	case r.values.inArray && c == ']':
		r.call.finished = r.call.finished || r.summary.Known && !r.summary.Streamed
		r.stop()
	case r.summary.Streamed:
		r.giveUp()
	default:
		r.stopUnframed()
	}
}

// objectEnd returns how much of p belongs to the unfinished object.
func (v *valueFramer) objectEnd(p []byte) int {
	for i := 0; i < len(p); i++ {
		if v.escaped {
			v.escaped = false
			continue
		}
		i = nextStructural(p, i)
		if i == len(p) {
			break
		}
		switch c := p[i]; {
		case v.inString:
			v.escaped, v.inString = c == '\\', c != '"'
		case c == '"':
			v.inString = true
		case c == '{':
			v.depth++
		case c == '}':
			v.depth--
			if v.depth == 0 {
				return i + 1
			}
		}
	}
	return len(p)
}

// frameRest reads what is left at the end of the body. Half an event there is a cut, not a
// malformed event.
func (r *Reader) frameRest(cut bool) {
	switch r.framing {
	case inEvents:
		r.endEvents()
	case inLines:
		r.endedInEvent = !r.dispatch()
	case inValues:
		r.endedInEvent = !r.dispatch()
		if r.endedInEvent && !r.summary.Streamed && !cut {
			r.unread()
		}
	}
}
