package latencystream_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencystream"
	"github.com/inferlat/inferlat/span"
)

// onEveryRoute sends pieces 20 ms apart, and hands check the Recorder and the Record of each route.
func onEveryRoute(t *testing.T, cfg latencystream.Config, status int, header http.Header, pieces []string, check func(*testing.T, *tape, *span.Record)) {
	for how, route := range routes() {
		t.Run(how, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tp := newTape(t)
				route(t, tp.Recorder, cfg, response{status, header, piecesOf(pieces...), 20 * ms})
				check(t, tp, tp.take(t))
			})
		})
	}
}

func ownFormat(data []byte) latencystream.Event {
	var e struct {
		Content, Error string
		Done           bool
		Tokens         int
	}
	if json.Unmarshal(data, &e) != nil {
		return latencystream.Event{}
	}
	event := latencystream.Event{Chunk: e.Content != "", Done: e.Done, OutputTokens: e.Tokens}
	if e.Error != "" {
		event.Outcome = span.Rejected
	}
	return event
}

const (
	ownWord = `data: {"content":"a","done":false}` + "\n\n"
	ownEnd  = `data: {"done":true,"tokens":7}` + "\n\n"
)

func TestAFormatOfTheUsersOwn(t *testing.T) {
	for name, c := range map[string]struct {
		pieces []string
		want   reading
	}{
		"whole":                 {[]string{ownWord, ownWord, ownWord, ownEnd}, reading{span.OK, 0, 7, 3}},
		"cut short":             {[]string{ownWord}, reading{span.Truncated, 0, 0, 1}},
		"failing":               {[]string{ownWord, `data: {"error":"busy"}` + "\n\n"}, reading{span.Rejected, 0, 0, 1}},
		"a known one beside it": {[]string{word, finish, usage}, reading{span.OK, 30, 2, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryRoute(t, latencystream.Config{Format: ownFormat}, 200, events(), c.pieces, func(t *testing.T, _ *tape, rec *span.Record) {
				assert.Equal(t, c.want, readingOf(rec))
				assert.Equal(t, 20*ms, orAbsent(rec.TTFT()))
			})
		})
	}
}

func TestAFormatWithNoEndMarker(t *testing.T) {
	cfg := latencystream.Config{Format: func([]byte) latencystream.Event { return latencystream.Event{Chunk: true, MayEnd: true} }}
	onEveryRoute(t, cfg, 200, events(), []string{"data: plain\n\n", "data: words\n\n"}, func(t *testing.T, _ *tape, rec *span.Record) {
		assert.Equal(t, reading{span.OK, 0, 0, 2}, readingOf(rec))
	})
}

func TestAFormatThatPanicsHarmsNoRequest(t *testing.T) {
	cfg := latencystream.Config{Format: func([]byte) latencystream.Event { panic("oops") }}
	onEveryRoute(t, cfg, 200, events(), []string{ownWord}, func(t *testing.T, _ *tape, rec *span.Record) {
		assert.True(t, rec.Unread)
	})
}

func TestChunkPerFlush(t *testing.T) {
	cfg := latencystream.Config{ChunkPerFlush: true}
	onEveryRoute(t, cfg, 200, typed("text/plain"), []string{"The ", "kettle ", "sings"}, func(t *testing.T, _ *tape, rec *span.Record) {
		assert.Equal(t, reading{span.OK, 0, 0, 3}, readingOf(rec))
		assert.Equal(t, 20*ms, orAbsent(rec.ResponseTime()))
	})
	onEveryRoute(t, cfg, 200, events(), []string{": wait\n\n", word[:30], word[30:], finish, usage}, func(t *testing.T, _ *tape, rec *span.Record) {
		assert.Equal(t, 1, rec.Chunks, "a known format knows better")
	})
	onEveryRoute(t, cfg, 200, events(), []string{": wait\n\n", ownWord, ownWord}, func(t *testing.T, _ *tape, rec *span.Record) {
		assert.Equal(t, 2, rec.Chunks)
	})
	onEveryRoute(t, cfg, 200, typed("text/plain"), []string{"each ", "word ", "counts"}, func(t *testing.T, _ *tape, rec *span.Record) {
		assert.Equal(t, 3, rec.Chunks, "text that starts like an event")
	})
	onEveryRoute(t, cfg, 500, typed("text/plain"), []string{"sorry"}, func(t *testing.T, _ *tape, rec *span.Record) {
		assert.Equal(t, reading{span.Error, 0, 0, 0}, readingOf(rec))
	})
}

func TestSkipBody(t *testing.T) {
	onEveryRoute(t, latencystream.Config{SkipBody: true}, 200, events(), []string{word, usage}, func(t *testing.T, tp *tape, rec *span.Record) {
		assert.Equal(t, reading{}, readingOf(rec))
		assert.Equal(t, 40*ms, orAbsent(rec.ResponseTime()))
		assert.Empty(t, tp.Snapshot().Anomalies)
	})
}

