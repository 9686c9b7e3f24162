package latencyhttp_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

// measures are what the tests compare of a Record. A time that is absent is -1.
type measures struct {
	Outcome            string
	TTFT, Answer, TPOT time.Duration
	Chunks, In, Out    int
}

func measure(r *span.Record) measures {
	return measures{r.Outcome.String(), orAbsent(r.TTFT()), orAbsent(r.FirstAnswer()), orAbsent(r.TPOT()), r.Chunks, r.InputTokens, r.OutputTokens}
}

func oneChunk(outcome string, at time.Duration) measures {
	return measures{outcome, at, at, -1, 1, 0, 0}
}
func noChunk(outcome string) measures { return measures{outcome, -1, -1, -1, 0, 0, 0} }

// gzipped compresses the data of each send as it is sent.
func gzipped(sends []send) (out []send) {
	var wire bytes.Buffer
	z := gzip.NewWriter(&wire)
	for i, b := range sends {
		if b.data != abort {
			_, _ = io.WriteString(z, b.data)
			z.Flush()
			if i == len(sends)-1 {
				z.Close()
			}
			b.data = string(wire.Next(wire.Len()))
		}
		out = append(out, b)
	}
	return out
}

// TestStreams checks each stream as a server, a gateway's call, the gateway and its client see it.
func TestStreams(t *testing.T) {
	for name, c := range map[string]struct {
		contentType string
		sends       []send
		leave       time.Duration
		want        measures
	}{
		"role first":       {events, []send{{0, role}, {500 * ms, word + finish + done}}, 0, oneChunk("ok", 500*ms)},
		"keep-alive first": {events, []send{{10 * ms, ": keep-alive\n\n"}, {500 * ms, word + finish}}, 0, oneChunk("ok", 500*ms)},
		"half an event":    {events, []send{{10 * ms, word[:50]}, {70 * ms, word[50:] + finish}}, 0, oneChunk("ok", 70*ms)},
		"reasoning first": {events, []send{{100 * ms, thought}, {900 * ms, word + finish}}, 0,
			measures{"ok", 100 * ms, 900 * ms, 800 * ms, 2, 0, 0}},
		"tool call": {events, []send{{200 * ms, `data: {"choices":[{"delta":{"tool_calls":[{"function":{"name":"f"}}]}}]}` + "\n\n"}, {300 * ms, done}}, 0,
			oneChunk("ok", 200*ms)},
		"several tokens in a chunk": {events, []send{{100 * ms, word}, {140 * ms, word}, {150 * ms, finish + `data: {"usage":{"completion_tokens":5}}` + "\n\n"}}, 0,
			measures{"ok", 100 * ms, 100 * ms, 10 * ms, 2, 0, 5}},
		"anthropic": {events, []send{
			{0, "event: message_start\r\ndata:" + `{"type":"message_start","message":{"usage":{"input_tokens":5,"cache_read_input_tokens":10,"output_tokens":1}}}` + "\r\n\r\n"},
			{80 * ms, `data:{"type":"content_block_delta",` + "\r" + `data:"delta":{"text":"a"}}` + "\r\r"},
			{90 * ms, `data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":12}}` + "\n\n"},
		}, 0, measures{"ok", 80 * ms, 80 * ms, -1, 1, 15, 12}},
		"ollama under the type of a document": {"application/json", []send{
			{30 * ms, `{"model":"m","response":"a","done":false}` + "\n"}, {40 * ms, `{"response":"","done":true,"eval_count":1}`},
		}, 0, measures{"ok", 30 * ms, 30 * ms, -1, 1, 0, 1}},
		"no output":                    {events, []send{{0, role + finish + done}}, 0, noChunk("ok")},
		"error in the data":            {events, []send{{100 * ms, word}, {120 * ms, `data: {"error":{"message":"x"}}` + "\n\n" + done}}, 0, oneChunk("error", 100*ms)},
		"error event":                  {events, []send{{5 * ms, "event: error\ndata: overloaded\n\n"}}, 0, noChunk("error")},
		"error, then the client left":  {events, []send{{5 * ms, "event: error\ndata: x\n\n"}, {900 * ms, done}}, 150 * ms, noChunk("error")},
		"ends early":                   {events, []send{{100 * ms, word}}, 0, oneChunk("truncated", 100*ms)},
		"connection breaks":            {events, []send{{100 * ms, word}, {120 * ms, abort}}, 0, oneChunk("truncated", 100*ms)},
		"breaks after the finish":      {events, []send{{100 * ms, word + finish}, {120 * ms, abort}}, 0, oneChunk("ok", 100*ms)},
		"client leaves":                {events, []send{{100 * ms, word}, {900 * ms, word + finish}}, 150 * ms, oneChunk("canceled", 100*ms)},
		"client leaves before a byte":  {events, []send{{900 * ms, word + finish}}, 150 * ms, noChunk("canceled")},
		"client leaves at the finish":  {events, []send{{100 * ms, word + finish}, {900 * ms, done}}, 150 * ms, oneChunk("ok", 100*ms)},
		"not a model":                  {events, []send{{10 * ms, "data: tick\n\n"}, {20 * ms, `data: {"content":"hi","price":3}` + "\n\n"}}, 0, noChunk("ok")},
		"document":                     {"application/json", []send{{10 * ms, document[:40]}, {20 * ms, document[40:]}}, 0, measures{"ok", -1, -1, -1, 0, 3, 2}},
		"document that breaks halfway": {"application/json", []send{{10 * ms, document[:40]}, {20 * ms, abort}}, 0, noChunk("truncated")},
	} {
		for coding, sends := range map[string][]send{"identity": c.sends, "gzip": gzipped(c.sends)} {
			t.Run(name+"/"+coding, func(t *testing.T) {
				onBothProtocols(t, func(t *testing.T, http2 bool) {
					server, gateway, client := newTestRecorder(t), newTestRecorder(t), newTestRecorder(t)
					model := latencyhttp.Handler(server.Recorder, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						w.Header().Set("Content-Encoding", coding)
						play(c.contentType, sends...)(w, r)
					}))
					front := gateway.gateway(t, http2, model)
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					if c.leave > 0 {
						time.AfterFunc(c.leave, cancel)
					}
					req := post(ctx)
					req.Header.Set("Accept-Encoding", "gzip") // so that no transport decompresses
					var got, sent strings.Builder
					resp, err := latencyhttp.Transport(client.Recorder, front).RoundTrip(req)
					if err == nil {
						_, _ = io.Copy(&got, resp.Body)
						resp.Body.Close()
					}
					for _, b := range sends {
						if b.data != abort && (c.leave == 0 || b.at < c.leave) {
							sent.WriteString(b.data)
						}
					}
					assert.Equal(t, sent.String(), got.String())
					assert.Equal(t, c.want, measure(server.only(t, span.Served)), "server")
					assert.Equal(t, c.want, measure(gateway.only(t, span.Called)), "gateway's call")
					assert.Equal(t, c.want, measure(gateway.only(t, span.Served)), "gateway")
					assert.Equal(t, c.want, measure(client.only(t, span.Called)), "client")
					assert.Empty(t, server.Snapshot().Anomalies)
					assert.Empty(t, client.Snapshot().Anomalies)
				})
			})
		}
	}
}

