package diagnose_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/bubble"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/span"
)

// A link joins net/http's client and server by pipes, which let fake time advance.
type link struct {
	dial, roundTrip time.Duration
	conns           chan net.Conn
}

func (l *link) Addr() net.Addr { return &net.TCPAddr{} }
func (l *link) Close() error   { close(l.conns); return nil }

func (l *link) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *link) dialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	if trace := httptrace.ContextClientTrace(ctx); trace != nil && trace.ConnectStart != nil { // as net.Dialer does
		trace.ConnectStart(network, addr)
		defer trace.ConnectDone(network, addr, nil)
	}
	time.Sleep(l.dial)
	client, server := net.Pipe()
	l.conns <- server
	return distant{client, l.roundTrip}, nil
}

// A distant connection spends the whole round trip on the way out, once a request.
type distant struct {
	net.Conn
	roundTrip time.Duration
}

func (d distant) Write(p []byte) (int, error) {
	if bytes.HasPrefix(p, []byte("POST")) {
		time.Sleep(d.roundTrip)
	}
	return d.Conn.Write(p)
}

// serve runs h until the test ends, and returns the way to it.
func (l *link) serve(t *testing.T, h http.Handler) *http.Transport {
	l.conns = make(chan net.Conn)
	server := &http.Server{Handler: h}
	go server.Serve(l) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { server.Close() })
	return &http.Transport{DialContext: l.dialContext, MaxIdleConnsPerHost: 100}
}

// A gateway is a reverse proxy before the simulated model server, with a client before it.
type gateway struct {
	model    latencytest.Simulation
	upstream link
	server   func(http.Handler) http.Handler // wraps the model server
	handler  func(http.Handler) http.Handler // wraps the proxy
	calls    func(*http.Transport)
	gap      time.Duration // between requests
	reading  time.Duration // the client's pause after each read
}

func (g gateway) run(t *testing.T) (snap *latency.Snapshot) {
	bubble.OneThread(t)
	wrap := func(with func(http.Handler) http.Handler, h http.Handler) http.Handler {
		if with != nil {
			return with(h)
		}
		return h
	}
	synctest.Test(t, func(t *testing.T) {
		rec := newRecorder(t, nil)
		calls := g.upstream.serve(t, wrap(g.server, latencytest.Simulate(g.model)))
		if g.calls != nil {
			g.calls(calls)
		}
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "model"})
		proxy.Transport = latencyhttp.Transport(rec, calls)
		mux := http.NewServeMux()
		mux.Handle(latencytest.ChatPath, wrap(g.handler, readFirst(t, proxy)))
		client := http.Client{Transport: new(link).serve(t, latencyhttp.Handler(rec, mux))}

		var wg sync.WaitGroup
		for range 60 {
			time.Sleep(g.gap)
			wg.Go(func() {
				body := latencytest.Request{InputTokens: 100, OutputTokens: 40, Stream: true}.Body("")
				resp, err := client.Post("http://gateway"+latencytest.ChatPath, "application/json", bytes.NewReader(body))
				if !assert.NoError(t, err) {
					return
				}
				defer resp.Body.Close()
				for buf := make([]byte, 512); err == nil; time.Sleep(g.reading) {
					_, err = resp.Body.Read(buf)
				}
				assert.ErrorIs(t, err, io.EOF)
			})
		}
		wg.Wait()
		synctest.Wait()
		snap = rec.Snapshot()
		require.EqualValues(t, 60, snap.Rates.OK)
	})
	return snap
}

// readFirst reads a request's body before a proxy sees it. An HTTP/1 server closes the body once the
// answer begins, and a Transport that has yet to read its EOF then drops the connection.
func readFirst(t *testing.T, proxy http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	})
}

// usualGateway has a TTFT of 50 ms and a total of 245 ms, all upstream.
func usualGateway(edit func(*gateway)) gateway {
	g := gateway{model: latencytest.Simulation{Prefill: 500 * time.Microsecond, Gap: 5 * ms, Slots: 100}, upstream: link{dial: 30 * ms}, gap: 100 * ms}
	if edit != nil {
		edit(&g)
	}
	return g
}

// unflushed hides the writer's Flush, as a careless logging middleware does.
func unflushed(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(struct{ http.ResponseWriter }{w}, r) })
}

// delayed spends d before next, which does not know of it.
func delayed(d time.Duration) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(d)
			next.ServeHTTP(w, r)
		})
	}
}

