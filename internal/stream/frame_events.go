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
	part      linePart
	name      [8]byte // of the field, or of the event
	nameSize  int     // up to one more than fits
	afterCR   bool    // the last byte was a CR, so an LF now ends no further line
	confirmed bool    // the headers or a data field have shown that these are events
	hasData   bool    // the current event has had a data field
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
	// lineFeed is the index in p of the next LF, or negative if it has to be looked for. It is kept from
	// line to line, so that lines that end in CR alone take linear time.
	lineFeed := -1
	for len(p) > 0 && r.framing != stopped {
		if f.betweenEvents() {
			n := r.wholeEvent(p)
			if n > 0 {
				p, lineFeed = p[n:], -1
				continue
			}
			if p[0] == '{' && f.confirmed {
				f.part = inBareObject
			}
		}
		if f.part == inBareObject {
			p = r.frameBareObject(p)
			lineFeed = -1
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
		endsCRLF := f.afterCR && p[end] == '\n'
		f.afterCR = p[end] == '\r'
		if !endsCRLF {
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

// wholeEvent reads the usual event, which comes in one piece and has the shape of the last, without
// cutting it into lines. It returns the length of that event, or 0 if p starts with any other.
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

// addToLine takes a piece of the current line, which has no line break.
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
		f.part = inData
		f.hasData, f.confirmed = true, true
	case f.nameIs("event"):
		f.part = inEventName
	case f.nameIs("error"): // older llama.cpp
		if f.confirmed {
			r.fail(span.Error, "")
		}
	case f.confirmed, f.nameIs(""), f.nameIs("id"), f.nameIs("retry"):
	default:
		r.stopUnframed()
	}
	f.nameSize = 0
}

// endLine acts on the end of a line. An empty line ends an event.
func (r *Reader) endLine() {
	f := &r.events
	switch {
	case f.part == inFieldName && f.nameSize == 0:
		f.hasData = false
		r.readEvent(nil)
	case f.part == inFieldName && !f.confirmed:
		r.stopUnframed()
	case f.part == inFieldName && f.nameIs("data"):
		r.beginField()
	case f.part == inEventName && f.nameIs("error"):
		r.namedError = true
	}
	f.part, f.nameSize = inFieldName, 0
}

// frameBareObject reads a piece of a JSON object that has no field before it, and returns what follows
// the object in p.
func (r *Reader) frameBareObject(p []byte) []byte {
	n := r.values.objectEnd(p)
	r.collector.add(p[:n])
	if r.values.depth == 0 {
		r.events.part, r.events.afterCR = inFieldName, false
		r.readEvent(nil)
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