// pieces gives a body in the given parts, a millisecond apart.
type pieces [][]byte

func (p *pieces) Read(b []byte) (int, error) {
	if len(*p) == 0 {
		return 0, io.EOF
	}
	time.Sleep(ms)
	n := copy(b, (*p)[0])
	(*p)[0] = (*p)[0][n:]
	if len((*p)[0]) == 0 {
		*p = (*p)[1:]
	}
	return n, nil
}

// relay passes the parts through a Transport and a Handler, and returns the Records of both.
func relay(t *testing.T, header http.Header, parts [][]byte) (*testRecorder, []*span.Record) {
	tr, w, body := newTestRecorder(t), httptest.NewRecorder(), pieces(slices.Clone(parts))
	p := proxy(latencyhttp.Transport(tr.Recorder, canned(header, &body)))
	p.FlushInterval = -1
	latencyhttp.Handler(tr.Recorder, p).ServeHTTP(w, post(t.Context()))
	require.True(t, bytes.Equal(bytes.Join(parts, nil), w.Body.Bytes()), "the bytes changed")
	return tr, []*span.Record{tr.only(t, span.Served), tr.only(t, span.Called)}
}

func TestRecordedBodies(t *testing.T) {
	slow.Test(t)
	for name, want := range dataset.JSON[map[string]struct {
		Outcome string
		In      int `json:"input_tokens"`
		Out     int `json:"output_tokens"`
		Chunks  int
		First   int `json:"first_chunk_event"`
		Last    int `json:"last_chunk_event"`
	}](t, "reference/streams.json") {
		body, contentType := dataset.Read(t, "data/streams/"+name), events
		if strings.HasSuffix(name, ".ndjson") {
			contentType = "application/x-ndjson"
		}
		byEvent := [][]byte{nil}
		for line, data := range linesOf(body) {
			last := &byEvent[len(byEvent)-1]
			*last = append(*last, line...)
			if data {
				byEvent = append(byEvent, nil)
			}
		}
		var zipped bytes.Buffer
		z := gzip.NewWriter(&zipped)
		_, _ = z.Write(body)
		require.NoError(t, z.Close())

		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				check := func(parts [][]byte, coding string) []*span.Record {
					tr, records := relay(t, http.Header{"Content-Type": {contentType}, "Content-Encoding": {coding}}, parts)
					for _, r := range records {
						assert.Equal(t, []any{want.Outcome, want.In, want.Out, want.Chunks},
							[]any{r.Outcome.String(), r.InputTokens, r.OutputTokens, r.Chunks}, "%v in %d parts", r.Kind, len(parts))
					}
					assert.Empty(t, tr.Snapshot().Anomalies)
					return records
				}
				for _, size := range []int{1, 7, 1000, len(body)} {
					check(slices.Collect(slices.Chunk(body, size)), "")
					check(slices.Collect(slices.Chunk(zipped.Bytes(), size)), "gzip")
				}
				for _, r := range check(byEvent, "") {
					assert.Equal(t, time.Duration(want.First)*ms, orAbsent(r.TTFT()), r.Kind)
					assert.Equal(t, time.Duration(want.Last)*ms, orAbsent(r.LastChunk()), r.Kind)
				}
			})
		})
	}
}

