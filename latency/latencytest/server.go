package latencytest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A Server is net/http's server on connections in memory, with latencyhttp.Handler around the handler
// under test. Unlike httptest.Server it works under testing/synctest, and opens no socket.
//
// Make one with [NewServer]. Any number of goroutines may use it.
type Server struct {
	handler  http.Handler
	options  []latencyhttp.HandlerOption
	listener *listener
	client   *http.Client

	mu        sync.Mutex
	exchanges []*exchange
	idle      []*recordingHandler
}

// An exchange is a request that reached the handler.
type exchange struct {
	done   chan struct{} // closed once the handler has returned and record is set
	record *span.Record  // nil if the request was skipped
}

// A recordingHandler is the handler under test, inside middleware with a Recorder of its own. It serves one
// request at a time, so each Record that it sees is known to be that request's.
type recordingHandler struct {
	http.Handler
	record atomic.Pointer[span.Record]
}

// NewServer starts a Server, which stops when the test ends. Under testing/synctest, call it inside
// the bubble, with the bubble's t. Health routes are measured too, unless an option skips them.
//
// A handler that is already inside a latencyhttp.Handler reports its stages to that one's Recorder;
// give that a [Log].
func NewServer(tb testing.TB, handler http.Handler, opts ...latencyhttp.HandlerOption) *Server {
	s := &Server{handler: handler, listener: newListener()}
	s.options = append([]latencyhttp.HandlerOption{latencyhttp.WithSkip(nil)}, opts...)
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		client, _, err := s.listener.dial(ctx)
		return client, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.client = &http.Client{Transport: &transport{http.Transport{DialContext: dial, DialTLSContext: dial}, ctx}}

	server := &http.Server{
		Handler:     http.HandlerFunc(s.serve),
		BaseContext: func(net.Listener) context.Context { return context.WithoutCancel(ctx) },
		// The end of the test cancels each connection, as if its client had left. Canceling the base
		// context would count as a failure of the server.
		ConnContext: func(base context.Context, c net.Conn) context.Context {
			connCtx, leave := context.WithCancel(base)
			context.AfterFunc(ctx, leave)
			return context.WithValue(connCtx, connKey{}, c)
		},
		ConnState: s.listener.track,
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(s.listener) }) // it ends only when it is closed
	tb.Cleanup(func() {
		cancel()
		_ = server.Close() // the listener's Close cannot fail
		serving.Wait()
		s.listener.hangUp()
		s.Records()
	})
	return s
}

// A transport ends its requests with the server. A body that a failed test left unread would
// otherwise hold goroutines, and synctest would bury the failure under a panic.
type transport struct {
	http.Transport
	server context.Context
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	context.AfterFunc(t.server, cancel)
	return t.Transport.RoundTrip(req.WithContext(ctx))
}

type connKey struct{}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	x := &exchange{done: make(chan struct{})}
	if c, ok := r.Context().Value(connKey{}).(*conn); ok {
		c.last.Store(x)
	}
	h := s.enter(x)
	defer func() {
		x.record = h.record.Swap(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.idle = append(s.idle, h)
		close(x.done)
	}()
	h.ServeHTTP(w, r)
}

// enter notes an exchange, and returns an idle recordingHandler for it.
func (s *Server) enter(x *exchange) *recordingHandler {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exchanges = append(s.exchanges, x)
	if n := len(s.idle); n > 0 {
		h := s.idle[n-1]
		s.idle = s.idle[:n-1]
		return h
	}
	h := new(recordingHandler)
	keep := span.SinkFunc(func(rec *span.Record) { h.record.Store(rec.Clone()) })
	rec, _ := latency.New(latency.Config{Objectives: []slo.Objective{}, Sinks: []span.Sink{keep}}) // a valid Config
	h.Handler = latencyhttp.Handler(rec, s.handler, s.options...)
	return h
}

// Records waits for the requests that are under way, and returns all so far in the order of their arrival.
func (s *Server) Records() (records []*span.Record) {
	s.mu.Lock()
	exchanges := slices.Clone(s.exchanges)
	s.mu.Unlock()
	for _, x := range exchanges {
		<-x.done
		if x.record != nil {
			records = append(records, x.record)
		}
	}
	return records
}

// Client returns a client that reaches s whatever the URL's host is, for code that makes its own calls.
func (s *Server) Client() *http.Client { return s.client }

// A Response is what a [Server] answered, and how long that took.
type Response struct {
	StatusCode int // 0 if no header came
	Header     http.Header
	Body       string       // as much as came
	Err        error        // why the answer did not come, or broke off
	Record     *span.Record // as the server saw the request; nil if it never reached the handler
}

// Get is [Server.Do] for a GET of a path.
func (s *Server) Get(path string) *Response { return s.send(http.MethodGet, path, "") }

// Post is [Server.Do] for a POST to a path. A body that is valid JSON gets that Content-Type.
func (s *Server) Post(path, body string) *Response { return s.send(http.MethodPost, path, body) }

func (s *Server) send(method, path, body string) *Response {
	req, err := http.NewRequest(method, path, strings.NewReader(body))
	if err != nil {
		return &Response{Err: err}
	}
	if json.Valid([]byte(body)) {
		req.Header.Set("Content-Type", "application/json")
	}
	return s.Do(req)
}

// Do sends a request, reads the whole answer and waits for the handler to return. The URL may be
// just a path. It follows no redirect. To play a client that leaves, end the request's context.
func (s *Server) Do(req *http.Request) *Response {
	client, served, err := s.listener.dial(req.Context())
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return &Response{Err: err}
	}
	resp := roundTrip(client, req)
	if x := served.last.Load(); x != nil && resp.Err == nil {
		<-x.done // hanging up would cancel what the handler does after it has answered
	}
	client.Close()
	<-served.done
	if x := served.last.Load(); x != nil {
		<-x.done
		resp.Record = x.record
	}
	return resp
}

// roundTrip sends a request on c, and reads the whole answer.
func roundTrip(c net.Conn, req *http.Request) *Response {
	single := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return c, nil }}
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host = "http", cmp.Or(req.URL.Host, "example.com")
	resp, err := single.RoundTrip(req)
	if err != nil {
		return &Response{Err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return &Response{StatusCode: resp.StatusCode, Header: resp.Header, Body: string(body), Err: err}
}
