package latencyhttp

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/internal/watch"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// Handler records each request that next serves, also if it panics or the client leaves. The
// request's context carries its [span.Request], and whatever next sets there wins over what is
// read from the response. A chunk's time is when it is flushed.
//
// The op is the route's pattern, as a router leaves it in [http.Request.Pattern], and empty if
// there is none. A request whose connection is hijacked ends there. Inside another Handler with
// the same Recorder, a Handler only names the op, so nothing is counted twice. With a nil rec it
// returns next, and a nil next is [http.DefaultServeMux].
func Handler(rec *latency.Recorder, next http.Handler, opts ...HandlerOption) http.Handler {
	if next == nil {
		next = http.DefaultServeMux
	}
	if rec == nil {
		return next
	}
	h := &handler{rec: rec, next: next, options: options{skip: IsProbe}}
	h.mux, _ = next.(*http.ServeMux)
	for _, opt := range opts {
		if opt != nil {
			opt.applyToHandler(&h.options)
		}
	}
	h.monitor = h.newMonitor(rec)
	return h
}

// Middleware is [Handler] in the form that a router's Use method takes.
func Middleware(rec *latency.Recorder, opts ...HandlerOption) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler { return Handler(rec, next, opts...) }
}

type handler struct {
	options
	rec     *latency.Recorder
	monitor *watch.Monitor
	next    http.Handler
	mux     *http.ServeMux // next, if it is one
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.skip != nil && h.skip(r) {
		h.next.ServeHTTP(w, r)
		return
	}
	can, outer := inspectWriter(w, h.rec)
	if outer == nil {
		outer = h.outerExchange(r)
	}
	if outer != nil {
		h.label(outer.watcher.Request(), r)
		outer.route(h.opOf(r))
		defer func() { outer.route(h.opOf(r)) }()
		h.next.ServeHTTP(w, r)
		return
	}

	x := &exchange{handler: h, w: w}
	x.Context = withRemoteParent(r)
	ctx, request := h.start(x, r)
	x.r = *r.WithContext(ctx) // The copy lives in the exchange's allocation.
	x.watcher.Serve(ctx, request, h.monitor, &x.Relay)
	x.watcher.Expect(r.Method)
	x.noteWriteTimeout()
	if h.estimate {
		watchRequestBody(&x.r, &x.watcher)
	}

	stopped := outcome.ErrPanic // This stands unless next returns, so it also covers runtime.Goexit.
	defer func() {
		var v any
		if stopped != nil {
			v = recover()
		}
		if v == http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
			stopped = http.ErrAbortHandler
		}
		// The server removes the form's files, and outer middleware reads the route, through the original.
		if x.r.MultipartForm != r.MultipartForm {
			r.MultipartForm = x.r.MultipartForm
		}
		if x.r.Pattern != r.Pattern {
			r.Pattern = x.r.Pattern
		}
		x.end(stopped)
		if v != nil {
			panic(v)
		}
	}()
	h.label(request, r)
	h.next.ServeHTTP(x.writer(can), &x.r)
	stopped = nil
	if !x.begun && isFromFasthttp(r) {
		request.Note(span.HandlerNotSeen)
		request.Infer(span.Inferred{Streamed: true, Unread: true}) // Its time of nearly 0 must not meet a budget.
	}
}

// outerExchange returns the exchange of a Handler with the same Recorder that is serving r already,
// behind a writer that hides it. A request that a handler makes up and serves in process is not that one.
func (h *handler) outerExchange(r *http.Request) *exchange {
	outer, _ := r.Context().Value(exchangeKey{}).(*exchange)
	if outer == nil || outer.handler.rec != h.rec || span.FromContext(r.Context()) != outer.watcher.Request() || outer.watcher.Ended() {
		return nil
	}
	if r.Method != outer.r.Method || r.RequestURI != outer.r.RequestURI {
		return nil
	}
	if r.RequestURI == "" && !strings.HasSuffix(pathOf(&outer.r), pathOf(r)) { // No server made these requests, as in a test.
		return nil
	}
	return outer
}

func pathOf(r *http.Request) string {
	if r.URL == nil {
		return ""
	}
	return r.URL.Path
}

func (h *handler) opOf(r *http.Request) string {
	if h.op != nil {
		if op := h.op(r); op != "" {
			return op
		}
	}
	if r.Method == http.MethodConnect && r.URL != nil && r.Pattern == r.URL.Path+"/" {
		return "" // a ServeMux that redirects CONNECT leaves the raw path there
	}
	return r.Pattern
}

// withRemoteParent returns the request's context with the caller's trace, unless it is in one.
func withRemoteParent(r *http.Request) context.Context {
	ctx := r.Context()
	if len(r.Header["Traceparent"]) == 0 || trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(r.Header))
}

// start begins the request, at the time when a proxy received it if that is trusted.
func (h *handler) start(ctx context.Context, r *http.Request) (context.Context, *span.Request) {
	op, stamp := h.opOf(r), ""
	if op == "" && h.mux != nil && r.Method != http.MethodConnect && r.URL != nil {
		_, op = h.mux.Handler(r) // so that the request has its op while it is in flight
	}
	if h.maxWait > 0 {
		stamp = cmp.Or(r.Header.Get("X-Request-Start"), r.Header.Get("X-Queue-Start"))
	}
	if stamp == "" {
		return h.rec.Start(ctx, op)
	}

	now := time.Now()
	received, ok := hop.ParseStart(stamp)
	wait := now.Sub(received)
	if !ok || wait < -time.Millisecond || wait > h.maxWait { // a proxy may round up to the millisecond
		ctx, request := h.rec.StartAt(ctx, op, now)
		request.Note(BadRequestStart)
		return ctx, request
	}
	wait = max(wait, 0)
	ctx, request := h.rec.StartAt(ctx, op, now.Add(-wait)) // keeps now's monotonic reading
	span.Add(ctx, span.Queue, now.Add(-wait), wait)
	return ctx, request
}
