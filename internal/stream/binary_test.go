package stream

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/span"
)

// amazonMessage encodes a message with the given headers, as names and values in turn.
func amazonMessage(payload string, headers ...string) []byte {
	h := []byte("\x04when\x08timestmp\x02ok\x00") // types that a reader must pass over
	for pair := range slices.Chunk(headers, 2) {
		h = append(append(append(h, byte(len(pair[0]))), pair[0]...), 7)
		h = append(binary.BigEndian.AppendUint16(h, uint16(len(pair[1]))), pair[1]...)
	}
	b := binary.BigEndian.AppendUint32(nil, uint32(16+len(h)+len(payload)))
	b = binary.BigEndian.AppendUint32(b, uint32(len(h)))
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	b = append(append(b, h...), payload...)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func amazonEvent(kind, payload string) []byte {
	return amazonMessage(payload, ":message-type", "event", ":event-type", kind)
}

func invoked(events ...string) (body []byte) {
	for _, event := range events {
		body = append(body, amazonEvent("chunk", `{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(event))+`"}`)...)
	}
	return body
}

func envelope(flags byte, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(message))), message...)
}

type binarySample struct {
	media Media
	body  []byte
	want  result
}

func binarySamples(tb testing.TB) map[string]binarySample {
	const metrics = `"amazon-bedrock-invocationMetrics":{"inputTokenCount":3,"outputTokenCount":2,"cacheReadInputTokenCount":4}`
	delta, message := amazonEvent("contentBlockDelta", `{"delta":{"text":"a"}}`), envelope(0, []byte("\x0a\x01a"))
	damaged := slices.Clone(delta)
	damaged[len(damaged)-6] ^= 1
	unnamed := func(events, reasoning, answer, in, out int) result {
		return streamed(events, reasoning, answer, in, out).named("")
	}
	unread := func(r result) result { r.Unread = true; return r }
	inBase64 := func(writes ...[]byte) (b []byte) {
		for _, w := range writes {
			b = base64.StdEncoding.AppendEncode(b, w)
		}
		return b
	}
	return map[string]binarySample{
		"converse": {Amazon, slices.Concat(amazonEvent("messageStart", `{}`), amazonEvent("contentBlockDelta", `{"delta":{"reasoningContent":{"text":"a"}}}`),
			delta, delta, delta, amazonEvent("messageStop", `{"stopReason":"end_turn"}`),
			amazonEvent("metadata", `{"usage":{"inputTokens":3,"outputTokens":9,"cacheReadInputTokens":4,"cacheWriteInputTokens":1}}`)),
			unnamed(7, 1, 3, 8, 9).cached(4)},
		"converse cut short": {Amazon, slices.Concat(delta, delta[:30]), unnamed(1, 0, 1, 0, 0).cut()},
		"exception": {Amazon, slices.Concat(delta, amazonMessage(`{"message":"x"}`, ":message-type", "exception", ":exception-type", "throttlingException")),
			unnamed(1, 0, 1, 0, 0).unfinished().failed("throttlingException")},
		"damaged":      {Amazon, slices.Concat(delta, damaged), unread(unnamed(1, 0, 1, 0, 0).unfinished().failed("damaged_event_stream"))},
		"not Amazon's": {Amazon, []byte("a body of some other kind"), unread(foreign(0, false))},
		"nova":         {Amazon, invoked(`{"contentBlockDelta":{"delta":{"text":"a"}}}`, `{"metadata":{},`+metrics+`}`), unnamed(2, 0, 1, 7, 2).cached(4)},
		"llama": {Amazon, invoked(`{"generation":"a","generation_token_count":1,"prompt_token_count":3,"stop_reason":null}`,
			`{"generation":"","generation_token_count":2,"stop_reason":"stop"}`), unnamed(2, 0, 1, 3, 2)},
		"mistral":       {Amazon, invoked(`{"outputs":[{"text":"a","stop_reason":null}]}`), unnamed(1, 0, 1, 0, 0).cut()},
		"unknown model": {Amazon, invoked(`{"piece":"a"}`), foreign(1, false).hinted()},

		"connect":           {Connect, slices.Concat(message, message, envelope(2, []byte(`{}`))), unnamed(2, 0, 2, 0, 0)},
		"connect cut short": {Connect, message, unnamed(1, 0, 1, 0, 0).cut()},
		"connect error, compressed": {Connect, slices.Concat(message, envelope(3, deflated(tb, []byte(`{"error":{"code":"resource_exhausted"}}`), gzipped, 1))),
			unnamed(1, 0, 1, 0, 0).failed("resource_exhausted").as(span.Rejected)},
		"connect end in brotli": {Connect, slices.Concat(message, envelope(3, []byte("\x1b\x03\x00\xf8"))), unread(unnamed(1, 0, 1, 0, 0).unfinished())},
		"gRPC-Web":              {GRPC, slices.Concat(message, envelope(0x80, []byte("Grpc-Status: 0\r\n"))), unnamed(1, 0, 1, 0, 0)},
		"gRPC-Web as text": {GRPCWebText, inBase64(message, envelope(0x80, []byte("grpc-message: x\r\ngrpc-status:4\r\n"))),
			unnamed(1, 0, 1, 0, 0).failed("grpc-status 4").as(span.Timeout)},
	}
}