// silent is a server that says nothing of its own time, as most hosted ones.
func silent(http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		time.Sleep(120 * ms)
		for range 20 {
			io.WriteString(w, `data: {"choices":[{"delta":{"content":"a"}}]}`+"\n\n") //nolint:errcheck // the client checks
			w.(http.Flusher).Flush()
			time.Sleep(30 * ms)
		}
		io.WriteString(w, "data: [DONE]\n\n") //nolint:errcheck // the client checks
	})
}

func TestEachFaultOfAGatewayComesFirst(t *testing.T) {
	slow.Test(t)
	type want = []diagnose.Rule
	timed := func(h http.Handler) http.Handler {
		return latencyhttp.Handler(newRecorder(t, nil), h, latencyhttp.WithServerTiming())
	}
	for name, c := range map[string]struct {
		fault func(*gateway)
		want  want
		kind  span.Kind
	}{
		"no keep-alive":               {func(g *gateway) { g.calls = func(c *http.Transport) { c.DisableKeepAlives = true } }, want{diagnose.NewConnections}, span.Called},
		"too few connections":         {func(g *gateway) { g.calls = func(c *http.Transport) { c.MaxConnsPerHost = 1 } }, want{diagnose.SlowStage}, span.Called},
		"a distant upstream":          {func(g *gateway) { g.upstream.roundTrip, g.server = 250*ms, timed }, want{diagnose.SlowNetwork}, span.Called},
		"a missing Flush here":        {func(g *gateway) { g.handler = unflushed }, want{diagnose.Buffering}, span.Served},
		"a missing Flush upstream":    {func(g *gateway) { g.server, g.model.Gap = unflushed, 50*ms }, want{diagnose.Buffering}, span.Called},
		"a slow client":               {func(g *gateway) { g.reading = 600 * ms }, want{diagnose.SlowClient}, span.Served},
		"stalls upstream":             {func(g *gateway) { g.model.Stall = time.Second }, want{diagnose.Stalls}, span.Called},
		"an unreported wait upstream": {func(g *gateway) { g.server = delayed(400 * ms) }, want{diagnose.SlowUpstream}, span.Served},
		"an overloaded upstream":      {func(g *gateway) { g.model.Slots = 1 }, want{diagnose.QueueGrowing, diagnose.MetByExclusion}, span.Called},
	} {
		t.Run(name, func(t *testing.T) {
			found := diagnose.Findings(usualGateway(c.fault).run(t))
			require.Equal(t, c.want, rules(found), "%v", found)
			assert.Equal(t, c.kind, found[0].Kind)
			t.Log("\n", found[0])
		})
	}
}

func TestHealthyGatewaysHaveNoFindings(t *testing.T) {
	for name, edit := range map[string]func(*gateway){
		"the engine reports its time":  nil,
		"all the time is upstream":     func(g *gateway) { g.server = silent },
		"one connection each, at once": func(g *gateway) { g.gap = 0 },
		"a client that just keeps up":  func(g *gateway) { g.reading = 4 * ms },
	} {
		t.Run(name, func(t *testing.T) { assert.Empty(t, diagnose.Findings(usualGateway(edit).run(t))) })
	}
}

// With no stages there is nothing to say, whatever the verdict.
func TestAPlainHTTPServiceHasNoFindings(t *testing.T) {
	for _, d := range []time.Duration{0, 20 * ms, 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			rec := newRecorder(t, nil)
			client := http.Client{Transport: new(link).serve(t, latencyhttp.Handler(rec, delayed(d)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))))}
			for range 50 {
				resp, err := client.Get("http://service/items")
				require.NoError(t, err)
				resp.Body.Close()
			}
			synctest.Wait()
			require.EqualValues(t, 50, rec.Snapshot().Rates.OK)
			assert.Empty(t, diagnose.Findings(rec.Snapshot()), d)
		})
	}
}

// Loopback has no distance and loses nothing, so these figures are given as the transport gives them.
func TestTCPFigures(t *testing.T) {
	for name, c := range map[string]struct {
		rtt       time.Duration
		lossEvery int
		want      []diagnose.Rule
	}{
		"near, with a rare loss": {2 * ms, 50, nil},
		"far":                    {80 * ms, 50, []diagnose.Rule{diagnose.SlowNetwork}},
		"lossy":                  {2 * ms, 5, []diagnose.Rule{diagnose.Retransmits}},
	} {
		synctest.Test(t, func(t *testing.T) {
			rec := newRecorder(t, nil)
			for i := range 1000 {
				_, call := rec.StartCall(t.Context(), "POST model")
				time.Sleep(100*ms + c.rtt)
				call.Infer(span.Inferred{RTT: c.rtt, Retransmits: 1 - min(i%c.lossEvery, 1)})
				call.End()
			}
			assert.Equal(t, c.want, rules(diagnose.Findings(rec.Snapshot())), name)
		})
	}
}
