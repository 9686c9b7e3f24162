package stream

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func Example() {
	r := NewReader(MediaOf("text/event-stream"), Plain, nil)
	r.Feed([]byte(`data: {"model":"m","choices":[{"delta":{"content":"Hi"}}]}` + "\n\n"))
	r.Close(false)
	fmt.Println(r.Summary().Model, r.Take().Answer, r.Truncated())
	// Output: m 1 true
}

type result struct {
	Summary
	Chunks
	complete, truncated bool
}

func readPieces(media Media, encoding string, pieces ...[]byte) result {
	return readWith(NewReader(media, EncodingOf(encoding), nil), pieces...)
}

func readWith(r *Reader, pieces ...[]byte) result {
	for _, p := range pieces {
		r.Feed(p)
	}
	r.Close(false)
	s := r.Summary()
	s.Hinted, s.Known = s.Hinted && !s.Known, false // the figures show whether it was known
	if s.Choices < 2 {
		s.Choices = 0
	}
	return result{s, r.Take(), r.Complete(), r.Truncated()}
}

func read(media Media, body string) result { return readPieces(media, "", []byte(body)) }

const flushMark = "\x00\x00\xff\xff" // the empty block with which a compressor ends a flush

func sse(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

// compress flushes after each piece.
func compress(tb testing.TB, pieces ...[]byte) []byte {
	var out bytes.Buffer
	w, err := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	require.NoError(tb, err)
	for _, p := range pieces {
		_, err := w.Write(p)
		require.NoError(tb, err)
		require.NoError(tb, w.Flush())
	}
	require.NoError(tb, w.Close())
	return out.Bytes()
}

func chop(b []byte, size int) [][]byte { return slices.Collect(slices.Chunk(b, size)) }

func TestFormatsHoweverSplit(t *testing.T) {
	for _, f := range samples {
		t.Run(f.name, func(t *testing.T) {
			body := []byte(f.body)
			for i := range len(body) + 1 {
				require.Equal(t, f.want, readPieces(f.media, "", body[:i], body[i:]), "split at %d", i)
			}
			assert.Equal(t, f.want, readPieces(f.media, "", chop(body, 1)...), "byte by byte")
			assert.Equal(t, f.want, readPieces(f.media, "gzip", chop(compress(t, chop(body, 50)...), 1)...), "gzip")
			assert.Equal(t, f.want, readPieces(f.media, "deflate", chop(deflated(t, body, zlibbed, 6), 3)...), "deflate")
			assert.Equal(t, f.want, readPieces(f.media, "deflate", body), "under middleware that deflates")
			assert.Equal(t, f.want, readPieces(f.media, "gzip", body), "under compressing middleware")
			assert.Equal(t, f.want, readPieces(Untyped, "", body).withCompletion(f.want), "without a type")
		})
	}
}

// withCompletion hides what differs by design without a type: foreign JSON is not known to be a document.
func (r result) withCompletion(want result) result {
	if want.Model == "" && !want.Streamed {
		r.complete, r.Events = want.complete, want.Events
	}
	return r
}

func TestEventSyntax(t *testing.T) {
	plain := sse(text, stop)
	for name, body := range map[string]string{
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(plain, "\n", "\r"),
		"no space":        strings.ReplaceAll(plain, "data: ", "data:"),
		"several lines":   strings.ReplaceAll(plain, `"choices":`, "\"choices\"\r\n: aside\r\ndata\ndata: :"),
		"byte order mark": "\xef\xbb\xbf" + plain,
		"other fields":    "retry: 5\n\n: hello\n\nid: 1\nevent: message\nx-odd: 1\n" + plain,
		"no last newline": strings.TrimSpace(plain),
	} {
		for i := range len(body) {
			require.Equal(t, read(Events, plain), readPieces(Events, "", []byte(body[:i]), []byte(body[i:])), "%s split at %d", name, i)
		}
	}
}

func TestEveryCutOfAStreamIsTruncated(t *testing.T) {
	body := sse(text, text, stop)
	for i := len(sse(text)); i < len(strings.TrimSpace(body)); i++ {
		got := read(Events, body[:i])
		require.True(t, got.truncated && !got.Unread, "cut at %d: %+v", i, got)
	}
}

func TestUnreadIsNeverTruncated(t *testing.T) {
	huge := `{` + strings.Repeat(`"a":0,`, Limit/6) + stop[1:]
	corrupt := compress(t, []byte(sse(text)), []byte(sse(stop)))
	corrupt[bytes.Index(corrupt, []byte(flushMark))+len(flushMark)] = 0x07 // a reserved block type
	for name, got := range map[string]result{
		"oversize event":    read(Events, sse(text, huge)),
		"oversize line":     read(Lines, text+"\n"+huge+"\n"),
		"oversize document": read(JSON, huge),
		"malformed event":   read(Events, sse(text, `{"choices":[}`)),
		"malformed line":    read(Lines, text+"\n{\"a\" 1}\n"),
		"malformed JSON":    read(JSON, `{"a" 1}`),
		"half a document":   read(JSON, `{"choices":[`),
		"brotli":            readPieces(Events, "br", []byte("\x1b\x03\x00\xf8\xa5\n")),
		"brotli JSON":       readPieces(JSON, "br", []byte("\x1b\x03\x00\xf8\xa5")),
		"corrupt gzip":      readPieces(Events, "gzip", corrupt),
		"gzip bomb":         readPieces(Events, "gzip", compress(t, bytes.Repeat([]byte("a"), 2*freeOutput))),
	} {
		assert.True(t, got.Unread, name)
		assert.False(t, got.truncated, name)
	}
	assert.Equal(t, 2, read(Events, sse(text, huge, text)).Answer, "reading resumes after an oversize event")
	assert.True(t, read(Events, sse(text, huge, text)).truncated, "output after it shows that it was not the end")
	assert.False(t, read(Untyped, "{not JSON}").Unread, "plain text promised nothing")
	assert.Equal(t, result{}, read(Opaque, sse(text)))
}

func TestEndlessEventHoldsNoMoreThanTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		media        Media
		start, piece string
	}{
		"one line":   {Events, "data: ", "aaaaaaa"},
		"many lines": {Events, "", "data: a\n"},
		"comment":    {Events, ":", "aaaaaaa"},
		"JSON line":  {Lines, "{", "aaaaaaa"},
		"keys":       {JSON, "{", `"a":0,`},
		"nesting":    {JSON, "", `{"a":`},
	} {
		r, piece, most := NewReader(c.media, Plain, nil), bytes.Repeat([]byte(c.piece), 5000), 0
		r.Feed([]byte(c.start))
		for range 8 * Limit / len(piece) {
			r.Feed(piece)
			most = max(most, cap(r.collector.held))
		}
		assert.LessOrEqual(t, most, 2*Limit, name)
	}
}