func TestBinaryFramingsHoweverSplit(t *testing.T) {
	for name, s := range binarySamples(t) {
		for i := range len(s.body) + 1 {
			require.Equal(t, s.want, readPieces(s.media, "", s.body[:i], s.body[i:]), "%s split at %d", name, i)
		}
		assert.Equal(t, s.want, readPieces(s.media, "", chop(s.body, 1)...), name)
	}
}

func TestBytesAfterTheStatusAreIgnored(t *testing.T) {
	for name, s := range binarySamples(t) {
		if s.media != Amazon && s.want.complete {
			assert.Equal(t, s.want, readPieces(s.media, "", slices.Concat(s.body, []byte("?? not base64, nor an envelope"))), name)
		}
	}
}

func TestAmazonLimitFromBothSides(t *testing.T) {
	delta := func(size int) []byte {
		return amazonEvent("contentBlockDelta", `{"delta":{"text":"`+strings.Repeat("a", size)+`"}}`)
	}
	for _, size := range []int{amazonLimit, amazonLimit + 1} {
		body := slices.Concat(delta(size-len(delta(0))), delta(1))
		got := readPieces(Amazon, "", chop(body, 4096)...)
		assert.Equal(t, size > amazonLimit, got.Unread)
		assert.Equal(t, 2-(size-amazonLimit), got.Answer, "reading resumes at the next message")
	}
}

func TestAnEndlessEnvelopeIsNotHeld(t *testing.T) {
	for _, flags := range []byte{0, connectEndFlag, trailersFlag} {
		r := NewReader(Connect, Plain, nil)
		r.Feed([]byte{flags, 0xff, 0xff, 0xff, 0xff})
		for range 100 {
			r.Feed(make([]byte, 32<<10))
		}
		assert.LessOrEqual(t, cap(r.collector.held), 2*Limit)
	}
}

// FuzzBinaryFramings checks that no input panics, and that splitting it changes nothing. It also
// wraps the input as the headers and the payload of a message, to get past the checksums.
func FuzzBinaryFramings(f *testing.F) {
	for _, s := range binarySamples(f) {
		f.Add(s.body, uint8(s.media-Amazon), uint8(5))
	}
	f.Fuzz(func(t *testing.T, body []byte, kind, size uint8) {
		media := Amazon + Media(kind)%(GRPCWebText-Amazon+1)
		readAmazonHeaders(body)
		if media == Amazon && size%2 == 0 {
			body = slices.Concat(amazonEvent("contentBlockDelta", string(body)), invoked(string(body), string(body), string(body)))
		}
		want, got := readPieces(media, "", body), readPieces(media, "", chop(body, int(size)+1)...)
		require.Equal(t, want, got)
	})
}
