package stream

import (
	"bytes"

	"github.com/inferlat/inferlat/span"
)

// A linePart says where in a line of server-sent events the next byte falls.
type linePart uint8

const (
	inFieldName linePart = iota
	inData
	inEventName
	inIgnored
	inBareObject // a JSON object with no field before it, as Gemini sends an error
)

// An eventFramer cuts server-sent events. It holds none of a line but the first bytes of a name.
type eventFramer struct {
	part     linePart
	name     [8]byte // of the field, or of the event
	nameSize int     // up to one more than fits
	afterCR  bool
	trusted  bool // the headers or a data field have shown that these are events
	hasData  bool
}

func (f *eventFramer) addToName(p []byte) {
	for _, c := range p {
		if f.nameSize > len(f.name) {
			return
		}
		if c == ' ' && f.part == inEventName {
			continue
		}
		if f.nameSize < len(f.name) {
			f.name[f.nameSize] = c
		}
		f.nameSize++
	}
}

func (f *eventFramer) nameIs(s string) bool {
	return f.nameSize == len(s) && string(f.name[:len(s)]) == s
}

func (f *eventFramer) betweenEvents() bool {
	return f.part == inFieldName && f.nameSize == 0 && !f.hasData
}

func (r *Reader) frameEvents(p []byte) {
	f := &r.events
	lineFeed := -1 // its distance is kept between lines, so that lines ending in CR alone take linear time
	for len(p) > 0 && r.framing != stopped {
		if f.betweenEvents() {
			if n := r.wholeEvent(p); n > 0 {
				p, lineFeed = p[n:], -1
				continue
			}
			if p[0] == '{' && f.trusted {
				f.part = inBareObject
			}
		}
		if f.part == inBareObject {
			p, lineFeed = r.frameBareObject(p), -1
			continue
		}

		if lineFeed < 0 {
			lineFeed = indexOrEnd(p, '\n')
		}
		end := indexOrEnd(p[:lineFeed], '\r')
		if end > 0 {
			r.addToLine(p[:end])
			f.afterCR = false
		}
		if end == len(p) {
			return
		}
		secondHalf := f.afterCR && p[end] == '\n'
		f.afterCR = p[end] == '\r'
		if !secondHalf {
			r.endLine()
		}
		p, lineFeed = p[end+1:], lineFeed-end-1
	}
}

func indexOrEnd(p []byte, c byte) int {
	if i := bytes.IndexByte(p, c); i >= 0 {
		return i
	}
	return len(p)
}

// wholeEvent is a shortcut for the usual event, which comes in one piece and has the shape of the
// last. It returns the length of that event, or 0 if p starts with any other.
func (r *Reader) wholeEvent(p []byte) int {
	s := &r.shape
	if !s.valid {
		return 0
	}
	if s.prefix == 0 {
		prefix := dataPrefix(p)
		if prefix == nil {
			return 0
		}
		s.setFraming(prefix, "\n\n")
	}
	n := s.match(p)
	if n == 0 || n > wholeLimit {
		return 0
	}
	r.events.afterCR = false
	r.repeat()
	return n
}

// dataPrefix returns the start of p up to an event's data, such as "event: delta\ndata: ". It returns nil
// unless p starts with a data field, or with an event's name and then a data field. A name that may be
// "error" gives nil too, since the framer must see it.
func dataPrefix(p []byte) []byte {
	rest := p[:min(len(p), 128)]
	size := len(rest)
	if name, named := bytes.CutPrefix(rest, []byte("event:")); named {
		name, rest, _ = bytes.Cut(name, []byte("\n"))
		if bytes.ContainsAny(bytes.TrimPrefix(name, []byte(" ")), " \r") || bytes.HasSuffix(name, []byte("error")) {
			return nil
		}
	}
	rest, isData := bytes.CutPrefix(rest, []byte("data:"))
	if !isData || len(rest) == 0 {
		return nil
	}
	return p[:size-len(bytes.TrimPrefix(rest, []byte(" ")))]
}

func (r *Reader) addToLine(p []byte) {
	f := &r.events
	if f.part == inFieldName {
		name, rest, ended := bytes.Cut(p, []byte(":"))
		f.addToName(name)
		if !ended {
			return
		}
		r.beginField()
		p = rest
	}
	switch f.part {
	case inData:
		r.collector.add(p)
	case inEventName:
		f.addToName(p)
	}
}

// beginField acts on a field's name.
func (r *Reader) beginField() {
	f := &r.events
	f.part = inIgnored
	switch {
	case f.nameIs("data"):
		if f.hasData {
			r.collector.add([]byte(" ")) // to JSON, a space joins lines as well as a line feed does
		}
		f.part, f.hasData, f.trusted = inData, true, true
	case f.nameIs("event"):
		f.part = inEventName
	case f.nameIs("error"): // older llama.cpp
		if f.trusted {
			r.fail(span.Error, "")
		}
	case f.trusted, f.nameIs(""), f.nameIs("id"), f.nameIs("retry"):
	default:
		r.foreign()
	}
	f.nameSize = 0
}

func (r *Reader) endLine() {
	f := &r.events
	switch {
	case f.part == inFieldName && f.nameSize == 0:
		f.hasData = false
		if !r.dispatch() {
			r.malformed()
		}
	case f.part == inFieldName && !f.trusted:
		r.foreign()
	case f.part == inFieldName && f.nameIs("data"):
		r.beginField()
	case f.part == inEventName && f.nameIs("error"):
		r.namedError = true
	}
	f.part, f.nameSize = inFieldName, 0
}

// frameBareObject returns the part of p that follows the object.
func (r *Reader) frameBareObject(p []byte) []byte {
	n := r.values.objectEnd(p)
	r.collector.add(p[:n])
	if r.values.depth == 0 {
		r.events.part, r.events.afterCR = inFieldName, false
		if !r.dispatch() {
			r.malformed()
		}
	}
	return p[n:]
}

// endEvents reads a last event that lacks its empty line.
func (r *Reader) endEvents() {
	if f := &r.events; f.part != inFieldName || f.nameSize > 0 {
		r.endLine()
	}
	if r.framing != stopped {
		r.endedInEvent = !r.dispatch()
	}
}
