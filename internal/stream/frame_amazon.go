package stream

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/inferlat/inferlat/span"
)

const (
	amazonPrelude  = 12 // the lengths of the message and of its headers, and their checksum
	amazonChecksum = 4

	// amazonLimit is the size of the largest message that is read. A message must be held whole,
	// since its headers and its base64 have to be undone before the JSON inside can be condensed.
	amazonLimit = 1 << 20
)

// An amazonFramer cuts Amazon's binary event stream, in which Bedrock answers. A message is a
// prelude, typed headers, a JSON payload and a checksum of all that.
type amazonFramer struct {
	held     []byte // what has come of the current message
	size     int64  // of that message, or 0 until its prelude has come
	skip     int64  // what is left of a message that is too large
	unpacked []byte // the JSON event that the last message held
	checked  bool   // some prelude has had the right checksum
}

func (f *amazonFramer) frame(r *Reader, p []byte) {
	for len(p) > 0 && r.framing != stopped {
		if f.skip > 0 {
			n := min(f.skip, int64(len(p)))
			f.skip, p = f.skip-n, p[n:]
			continue
		}
		want := int(max(f.size, amazonPrelude))
		n := min(want-len(f.held), len(p))
		f.held, p = append(f.held, p[:n]...), p[n:]
		switch {
		case len(f.held) < want:
		case f.size == 0:
			f.readPrelude(r)
		default:
			f.readMessage(r, f.held)
			f.held, f.size = f.held[:0], 0
			if cap(f.held) > 2*wholeLimit {
				f.held, f.unpacked = nil, nil
			}
		}
	}
}

func (f *amazonFramer) readPrelude(r *Reader) {
	size, headers := int64(binary.BigEndian.Uint32(f.held)), int64(binary.BigEndian.Uint32(f.held[4:]))
	if !endsInChecksum(f.held) || size < amazonPrelude+headers+amazonChecksum {
		f.damaged(r)
		return
	}
	f.checked = true
	if size > amazonLimit {
		f.held = f.held[:0]
		f.skip = size - amazonPrelude
		r.unread()
		return
	}
	f.size = size
}

func endsInChecksum(b []byte) bool {
	end := len(b) - amazonChecksum
	return crc32.ChecksumIEEE(b[:end]) == binary.BigEndian.Uint32(b[end:])
}

// damaged fails a stream at which an SDK would stop. One that is wrong from its first byte may
// just be in an encoding that is not known.
func (f *amazonFramer) damaged(r *Reader) {
	if f.checked {
		r.fail(span.Error, "damaged_event_stream")
	}
	r.giveUp()
}

func (f *amazonFramer) readMessage(r *Reader, message []byte) {
	payloadAt := amazonPrelude + int(binary.BigEndian.Uint32(message[4:]))
	h, ok := readAmazonHeaders(message[amazonPrelude:payloadAt])
	if !ok || !endsInChecksum(message) {
		f.damaged(r)
		return
	}
	if string(h.messageType) == "exception" || string(h.messageType) == "error" {
		r.fail(span.Error, decodeName(h.errorType))
		return
	}
	payload := message[payloadAt : len(message)-amazonChecksum]
	r.summary.Hinted = true
	if string(h.eventType) == "chunk" { // Invoke wraps the model's own event in base64
		r.document.scan(payload)
		var err error
		f.unpacked, err = base64.StdEncoding.AppendDecode(f.unpacked[:0], r.document.root().get("bytes").text())
		if err != nil {
			r.malformed()
			return
		}
	} else { // Converse names the event in a header, which becomes the key of an object
		f.unpacked = append(append(f.unpacked[:0], `{"`...), h.eventType...)
		f.unpacked = append(append(append(f.unpacked, `":`...), payload...), '}')
	}
	r.readEvent(f.unpacked)
}

type amazonHeaders struct{ messageType, eventType, errorType []byte }

// readAmazonHeaders reads headers, each a name after its length in one byte, a type and a value.
func readAmazonHeaders(b []byte) (h amazonHeaders, ok bool) {
	const bytesType, stringType = 6, 7
	fixedSizes := [...]int{0, 0, 1, 2, 4, 8, 2, 2, 8, 16} // by type; bytes and strings have a length of two bytes
	for len(b) > 0 {
		typeAt := 1 + int(b[0])
		if typeAt >= len(b) || int(b[typeAt]) >= len(fixedSizes) {
			return h, false
		}
		valueType := b[typeAt]
		start := typeAt + 1 + fixedSizes[valueType]
		end := start
		if start <= len(b) && (valueType == bytesType || valueType == stringType) {
			end += int(binary.BigEndian.Uint16(b[typeAt+1:]))
		}
		if end > len(b) {
			return h, false
		}
		switch string(b[1:typeAt]) {
		case ":message-type":
			h.messageType = b[start:end]
		case ":event-type":
			h.eventType = b[start:end]
		case ":exception-type", ":error-code":
			h.errorType = b[start:end]
		}
		b = b[end:]
	}
	return h, true
}
