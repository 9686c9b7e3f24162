package abuse

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencystream"
	"github.com/inferlat/inferlat/span"
)

const (
	eventStream = "text/event-stream"

	wordData  = `{"model":"m","choices":[{"delta":{"content":"a"}}]}`
	wordEvent = "data: " + wordData + "\n\n"
	lastEvent = `data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"completion_tokens":9}}` + "\n\n"
)

// watch begins a served response of the given type.
func watch(monitor *latencystream.Monitor, contentType string) *latencystream.Watcher {
	_, w := monitor.Start(context.Background(), "chat")
	w.Begin(http.StatusOK, http.Header{"Content-Type": {contentType}})
	return w
}

func send(w *latencystream.Watcher, piece []byte) {
	_, _ = w.Write(piece)
	w.Flush()
}

func outcomes(rec *latency.Recorder) latency.Outcomes { return rec.Snapshot().Select("", "").Outcomes }

func gzipped(t *testing.T, text string) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	require.NoError(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func TestAWatcherHoldsLittleOfAnEndlessEvent(t *testing.T) {
	const size = 16 << 20
	for name, c := range map[string]struct{ contentType, start, piece string }{
		"a string":            {eventStream, `data: {"a":"`, "a"},
		"escapes":             {eventStream, `data: {"a":"`, `\u00e9\\`},
		"a number":            {eventStream, `data: {"a":`, "1"},
		"data lines":          {eventStream, "", "data: a\n"},
		"an event's name":     {eventStream, "event: ", "a"},
		"a comment":           {eventStream, ":", "a"},
		"keys":                {"application/json", "{", `"a":0,`},
		"objects in an array": {"application/json", `{"choices":[`, `{"text":"a"},`},
		"nesting":             {"application/x-ndjson", `{"a":`, `[{"a":`},
		"a status of 4 GiB":   {"application/connect+json", "\x02\xff\xff\xff\xff", `{"a":`},
	} {
		t.Run(name, func(t *testing.T) {
			rec := recorder(t, latency.Config{})
			piece := []byte(strings.Repeat(c.piece, 32<<10/len(c.piece)))
			w := watch(latencystream.New(rec, latencystream.Config{}), c.contentType)
			send(w, []byte(c.start))
			assert.Less(t, allocated(func() {
				for range size / len(piece) {
					send(w, piece)
				}
			}), uint64(2<<20))
			w.End(context.Canceled)
			assert.Equal(t, latency.Outcomes{span.Canceled: 1}, outcomes(rec))
		})
	}
}

func TestAHugeMessageAndRequestBodyAreReadInLittleMemory(t *testing.T) {
	rec, text := recorder(t, latency.Config{}), strings.Repeat("word ", 4<<20)
	prompt, message := []byte(`{"prompt":"`+text+`"}`), []byte(completionHead+text+completionTail)
	_, w := latencystream.New(rec, latencystream.Config{}).Start(context.Background(), "chat")
	assert.Less(t, allocated(func() {
		w.RequestBody(prompt)
		w.Message(message)
	}), uint64(1<<20))
	w.End(nil)
	assert.Equal(t, latency.Outcomes{span.OK: 1}, outcomes(rec))
	assert.EqualValues(t, 9, rec.Snapshot().Select("", "").OutputTokens)
}

func TestAnEndlessStreamLeavesTheHeapFlat(t *testing.T) {
	const events = 1_000_000
	rec, word := recorder(t, latency.Config{}), []byte(wordEvent)
	w := watch(latencystream.New(rec, latencystream.Config{}), eventStream)
	before := liveHeap()
	for i := range events {
		if i%100 == 0 { // an event of another shape, and a new model call
			send(w, []byte(`data: {"id":"`+strconv.Itoa(i)+`","choices":[{"delta":{},"finish_reason":"stop"}]}`+"\n\n"))
		}
		send(w, word)
	}
	assert.Less(t, liveHeap(), before+256<<10)
	send(w, []byte(lastEvent))
	w.End(nil)
	assert.Equal(t, latency.Outcomes{span.OK: 1}, outcomes(rec))
	assert.EqualValues(t, events, rec.Snapshot().Select("", "").Chunks)
}

// Each bomb is a well-formed body of 1 GiB, compressed to a thousandth of that. If it were decompressed to
// its end, it would not be marked as unread.
func TestACompressionBombIsNotReadToItsEnd(t *testing.T) {
	const mebibytes = 1024
	bomb := func(start, filler, end string) []byte { // gzip members in a row are one stream
		mebibyte := gzipped(t, strings.Repeat(filler, 1<<20))
		return slices.Concat(gzipped(t, start), bytes.Repeat(mebibyte, mebibytes), gzipped(t, end))
	}
	status := bomb(`{"error":{"message":"`, "a", `"}}`)
	for name, c := range map[string]struct {
		contentType string
		body        []byte
	}{
		"an event":         {eventStream, bomb(wordEvent+`data: {"a":"`, "a", `"}`+"\n\n"+lastEvent)},
		"a document":       {"application/json", bomb(completionHead, "a", completionTail)},
		"white space":      {"application/json", bomb("", " ", "{}")},
		"a Connect status": {"application/connect+json", append(binary.BigEndian.AppendUint32([]byte{3}, uint32(len(status))), status...)},
	} {
		t.Run(name, func(t *testing.T) {
			rec := recorder(t, latency.Config{})
			w := watch(latencystream.New(rec, latencystream.Config{}), c.contentType)
			assert.Less(t, allocated(func() {
				for piece := range slices.Chunk(c.body, 4<<10) {
					send(w, piece)
				}
			}), uint64(2<<20))
			w.End(nil)
			assert.Equal(t, latency.Outcomes{span.OK: 1}, outcomes(rec), "what was not read is no failure")
			assert.EqualValues(t, 1, rec.Snapshot().Anomalies[span.UnreadBody])
		})
	}
}

func TestTenThousandWatchersAtOnce(t *testing.T) {
	const streams, words, goroutines = 10_000, 10, 50
	before, rec := liveHeap(), recorder(t, latency.Config{})
	monitor, watchers := latencystream.New(rec, latencystream.Config{}), make([]*latencystream.Watcher, streams)
	forEach := func(f func(i int)) {
		var all sync.WaitGroup
		for first := range goroutines {
			all.Go(func() {
				for i := first; i < streams; i += goroutines {
					f(i)
				}
			})
		}
		all.Wait()
	}

	forEach(func(i int) {
		watchers[i] = watch(monitor, eventStream)
		watchers[i].RequestBody([]byte(`{"model":"` + strconv.Itoa(i) + `"}`))
		for range words {
			send(watchers[i], []byte(wordEvent))
		}
	})
	each := (liveHeap() - before) / streams
	t.Logf("%d bytes for each open stream", each)
	assert.Less(t, each, uint64(8<<10))
	assert.EqualValues(t, streams, rec.Snapshot().Rates.InFlight)

	forEach(func(i int) {
		if i%2 == 0 {
			send(watchers[i], []byte(lastEvent))
		}
		watchers[i].End(nil)
		watchers[i] = nil
	})
	assert.Less(t, liveHeap(), before+4<<20)
	assert.Equal(t, latency.Outcomes{span.OK: streams / 2, span.Truncated: streams / 2}, outcomes(rec))
	snap := rec.Snapshot()
	assert.Len(t, snap.Series, 1, "a model that a client asks for makes no series")
	assert.EqualValues(t, streams*words, snap.Series[0].Chunks)
	assert.Zero(t, snap.Rates.InFlight)
	runtime.KeepAlive(monitor)
}

// watcherCalls returns each thing that can be done to a Watcher, with good and bad arguments.
func watcherCalls(t *testing.T) (calls []func(*latencystream.Watcher)) {
	for _, header := range []http.Header{
		nil,
		{"Content-Type": {eventStream}},
		{"Content-Type": {eventStream}, "Content-Encoding": {"deflate"}},
		{"Content-Type": {"application/json"}, "Content-Length": {"9223372036854775807"}, "Server-Timing": {"queue;dur=1e7, total;dur=0"}},
		{"Content-Type": {"application/grpc-web-text"}, "Grpc-Status": {"-1"}},
		{"Content-Type": {"application/vnd.amazon.eventstream"}},
		{"Content-Type": {"audio/mpeg"}, "Content-Length": {}},
	} {
		for _, status := range []int{http.StatusOK, http.StatusNoContent, -1} {
			calls = append(calls, func(w *latencystream.Watcher) { w.Begin(status, header) })
		}
	}
	for _, text := range []string{
		"", wordEvent, wordEvent[:20], wordData, lastEvent, "[", "\x00\x00\x00\x00\x00", string(gzipped(t, wordEvent)),
		`{"a":"` + strings.Repeat("a", 17<<10), `{"choices":[],"usage":{"queue_time":86400,"prompt_tokens":536870912}}`,
	} {
		p := []byte(text)
		calls = append(calls,
			func(w *latencystream.Watcher) { _, _ = w.Write(p) },
			func(w *latencystream.Watcher) { send(w, p) },
			func(w *latencystream.Watcher) { w.Message(p) },
			func(w *latencystream.Watcher) { w.RequestBody(p) },
		)
	}
	return append(calls,
		func(w *latencystream.Watcher) { w.End(io.ErrUnexpectedEOF) },
		func(w *latencystream.Watcher) { _, _ = io.Copy(io.Discard, w.Reader(strings.NewReader(wordEvent))) },
		func(w *latencystream.Watcher) { _ = w.Reader(strings.NewReader("")).Close() },
	)
}

func TestAnyOrderOfCallsCountsARequestOnce(t *testing.T) {
	const requests = 20_000
	rec, calls, rng := recorder(t, latency.Config{}), watcherCalls(t), rand.New(rand.NewPCG(1, 2))
	var starts []func(context.Context, string) (context.Context, *latencystream.Watcher)
	for _, cfg := range []latencystream.Config{{}, {ChunkPerFlush: true}, {SkipBody: true}, {Format: func(p []byte) latencystream.Event {
		return latencystream.Event{Chunk: p[20] != 0, OutputTokens: -len(p), Outcome: span.Outcome(len(p))} // panics on a short event
	}}} {
		monitor := latencystream.New(rec, cfg)
		starts = append(starts, monitor.Start, monitor.StartCall)
	}
	for i := range requests {
		ctx, cancel := context.WithCancel(t.Context())
		_, w := starts[rng.IntN(len(starts))](ctx, "chat")
		var racing sync.WaitGroup
		for range 10 {
			call := calls[rng.IntN(len(calls))]
			switch {
			case rng.IntN(30) == 0:
				cancel()
			case i%10 == 0:
				racing.Go(func() { call(w) })
			default:
				call(w)
			}
		}
		w.End(nil)
		racing.Wait()
		cancel()
	}
	snap := rec.Snapshot()
	assert.EqualValues(t, requests, snap.Rates.Ended)
	assert.Zero(t, snap.Rates.InFlight)
	requireEveryOutputWorks(t, rec)
}

func TestAWatcherThatHasEndedChangesNothing(t *testing.T) {
	rec := recorder(t, latency.Config{})
	monitor := latencystream.New(rec, latencystream.Config{})
	ended := watch(monitor, eventStream)
	send(ended, []byte(wordEvent+lastEvent))
	ended.End(nil)

	next := watch(monitor, eventStream) // it may have been given the pooled state of the first
	for _, call := range watcherCalls(t) {
		call(ended)
	}
	next.End(context.Canceled)

	all := rec.Snapshot().Select("", "")
	assert.Equal(t, latency.Outcomes{span.OK: 1, span.Canceled: 1}, all.Outcomes)
	assert.Equal(t, []uint64{1, 0, 9}, []uint64{all.Chunks, all.InputTokens, all.OutputTokens})
}
