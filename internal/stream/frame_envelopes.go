package stream

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"strconv"

	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/span"
)

// The flags of an envelope.
const (
	compressedFlag = 0x01
	connectEndFlag = 0x02
	trailersFlag   = 0x80
)

// An envelopeFramer cuts the streams of Connect, gRPC and gRPC-Web. Each message comes after a byte
// of flags and four of length. A message is a chunk, and the last envelope has the call's status.
type envelopeFramer struct {
	base64  bool   // the stream is gRPC-Web as text
	quantum []byte // what has come of the next four characters of base64

	// These are of the current message.
	header    []byte
	left      int64 // how many of its bytes are still to come
	inflating bool  // the inflater has been started on it
	opaque    bool  // it is compressed in a way that could not be undone

	inflater *inflater
}

func (f *envelopeFramer) frame(r *Reader, p []byte) {
	if !f.base64 {
		f.frameBinary(r, p)
		return
	}
	// Each write of the server has its own padding, so the text is decoded four characters at a time.
	for _, c := range p {
		f.quantum = append(f.quantum, c)
		if len(f.quantum) < 4 {
			continue
		}
		n, err := base64.StdEncoding.Decode(f.quantum, f.quantum)
		if err != nil {
			r.giveUp()
			return
		}
		f.frameBinary(r, f.quantum[:n])
		if r.framing == stopped {
			return
		}
		f.quantum = f.quantum[:0]
	}
}

func (f *envelopeFramer) frameBinary(r *Reader, p []byte) {
	const headerSize = 5
	for len(p) > 0 && r.framing != stopped {
		if len(f.header) < headerSize {
			n := min(headerSize-len(f.header), len(p))
			f.header, p = append(f.header, p[:n]...), p[n:]
			if len(f.header) < headerSize {
				return
			}
			if f.header[0]&^(compressedFlag|connectEndFlag|trailersFlag) != 0 {
				r.giveUp()
				return
			}
			f.left = int64(binary.BigEndian.Uint32(f.header[1:]))
		}
		n := min(f.left, int64(len(p)))
		f.collect(r, p[:n])
		f.left, p = f.left-n, p[n:]
		if f.left == 0 {
			f.endMessage(r)
		}
	}
}

// isLast reports whether the current message is the one with the call's status.
func (f *envelopeFramer) isLast() bool { return f.header[0]&(connectEndFlag|trailersFlag) != 0 }

// collect holds a piece of a message, if it has the status or the user's format wants it.
func (f *envelopeFramer) collect(r *Reader, p []byte) {
	if len(p) == 0 || !f.isLast() && r.custom == nil {
		return
	}
	if f.header[0]&compressedFlag == 0 {
		r.collector.add(p)
		return
	}
	if !f.inflating {
		if f.inflater == nil {
			f.inflater = &inflater{emit: func(p []byte) bool { r.collector.add(p); return true }}
		}
		f.inflating = true
		f.inflater.start(gzipped)
	}
	if !f.opaque {
		f.opaque = !f.inflater.feed(p)
	}
}

func (f *envelopeFramer) endMessage(r *Reader) {
	message, ok := r.collector.take()
	ok = ok && !f.opaque
	switch {
	case f.isLast() && !ok:
		r.giveUp()
	case f.header[0]&connectEndFlag != 0:
		r.readConnectEnd(message)
	case f.header[0]&trailersFlag != 0:
		r.readWebTrailers(message)
	default:
		r.summary.Events++
		// Each message is a chunk, unless the user's format has shown that it knows this stream.
		asksFormat := r.custom != nil && ok
		if asksFormat {
			r.readCustom(message, true)
		}
		if !asksFormat || !r.customKnown {
			r.count(answer)
		}
	}
	f.header = f.header[:0]
	f.inflating, f.opaque = false, false
}

// readConnectEnd reads the JSON that ends a Connect stream, such as {"error":{"code":"unavailable"}}.
func (r *Reader) readConnectEnd(message []byte) {
	wellFormed := r.document.scan(message)
	if !wellFormed {
		r.giveUp()
		return
	}
	details := r.document.root().get("error")
	if details.isObject() {
		code := decodeName(details.get("code").text())
		r.fail(outcome.OfConnect(code), code)
	}
	r.call.finished = true
	r.stop()
}

// readWebTrailers reads the lines of headers that end a gRPC-Web stream.
func (r *Reader) readWebTrailers(message []byte) {
	for line := range bytes.Lines(message) {
		key, status, _ := bytes.Cut(line, []byte(":"))
		if isAnyOf(key, "grpc-status") {
			r.GRPCStatus(string(bytes.TrimSpace(status)))
		}
	}
	r.stop()
}

// GRPCStatus takes the grpc-status of a response's headers or trailers, which completes it.
func (r *Reader) GRPCStatus(status string) {
	code, err := strconv.Atoi(status)
	if err != nil {
		r.fail(span.Error, "bad grpc-status")
	} else if code != 0 {
		r.fail(outcome.OfGRPC(code), "grpc-status "+status)
	}
	r.summary.Streamed, r.summary.Known, r.call.finished = true, true, true
}
