package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/span"
)

const streams = 2000

// A scenario is what happens to a stream after its first chunk.
type scenario struct {
	name    string
	outcome span.Outcome
	chunks  int // that the upstream sends
}

var (
	healthy    = scenario{"healthy", span.OK, 10}
	stalls     = scenario{"upstream stalls", span.OK, 10}
	slowReader = scenario{"client reads slowly", span.OK, 32}
	leaves     = scenario{"client disconnects", span.Canceled, 5}
	hangs      = scenario{"upstream hangs until the client gives up", span.Canceled, 1}
	crashes    = scenario{"upstream crashes inside an event", span.Truncated, 5}
	stops      = scenario{"upstream ends without finishing", span.Truncated, 5}
	reports    = scenario{"upstream reports an error", span.Error, 5}
)

func scenarioOf(id int) scenario {
	if id%50 == 0 {
		return slowReader
	}
	return []scenario{healthy, stalls, leaves, hangs, crashes, stops, reports}[id%7]
}

// events is what the upstream sends for a stream. No two streams have the same bytes.
func events(id int) (list []string) {
	s, padding := scenarioOf(id), ""
	if s == slowReader {
		padding = strings.Repeat("x", 16<<10) // so that the sockets fill up
	}
	for i := range s.chunks {
		list = append(list, fmt.Sprintf(`data: {"model":"m","choices":[{"delta":{"content":"%d.%d é%s"}}]}`+"\n\n", id, i, padding))
	}
	switch {
	case s.outcome == span.OK:
		return append(list, `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	case s == crashes:
		return append(list, `data: {"choices":[{"del`)
	case s == reports:
		return append(list, `data: {"error":{"message":"out of memory"}}`+"\n\n")
	}
	return list
}

// faultyUpstream holds each stream after its first chunk, until all are open.
func faultyUpstream(allOpen <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		id, _ := strconv.Atoi(string(body))
		w.Header().Set("Content-Type", "text/event-stream")
		for i, event := range events(id) {
			fmt.Fprint(w, event)
			w.(http.Flusher).Flush()
			if i == 0 {
				<-allOpen
			} else if i == 4 && scenarioOf(id) == stalls {
				time.Sleep(300 * time.Millisecond)
			}
		}
		switch scenarioOf(id) {
		case crashes:
			panic(http.ErrAbortHandler)
		case leaves, hangs:
			<-r.Context().Done() // never, if the gateway does not pass the disconnect on
		}
	}
}

// openStream returns once the first chunk has arrived. The trace id tells the Records apart.
func openStream(t *testing.T, client *http.Client, gateway string, id int) (body io.ReadCloser, first []byte, err error) {
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, gateway+latencytest.ChatPath, strings.NewReader(strconv.Itoa(id)))
	req.Header.Set("Traceparent", fmt.Sprintf("00-1%031x-1111111111111111-01", id))
	resp, err := client.Do(req)
	if err != nil {
		return nil, nil, err
	}
	first = make([]byte, len(events(id)[0]))
	_, err = io.ReadFull(resp.Body, first)
	if err != nil {
		resp.Body.Close()
	}
	return resp.Body, first, err
}

// finishStream reads the rest as the stream's scenario has it, and checks every byte.
func finishStream(t *testing.T, id int, body io.ReadCloser, first []byte) {
	defer body.Close()
	s, want, got := scenarioOf(id), strings.Join(events(id), ""), bytes.NewBuffer(first)
	var err error
	switch s {
	case leaves, hangs:
		_, err = io.CopyN(got, body, int64(len(want)-len(first)))
	case slowReader:
		time.Sleep(300 * time.Millisecond)
		for err == nil {
			_, err = io.CopyN(got, body, 16<<10)
			time.Sleep(5 * time.Millisecond)
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
	default:
		_, err = io.Copy(got, body)
	}
	assert.Equal(t, s == crashes, err != nil, "stream %d (%s): %v", id, s.name, err)
	if s == crashes && got.Len() < len(want) { // an abort can overtake the last bytes
		want = want[:got.Len()]
	}
	assert.True(t, want == got.String(), "stream %d (%s): the bytes differ", id, s.name)
}

// smallBuffers keeps the kernel from taking a whole answer off the gateway's hands.
type smallBuffers struct{ net.Listener }

func (l smallBuffers) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		err = conn.(*net.TCPConn).SetWriteBuffer(64 << 10)
	}
	return conn, err
}

func TestTwoThousandSimultaneousStreamsWithFaults(t *testing.T) {
	allOpen := make(chan struct{})
	release := sync.OnceFunc(func() { close(allOpen) })
	upstream := httptest.NewServer(faultyUpstream(allOpen))
	defer upstream.Close()

	var mu sync.Mutex
	served, calls := map[int][]*span.Record{}, map[int][]*span.Record{}
	cfg := flags(t, "-slots", strconv.Itoa(streams), "-timeout", "2m")
	cfg.upstream, _ = url.Parse(upstream.URL)
	g, err := newGateway(cfg, slog.New(slog.DiscardHandler), span.SinkFunc(func(rec *span.Record) {
		mu.Lock()
		defer mu.Unlock()
		id, records := int(binary.BigEndian.Uint32(rec.TraceID[12:])), served
		if rec.Kind == span.Called {
			records = calls
		}
		records[id] = append(records[id], rec.Clone())
	}))
	require.NoError(t, err)
	front := httptest.NewUnstartedServer(g.handler())
	front.Listener = smallBuffers{front.Listener}
	front.Start()
	defer front.Close()
	defer release()
	goroutines := runtime.NumGoroutine()

	var opened, prompt, slow sync.WaitGroup
	opened.Add(streams)
	dialing := make(chan struct{}, 64) // within any listen backlog
	for id := range streams {
		dialing <- struct{}{}
		group := &prompt
		if scenarioOf(id) == slowReader {
			group = &slow
		}
		group.Go(func() {
			body, first, err := openStream(t, front.Client(), front.URL, id)
			<-dialing
			opened.Done()
			<-allOpen
			if group == &slow {
				prompt.Wait() // by then the gateway has long been blocked on this client
			}
			if assert.NoError(t, err, "stream %d", id) {
				finishStream(t, id, body, first)
			}
		})
	}
	opened.Wait()
	assert.Equal(t, uint64(streams), g.rec.Snapshot().Rates.InFlight)
	assert.Equal(t, streams, gauge(g, "slots_in_use"))
	release()
	prompt.Wait()
	slow.Wait()

	// The servers are still up, so closing them cannot be what ends a goroutine.
	left := func() int {
		front.Client().CloseIdleConnections()
		g.transport.CloseIdleConnections()
		return runtime.NumGoroutine() - goroutines
	}
	for deadline := time.Now().Add(30 * time.Second); left() > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	require.LessOrEqual(t, left(), 0, "goroutines are left")
	assert.Zero(t, gauge(g, "slots_in_use"))

	mu.Lock()
	defer mu.Unlock()
	outcomes, blockedByClient := map[span.Outcome]int{}, 0
	for id := range streams {
		s := scenarioOf(id)
		require.Len(t, served[id], 1, "stream %d (%s)", id, s.name)
		require.Len(t, calls[id], 1, "stream %d (%s)", id, s.name)
		rec := served[id][0]
		outcomes[rec.Outcome]++
		assert.Equal(t, s.outcome, rec.Outcome, "stream %d (%s): %v", id, s.name, rec.Err)
		assert.Equal(t, s.outcome, calls[id][0].Outcome, "the call of stream %d (%s)", id, s.name)
		_, hasTTFT := rec.TTFT()
		assert.True(t, hasTTFT, "stream %d (%s) lost its TTFT", id, s.name)
		if s.outcome == span.OK {
			assert.Equal(t, s.chunks, rec.Chunks, "stream %d (%s)", id, s.name)
		}
		if blocked, _ := rec.StageTime(span.Client); s == slowReader && blocked > 100*time.Millisecond {
			blockedByClient++
		}
	}
	snapshot := g.rec.Snapshot()
	assert.Equal(t, []uint64{streams, uint64(outcomes[span.OK]), 0}, []uint64{snapshot.Rates.Ended, snapshot.Rates.OK, snapshot.Rates.InFlight})
	assert.Empty(t, snapshot.Anomalies)
	assert.Positive(t, blockedByClient)
	t.Logf("outcomes %v; %d of %d slow readers held the gateway up for over 100ms", outcomes, blockedByClient, streams/50)
}