func TestGzipIsReadAtEachFlush(t *testing.T) {
	var wire bytes.Buffer
	w, r := gzip.NewWriter(&wire), NewReader(Events, Compressed, nil)
	for i := range 2000 { // enough to pass the window several times
		fmt.Fprintf(w, "data: {\"id\":%d,%s\n\n", i*i, text[1:])
		require.NoError(t, w.Flush())
		r.Feed(wire.Next(wire.Len()))
		require.Equal(t, Chunks{Answer: 1}, r.Take(), "event %d", i)
	}
	assert.LessOrEqual(t, len(r.inflater.output), 3*window)
}

func TestGzipIsReadWithoutFlushes(t *testing.T) {
	var wire bytes.Buffer
	w, r, first := gzip.NewWriter(&wire), NewReader(Events, Compressed, nil), 0
	w.Name, w.Comment, w.Extra = "name", "comment", []byte("extra")
	const events = 20000
	for i := range events {
		fmt.Fprintf(w, "data: {\"id\":%d,%s\n\n", i*i, text[1:])
		r.Feed(wire.Next(wire.Len()))
		if first == 0 && r.chunks.Answer > 0 {
			first = i
		}
	}
	require.NoError(t, w.Close())
	r.Feed(wire.Bytes())
	r.Close(false)
	assert.Positive(t, first)
	assert.Less(t, first, events/2, "the first block is read when it passes")
	assert.Equal(t, Chunks{Answer: events}, r.Take())
	assert.False(t, r.Summary().Unread)
}

func TestTheLimitFromBothSides(t *testing.T) {
	for media, frame := range map[Media][2]string{Events: {"data: ", "\n\n"}, Lines: {"", "\n"}, JSON: {}} {
		for _, size := range []int{Limit, Limit + 1} {
			room := size - len(stop) - len(`"":0,`)
			object := `{` + strings.Repeat(`"a":0,`, room/6) + `"` + strings.Repeat("a", room%6) + `":0,` + stop[1:]
			require.Len(t, object, size)
			body := []byte(frame[0] + object + frame[1])
			for _, got := range []result{
				readPieces(media, "", body),
				readPieces(media, "", chop(body, 4000)...),
				readPieces(media, "gzip", compress(t, body)),
			} {
				assert.Equal(t, size > Limit, got.Unread, "%d bytes of %v", size, media)
				assert.Equal(t, size <= Limit || media == JSON, got.complete, "%d bytes of %v", size, media)
				assert.False(t, got.truncated)
			}
		}
	}
}