// linesOf yields each line, and whether it ends a data event or a JSON line.
func linesOf(body []byte) func(func([]byte, bool) bool) {
	return func(yield func([]byte, bool) bool) {
		inData := false
		for line := range bytes.Lines(body) {
			blank := len(bytes.TrimSpace(line)) == 0
			if !yield(line, line[0] == '{' || blank && inData) {
				return
			}
			inData = !blank && (inData || bytes.HasPrefix(line, []byte("data:")))
		}
	}
}

func TestUnreadableBodiesPassAndAreCounted(t *testing.T) {
	lastEventWith := func(members string) string {
		return word + `data: {` + members + `"choices":[{"finish_reason":"stop","delta":{"content":"a"}}]}` + "\n\n"
	}
	for name, c := range map[string]struct {
		coding, body string
		chunks       int
		unread       uint64
	}{
		"a long string": {"", lastEventWith(`"a":"` + strings.Repeat("a", 2*stream.Limit) + `",`), 2, 0},
		"too many keys": {"", lastEventWith(strings.Repeat(`"a":0,`, stream.Limit/6)), 1, 2},
		"brotli":        {"br", "\x1b\x03\x00\xf8\xa5\n", 0, 2},
		"malformed":     {"", word + "data: {\"choices\":[}\n\n", 1, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			tr, records := relay(t, http.Header{"Content-Type": {events}, "Content-Encoding": {c.coding}}, [][]byte{[]byte(c.body)})
			for _, r := range records {
				assert.Equal(t, span.OK, r.Outcome, name)
				assert.Equal(t, c.chunks, r.Chunks, name)
			}
			assert.Equal(t, c.unread, tr.anomalies("unread_body"), name)
		})
	}
}

// FuzzResponse checks that any response passes unchanged, and means the same on both sides.
func FuzzResponse(f *testing.F) {
	f.Add(events, "", []byte(role+word+finish+done), "queue;dur=3, total;dur=9", "4", uint8(9))
	f.Add("application/json", "gzip", []byte(gzipped([]send{{0, document}})[0].data), "", "1e9", uint8(0))
	f.Add("", "br", []byte(word), "a;in=0;dur=1", "NaN", uint8(200))
	f.Fuzz(func(t *testing.T, contentType, coding string, body []byte, timing, queue string, size uint8) {
		synctest.Test(t, func(t *testing.T) {
			header := http.Header{"Content-Type": {contentType}, "Content-Encoding": {coding}, "Server-Timing": {timing}, "X-Queue-Time": {queue}}
			tr, records := relay(t, header, slices.Collect(slices.Chunk(body, int(size)+1)))
			require.Equal(t, measure(records[0]), measure(records[1]))
			require.Zero(t, tr.anomalies(span.BadTime))
		})
	})
}

func TestSilentEventStreamIsNoFastAnswer(t *testing.T) {
	for body, responded := range map[string]bool{"": false, ": keep-alive\n\n": false, "data: tick\n\n": true} {
		r := newTestRecorder(t).serve(t, play(events, send{0, body}))
		_, ok := r.ResponseTime()
		assert.Equal(t, responded, ok, body)
		assert.Equal(t, span.OK, r.Outcome, body)
	}
}
