package latencyhttp_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/sinktest"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

func TestHowACallEnds(t *testing.T) {
	readOnce := func(resp *http.Response) { _, _ = resp.Body.Read(make([]byte, 1000)) }
	stalls := play(events, send{10 * ms, word}, send{time.Second, finish})
	for name, c := range map[string]struct {
		server  http.Handler
		timeout time.Duration
		caller  func(*http.Response, context.CancelFunc)
		want    span.Outcome
		total   time.Duration
	}{
		"closed in a stream": {stalls, 0, func(r *http.Response, _ context.CancelFunc) { readOnce(r); r.Body.Close() }, span.Canceled, 10 * ms},
		"closed under a Read": {stalls, 0, func(r *http.Response, _ context.CancelFunc) {
			time.AfterFunc(20*ms, func() { r.Body.Close() })
			_, _ = io.ReadAll(r.Body)
		}, span.Canceled, 30 * ms},
		"canceled and never closed": {stalls, 0, func(_ *http.Response, cancel context.CancelFunc) { cancel() }, span.Canceled, 10 * ms},
		"closed at the end marker": {play(events, send{10 * ms, word + done}, send{time.Second, ""}), 0,
			func(r *http.Response, _ context.CancelFunc) { readOnce(r); r.Body.Close(); r.Body.Close() }, span.OK, 10 * ms},
		"a document that nobody read": {play("application/json", send{10 * ms, document}), 0,
			func(r *http.Response, _ context.CancelFunc) { r.Body.Close() }, span.OK, 10 * ms},
		"a document decoded, then canceled": {play("application/json", send{10 * ms, document}, send{time.Second, ""}), 0,
			func(r *http.Response, cancel context.CancelFunc) {
				assert.NoError(t, json.NewDecoder(r.Body).Decode(new(struct{})))
				cancel()
			}, span.OK, 10 * ms},
		"the client's timeout in the body": {stalls, 50 * ms, func(r *http.Response, _ context.CancelFunc) { _, _ = io.ReadAll(r.Body) }, span.Timeout, 50 * ms},
		"the client's timeout before it":   {stalls, 5 * ms, nil, span.Timeout, 5 * ms},
		"no answer":                        {play(events, send{10 * ms, abort}), 0, nil, span.Error, 10 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, http2 bool) {
				tr := newTestRecorder(t)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				client := http.Client{Transport: latencyhttp.Transport(tr.Recorder, listen(t, http2, c.server)), Timeout: c.timeout}
				resp, err := client.Do(post(ctx))
				require.Equal(t, c.caller == nil, err != nil, err)
				if err == nil {
					defer resp.Body.Close()
					c.caller(resp, cancel)
				}
				r := tr.only(t, span.Called)
				assert.Equal(t, c.want, r.Outcome)
				assert.Equal(t, c.total, r.Total)
				assert.Equal(t, "POST model.test", r.Op)
				assert.Empty(t, tr.Snapshot().Anomalies)
			})
		})
	}
}

// A canceled call is recorded on a goroutine of its own. The caller must not get ahead of that
// goroutine, or a process that exits next would lose the call.
func TestACanceledCallIsRecordedWhenCloseReturns(t *testing.T) {
	sink := sinktest.NewSlow()
	rec, err := latency.New(latency.Config{Sinks: []span.Sink{sink}})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	resp, err := latencyhttp.Transport(rec, canned(nil, strings.NewReader(word))).RoundTrip(post(ctx))
	require.NoError(t, err)

	cancel()
	<-sink.Began
	require.NoError(t, resp.Body.Close())
	assert.True(t, sink.Finished.Load())
}

func TestATransportThatMisbehaves(t *testing.T) {
	refused := errors.New("refused")
	tr := newTestRecorder(t)
	call := func(base roundTripper) error {
		_, err := latencyhttp.Transport(tr.Recorder, base).RoundTrip(post(t.Context()))
		return err
	}
	assert.Same(t, refused, call(func(*http.Request) (*http.Response, error) { return nil, refused }))
	assert.NoError(t, call(func(*http.Request) (*http.Response, error) { return nil, nil }))
	assert.PanicsWithValue(t, "boom", func() { _ = call(func(*http.Request) (*http.Response, error) { panic("boom") }) })
	assert.NoError(t, call(func(*http.Request) (*http.Response, error) { return &http.Response{}, nil }))
	var outcomes []span.Outcome
	for _, r := range tr.all(span.Called) {
		outcomes = append(outcomes, r.Outcome)
	}
	assert.Equal(t, []span.Outcome{span.Error, span.Error, span.Error, span.OK}, outcomes)
}

