package stream

import "strings"

// A Media is what a Content-Type says about a body.
type Media uint8

// The kinds of body. Those from Lines on are sent piece by piece.
const (
	Opaque  Media = iota // not worth reading
	Audio                // not read either, but it may be generated as it is sent
	Untyped              // no type, or plain text: read if it looks right
	JSON
	Lines       // JSON lines
	Events      // server-sent events
	Amazon      // Amazon's binary event stream
	Connect     // a stream of the Connect protocol
	GRPC        // gRPC or gRPC-Web
	GRPCWebText // gRPC-Web in base64
)

// MediaOf classifies a Content-Type.
func MediaOf(contentType string) Media {
	name, _, _ := strings.Cut(contentType, ";")
	name = strings.ToLower(strings.TrimSpace(name))
	switch name {
	case "text/event-stream":
		return Events
	case "application/x-ndjson", "application/ndjson", "application/jsonl", "application/jsonlines",
		"application/x-jsonlines", "application/x-jsonl", "application/stream+json":
		return Lines
	case "application/json":
		return JSON
	case "", "text/plain":
		return Untyped
	case "application/vnd.amazon.eventstream":
		return Amazon
	}
	switch protocol, _, _ := strings.Cut(name, "+"); {
	case protocol == "application/connect":
		return Connect
	case protocol == "application/grpc", protocol == "application/grpc-web":
		return GRPC
	case protocol == "application/grpc-web-text":
		return GRPCWebText
	case strings.HasSuffix(name, "+json"):
		return JSON
	case strings.HasPrefix(name, "audio/"):
		return Audio
	}
	return Opaque
}

// IsStream reports whether the type is one that is sent piece by piece.
func (m Media) IsStream() bool { return m >= Lines }

// WorthReading reports whether a body that starts with p could be a model's, which saves making a Reader
// for plain text.
func (m Media) WorthReading(p []byte, encoding Encoding) bool {
	if m < Untyped || len(p) == 0 {
		return false
	}
	return m != Untyped || startsText(p[0]) || p[0] == gzipMagic[0] || encoding == Deflate
}

// An Encoding is what a Content-Encoding says about a body.
type Encoding uint8

// The encodings. Gzip is known by its first bytes, whatever the header says.
const (
	Plain Encoding = iota
	Deflate
	Compressed // in any other way
)

// EncodingOf classifies a Content-Encoding.
func EncodingOf(contentEncoding string) Encoding {
	switch {
	case contentEncoding == "", strings.EqualFold(contentEncoding, "identity"):
		return Plain
	case strings.EqualFold(contentEncoding, "deflate"):
		return Deflate
	}
	return Compressed
}
