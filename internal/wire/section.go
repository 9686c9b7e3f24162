package wire

import (
	"iter"
	"slices"
)

// A section is an optional part of a body: a tag, a length and that many bytes. A reader passes
// over the sections whose tags it does not know, and over what it leaves unread at the end of one
// that it does. So a format can gain a section, and a section a field, without a new version.
// Tags start at 1, are written in rising order, and are never given a second meaning.

// AppendSection appends the section that body appends. If body appends nothing, there is no section.
func AppendSection(b []byte, tag uint64, body func([]byte) []byte) []byte {
	start := len(b)
	b = body(b)
	if len(b) == start {
		return b
	}
	head := AppendLen(AppendUint(make([]byte, 0, 20), tag), len(b)-start)
	return slices.Insert(b, start, head...)
}

// Sections reads all that is left as sections, and yields the tag and a Reader of each.
// An error in one of those Readers becomes r's.
func (r *Reader) Sections() iter.Seq2[uint64, *Reader] {
	return func(yield func(uint64, *Reader) bool) {
		var last uint64
		for r.More() {
			tag := r.Uint()
			r.Require(tag > last, "sections out of order")
			last = tag
			section := NewReader(r.Bytes())
			if !r.OK() {
				return
			}
			goOn := yield(tag, section)
			r.Fail(section.err)
			if !goOn {
				return
			}
		}
	}
}

// More reports whether any bytes are left to read.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// AppendSectioned appends a frame whose fixed body is followed by the sections that sections appends.
// A frame with sections has version 2. One without has version 1, so that older releases read it.
func (f Format) AppendSectioned(b []byte, body, sections func([]byte) []byte) []byte {
	versionAt := len(b) + len(f.Magic)
	return f.Append(b, func(b []byte) []byte {
		b = body(b)
		fixed := len(b)
		b = sections(b)
		if len(b) == fixed {
			b[versionAt] = 1
		}
		return b
	})
}

// ReadSectioned reads what [Format.AppendSectioned] wrote: the fixed body, and then each section.
func (f Format) ReadSectioned(b []byte, body func(*Reader), section func(tag uint64, in *Reader)) error {
	return f.Read(b, func(r *Reader) {
		body(r)
		if b[len(f.Magic)] == 1 {
			return
		}
		for tag, in := range r.Sections() {
			section(tag, in)
		}
	})
}