type idleCloser struct {
	http.RoundTripper
	closed bool
}

func (c *idleCloser) CloseIdleConnections() { c.closed = true }

func TestTransportOptionsAndWrapping(t *testing.T) {
	tr, base := newTestRecorder(t), &idleCloser{RoundTripper: canned(nil, strings.NewReader(""))}
	twice := latencyhttp.Transport(tr.Recorder, latencyhttp.Transport(tr.Recorder, base), latencyhttp.WithOp(func(*http.Request) string { return "chat" }))
	fetch(t.Context(), twice)
	fetch(t.Context(), latencyhttp.Transport(tr.Recorder, base, latencyhttp.WithSkip(func(*http.Request) bool { return true })))
	assert.Equal(t, "chat", tr.only(t, span.Called).Op)
	(&http.Client{Transport: twice}).CloseIdleConnections()
	assert.True(t, base.closed)
}

func TestConnectionStages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, own := newTestRecorder(t), false
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { own = true }})
		var hooks *httptrace.ClientTrace
		fetch(ctx, latencyhttp.Transport(tr.Recorder, roundTripper(func(r *http.Request) (*http.Response, error) {
			hooks = httptrace.ContextClientTrace(r.Context())
			for i, hook := range []func(){
				func() { hooks.GetConn("") },
				func() { hooks.DNSStart(httptrace.DNSStartInfo{}) },
				func() { hooks.DNSDone(httptrace.DNSDoneInfo{}); hooks.ConnectStart("tcp", "first") },
				func() { hooks.ConnectDone("tcp", "first", io.EOF); hooks.ConnectStart("tcp", "second") },
				func() { hooks.ConnectDone("tcp", "second", nil); hooks.TLSHandshakeStart() },
				func() { hooks.TLSHandshakeDone(tls.ConnectionState{}, nil); hooks.GotConn(httptrace.GotConnInfo{}) },
			} {
				hook()
				time.Sleep(time.Duration(i+1) * ms)
			}
			return canned(nil, strings.NewReader(""))(r)
		})))
		hooks.ConnectStart("tcp", "a dial that outlives the call")
		hooks.GotConn(httptrace.GotConnInfo{})

		r := tr.only(t, span.Called)
		assert.Equal(t, map[string]time.Duration{"conn_wait": ms, "dns": 2 * ms, "connect": 7 * ms, "tls": 5 * ms, "upstream": 6 * ms}, attributed(r))
		assert.Equal(t, 7*ms, r.Excluding(span.NetworkTime).Total())
		assert.True(t, own, "the caller's own hooks still run")
	})
}

func TestWaitingForThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, base := newTestRecorder(t), listen(t, false, play(events, send{100 * ms, word + finish}))
		base.MaxConnsPerHost = 1
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() { fetch(t.Context(), latencyhttp.Transport(tr.Recorder, base)) })
		}
		wg.Wait()
		assert.Equal(t, map[string]time.Duration{"conn_wait": 100 * ms, "upstream": 100 * ms}, attributed(tr.all(span.Called)[1]))
	})
}

func TestARealConnection(t *testing.T) {
	server := httptest.NewUnstartedServer(play(events, send{0, word + finish}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	tr := newTestRecorder(t)
	for _, option := range []latencyhttp.TransportOption{latencyhttp.WithTCPInfo(), nil} {
		resp, err := (&http.Client{Transport: latencyhttp.Transport(tr.Recorder, server.Client().Transport, option)}).Get(server.URL)
		require.NoError(t, err)
		_, _ = io.ReadAll(resp.Body)
		resp.Body.Close()
	}
	dialed, reused := tr.all(span.Called)[0], tr.all(span.Called)[1]
	assert.Positive(t, orAbsent(dialed.StageTime("tls")))
	assert.Negative(t, orAbsent(reused.StageTime("tls")))
	assert.Equal(t, runtime.GOOS == "linux", dialed.RTT > 0, dialed.RTT)
	assert.Zero(t, reused.RTT)
}