func TestARevokedKeyCanCountAsAFailure(t *testing.T) {
	cfg := latencystream.Config{Statuses: map[int]span.Outcome{http.StatusUnauthorized: span.Error}}
	onEveryRoute(t, cfg, 401, typed("application/json"), []string{`{}`}, func(t *testing.T, tp *tape, rec *span.Record) {
		assert.Equal(t, span.Error, rec.Outcome)
		for _, status := range tp.Snapshot().Objectives {
			assert.EqualValues(t, 1, status.EndToEnd.Bad, status.Objective.Name)
		}
	})
}

func TestAStatusThatCountsAsOKOutweighsItsBody(t *testing.T) {
	cfg := latencystream.Config{Statuses: map[int]span.Outcome{http.StatusNotFound: span.OK}}
	onEveryRoute(t, cfg, 404, typed("application/json"), []string{`{"error":{"message":"not found"}}`}, func(t *testing.T, _ *tape, rec *span.Record) {
		assert.Equal(t, span.OK, rec.Outcome)
	})
}

func TestADeadlineCutsAStreamThatHasNoEndMarker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tp := newTape(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, w := latencystream.New(tp.Recorder, latencystream.Config{}).Start(ctx, "generate")
		w.Message([]byte(`{"model_name":"m","text_output":"a"}`))
		<-ctx.Done()
		w.End(nil)
		assert.Equal(t, span.Timeout, tp.take(t).Outcome)
	})
}

func TestStreamedAudio(t *testing.T) {
	tenPieces := strings.SplitAfter(strings.Repeat("\xff\xfb ", 9)+"end", " ")
	for how, route := range routes() {
		synctest.Test(t, func(t *testing.T) {
			tp := newTape(t)
			route(t, tp.Recorder, latencystream.Config{}, response{200, typed("audio/mpeg"), piecesOf(tenPieces...), 60 * ms})
			rec := tp.take(t)
			assert.Equal(t, 60*ms, orAbsent(rec.ResponseTime()), how)
			assert.Equal(t, 600*ms, rec.Total, how)
			assert.Equal(t, reading{span.OK, 0, 0, 10}, readingOf(rec), how)

			route(t, tp.Recorder, latencystream.Config{}, response{200, typed("audio/mpeg"), piecesOf(tenPieces...), 0})
			assert.False(t, tp.take(t).Streamed, "what comes all at once is a document")
		})
	}
}