func TestMemoryDoesNotGrowWithTheStream(t *testing.T) {
	allocated := func(events int) uint64 {
		var before, after runtime.MemStats
		r, pieces := NewReader(Events, Plain, nil), chop([]byte(sse(text)), 40)
		runtime.ReadMemStats(&before)
		for range events {
			for _, p := range pieces {
				r.Feed(p)
			}
		}
		runtime.ReadMemStats(&after)
		require.Equal(t, events, r.Take().Answer)
		return after.TotalAlloc - before.TotalAlloc
	}
	assert.Less(t, allocated(50_000), allocated(500)+32<<10)

	r := NewReader(Events, Plain, nil)
	r.Feed([]byte(sse(`{"a":"` + strings.Repeat("a", Limit/2) + `"}`)))
	assert.LessOrEqual(t, cap(r.collector.held), 2*wholeLimit, "a large event's buffer is let go")
}

func TestGzipMembers(t *testing.T) {
	body := slices.Concat(compress(t, []byte(sse(text))), compress(t, []byte(sse(text, stop))))
	assert.Equal(t, read(Events, sse(text, text, stop)), readPieces(Events, "gzip", chop(body, 3)...))
}

func TestAnEventAllocatesNothing(t *testing.T) {
	for _, f := range samples {
		if f.media != Events || f.want.Failure != 0 {
			continue
		}
		r, body := NewReader(Events, Plain, nil), []byte(f.body)
		r.Feed(body)
		assert.Zero(t, testing.AllocsPerRun(10, func() { r.Feed(body) }), f.name)
	}
}

func TestMediaOf(t *testing.T) {
	for contentType, want := range map[string]Media{
		"Text/Event-Stream ; charset=utf-8": Events, "application/x-ndjson": Lines, "application/json": JSON,
		"application/problem+json": JSON, "": Untyped, "text/plain; charset=utf-8": Untyped, "image/png": Opaque,
		"application/connect+json": Connect, "application/grpc-web+proto": GRPC, "audio/mpeg": Audio,
	} {
		assert.Equal(t, want, MediaOf(contentType), contentType)
	}
}

// FuzzReader checks that no input panics, and that splitting or compressing it changes nothing.
func FuzzReader(f *testing.F) {
	for _, format := range samples {
		f.Add([]byte(format.body), uint8(format.media), uint8(7))
	}
	f.Add(compress(f, []byte(sse(text)), []byte(sse(stop))), uint8(Events), uint8(3))
	f.Fuzz(func(t *testing.T, body []byte, kind, size uint8) {
		media, pieces := Media(kind)%(GRPCWebText+1), chop(body, int(size)+1)
		want := readPieces(media, "", body)
		if got := readPieces(media, "", pieces...); bytes.IndexByte(body, gzipMagic[0]) < 0 || !got.Unread && !want.Unread {
			require.Equal(t, want, got) // of corrupt gzip, more may be read when it comes in pieces
		}
		require.False(t, want.complete && want.truncated)
		require.GreaterOrEqual(t, want.Output, want.Hidden)
		require.GreaterOrEqual(t, min(want.Input, want.Hidden), 0)
		if size%16 == 0 && bytes.IndexByte(body, gzipMagic[0]) < 0 && !bytes.Contains(body, []byte{0xff}) {
			require.Equal(t, want, readPieces(media, "gzip", chop(compress(t, pieces...), int(size)+5)...))
		}
	})
}

// BenchmarkWorstCase reads awkward bodies at two sizes. The time for a byte should be the same in both.
func BenchmarkWorstCase(b *testing.B) {
	for name, c := range map[string]struct{ start, piece string }{
		"bare CRs":     {"", "data: 1\r\r"},
		"data lines":   {"", "data: 1\n"},
		"backslashes":  {`data: {"a":"`, `\\\"`},
		"nesting":      {`data: {"a":`, "["},
		"choices":      {`data: {"choices":[`, `{"delta":{}},`},
		"gzip flushes": {gzipMagic + "\x00\x00\x00\x00\x00\x00\x00", "\x00" + flushMark},
		"gzip blocks":  {gzipMagic + "\x00\x00\x00\x00\x00\x00\x00", "\x00\x02\x00\xfd\xff:\n"},
		"gzip members": {"", gzipMagic + "\x00\x00\x00\x00\x00\x00\x00\x03\x00" + "12345678"},
	} {
		for _, size := range []int{300 << 10, 3000 << 10} {
			pieces := chop([]byte(c.start+strings.Repeat(c.piece, size/len(c.piece))), 1000)
			b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					readPieces(Events, "", pieces...)
				}
			})
		}
	}
}

func BenchmarkReader(b *testing.B) {
	for _, f := range samples {
		b.Run(f.name, func(b *testing.B) {
			body := []byte(f.body)
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				readPieces(f.media, "", body)
			}
		})
	}
}