func TestAModelsResponseThatWasNotReadIsShownAsSuch(t *testing.T) {
	brotli := events()
	brotli.Set("Content-Encoding", "br")
	for name, c := range map[string]struct {
		header http.Header
		body   string
		unread bool
	}{
		"an unknown stream":   {events(), `data: {"model":"m","piece":"a"}` + "\n\n", true},
		"an unknown document": {typed("application/json"), `{"answer":"a","n_input_tokens":5}`, true},
		"an unknown encoding": {brotli, "\x1b\x03\x00\xf8\xa5\n", true},
		"an application's":    {events(), ownWord, false},
		"ordinary JSON":       {typed("application/json"), `{"model":"T","miles":3}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryRoute(t, latencystream.Config{}, 200, c.header, []string{c.body}, func(t *testing.T, tp *tape, rec *span.Record) {
				assert.Equal(t, c.unread, rec.Unread)
				assert.Equal(t, c.unread, tp.Snapshot().Anomalies[span.UnreadBody] == 1)
				assert.Equal(t, c.unread, strings.Contains(tp.Snapshot().String(), "not read"))
			})
		})
	}
}

func TestAStreamWithNoChunk(t *testing.T) {
	const role = `data: {"choices":[{"delta":{"role":"assistant"}}]}` + "\n\n"
	onEveryRoute(t, latencystream.Config{}, 200, events(), []string{role, finish}, func(t *testing.T, tp *tape, rec *span.Record) {
		assert.Equal(t, 40*ms, orAbsent(rec.ResponseTime()))
		assert.EqualValues(t, 1, tp.Snapshot().Good)
	})
	onEveryRoute(t, latencystream.Config{}, 200, events(), []string{role}, func(t *testing.T, tp *tape, rec *span.Record) {
		assert.Equal(t, span.Truncated, rec.Outcome)
		assert.Zero(t, tp.Snapshot().Good)
	})
}

func TestOllamaLoadingAModelIsAColdStart(t *testing.T) {
	for load, cold := range map[time.Duration]bool{2 * time.Second: true, 15 * ms: false} {
		body, err := json.Marshal(map[string]any{"model": "m", "response": "a", "done": true, "load_duration": load, "eval_duration": 10 * ms})
		require.NoError(t, err)
		for how, route := range routes() {
			synctest.Test(t, func(t *testing.T) {
				tp := newTape(t)
				route(t, tp.Recorder, latencystream.Config{}, response{200, typed("application/json"), [][]byte{body}, load + 10*ms})
				rec := tp.take(t)
				assert.Equal(t, load, orAbsent(rec.StageTime("load")), how)
				assert.Equal(t, cold, rec.Cold, how)
			})
		}
	}
}

func TestCachedTokens(t *testing.T) {
	onEveryRoute(t, latencystream.Config{}, 200, events(), []string{word, finish, usage}, func(t *testing.T, tp *tape, rec *span.Record) {
		assert.Equal(t, 20, rec.CachedTokens)
		assert.EqualValues(t, 20, tp.Snapshot().Select("", "").CachedTokens)
	})
}

func TestHowAWatcherEnds(t *testing.T) {
	broken := errors.New("connection reset")
	send := func(w *latencystream.Watcher, body string) {
		w.Begin(200, events())
		_, _ = io.WriteString(w, body)
		w.Flush()
	}
	for name, c := range map[string]struct {
		act  func(w *latencystream.Watcher, leave context.CancelFunc)
		want span.Outcome
	}{
		"an error before a status": {func(w *latencystream.Watcher, _ context.CancelFunc) { w.End(broken) }, span.Error},
		"an error in the body":     {func(w *latencystream.Watcher, _ context.CancelFunc) { send(w, word); w.End(broken) }, span.Truncated},
		"an error after the end":   {func(w *latencystream.Watcher, _ context.CancelFunc) { send(w, word+finish); w.End(broken) }, span.OK},
		"the client leaves":        {func(w *latencystream.Watcher, leave context.CancelFunc) { send(w, word); leave() }, span.Canceled},
		"a 502 after it has left":  {func(w *latencystream.Watcher, leave context.CancelFunc) { leave(); w.Begin(502, nil) }, span.Canceled},
		"it leaves an application's stream that says done": {func(w *latencystream.Watcher, leave context.CancelFunc) {
			send(w, `data: {"content":"a","done":true}`+"\n\n")
			leave()
		}, span.Canceled},
		"a reader is closed early": {func(w *latencystream.Watcher, _ context.CancelFunc) { _ = w.Reader(strings.NewReader(word)).Close() }, span.Canceled},
		"a reader fails": {func(w *latencystream.Watcher, _ context.CancelFunc) {
			_, _ = io.ReadAll(w.Reader(io.MultiReader(strings.NewReader(word), iotest.ErrReader(broken))))
		}, span.Truncated},
		"a panic": {func(w *latencystream.Watcher, _ context.CancelFunc) {
			defer func() { assert.Equal(t, "oops", recover()) }()
			defer w.End(nil)
			panic("oops")
		}, span.Error},
	} {
		tp := newTape(t)
		ctx, leave := context.WithCancel(t.Context())
		_, w := latencystream.New(tp.Recorder, latencystream.Config{}).Start(ctx, "chat")
		c.act(w, leave)
		w.End(nil)
		leave()
		assert.Equal(t, c.want, tp.take(t).Outcome, name)
	}
}

func TestWholeMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tp := newTape(t)
		_, w := latencystream.New(tp.Recorder, latencystream.Config{}).Start(t.Context(), "chat")
		for _, event := range []string{word, word, finish, usage} {
			time.Sleep(10 * ms)
			w.Message([]byte(strings.TrimPrefix(event, "data: ")))
		}
		w.End(nil)
		rec := tp.take(t)
		assert.Equal(t, reading{span.OK, 30, 2, 2}, readingOf(rec))
		assert.Equal(t, 10*ms, orAbsent(rec.TTFT()))
	})
}

func TestAWatcherSurvivesAnyOrderOfCalls(t *testing.T) {
	tp := newTape(t)
	for _, monitor := range []*latencystream.Monitor{latencystream.New(tp.Recorder, latencystream.Config{}), latencystream.New(nil, latencystream.Config{})} {
		for _, start := range []func(context.Context, string) (context.Context, *latencystream.Watcher){monitor.Start, monitor.StartCall} {
			for range 50 {
				_, w := start(t.Context(), "chat")
				var all sync.WaitGroup
				for _, act := range []func(){
					func() { w.Begin(200, events()) }, func() { _, _ = io.WriteString(w, word) }, w.Flush, func() { w.End(nil) },
					func() { w.Message([]byte(`{}`)) }, func() { w.RequestBody([]byte(`{"a":"b"}`)) }, func() { w.End(context.Canceled) },
				} {
					all.Go(act)
				}
				all.Wait()
			}
		}
	}
	assert.Len(t, tp.records, 100, "each request of the Recorder is counted once")
}

func BenchmarkWatcherOf300Events(b *testing.B) {
	rec, err := latency.New(latency.Config{})
	require.NoError(b, err)
	monitor, header := latencystream.New(rec, latencystream.Config{}), events()
	chunk, last := []byte(word), []byte(finish+usage)
	b.ReportAllocs()
	for b.Loop() {
		_, w := monitor.Start(b.Context(), "chat")
		w.Begin(200, header)
		for range 300 {
			_, _ = w.Write(chunk)
			w.Flush()
		}
		_, _ = w.Write(last)
		w.End(nil)
	}
}
