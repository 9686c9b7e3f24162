package latencyhttp

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/watch"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencystream"
	"github.com/inferlat/inferlat/span"
)

// A HandlerOption adjusts [Handler] or [Middleware].
type HandlerOption interface{ applyToHandler(*options) }

// A TransportOption adjusts [Transport].
type TransportOption interface{ applyToTransport(*options) }

// An Option is both a [HandlerOption] and a [TransportOption].
type Option interface {
	HandlerOption
	TransportOption
}

type options struct {
	op                       func(*http.Request) string
	skip                     func(*http.Request) bool
	serverTiming             bool
	maxWait                  time.Duration // 0 if X-Request-Start is not trusted
	tcpInfo                  bool
	reading                  latencystream.Config
	estimate, rollUp, nested bool
	labels                   []label
}

type label struct {
	key   string
	value func(*http.Request) string
}

func (o *options) newMonitor(rec *latency.Recorder) *watch.Monitor {
	return (*watch.Monitor)(latencystream.New(rec, o.reading))
}

// label gives the request the labels that the options take from r.
func (o *options) label(request *span.Request, r *http.Request) {
	for _, l := range o.labels {
		if value := l.value(r); value != "" {
			request.SetLabel(l.key, value)
		}
	}
}

type option func(*options)

func (f option) applyToHandler(o *options)   { f(o) }
func (f option) applyToTransport(o *options) { f(o) }

// WithOp names each request's operation; "" keeps the default. Each name makes a series, so return
// one of a few, never the raw path. A Handler asks before it serves and again after, when a router
// has matched.
func WithOp(op func(*http.Request) string) Option {
	return option(func(o *options) { o.op = op })
}

// WithSkip passes the requests for which skip is true through unmeasured. It replaces the default,
// which is [IsProbe] for a Handler and none for a Transport. A nil skip measures all.
func WithSkip(skip func(*http.Request) bool) Option {
	return option(func(o *options) { o.skip = skip })
}

// WithReading says how responses are read: in a format of your own, with each flush as a chunk, not
// at all, or with other outcomes for some statuses. A second use replaces the first.
func WithReading(cfg latencystream.Config) Option {
	return option(func(o *options) { o.reading = cfg })
}

// WithRequestBody reads each request's JSON body as the handler or the transport does, and keeps none
// of its text. That gives a token-aware budget to a response without usage, from an estimate of the
// input tokens, and its model to a response that names none, such as a 500. See
// [latencystream.Watcher.RequestBody].
func WithRequestBody() Option {
	return option(func(o *options) { o.estimate = true })
}

// WithLabel puts a label on each request, such as its tenant; "" sets none. value is asked before the
// request is served or sent. Use the option once for each label.
func WithLabel(key string, value func(*http.Request) string) Option {
	return option(func(o *options) {
		if value != nil {
			o.labels = append(slices.Clip(o.labels), label{key, value})
		}
	})
}

// WithHeaderLabel is [WithLabel] with the value of a request header. Use it on a Handler only behind
// a proxy that overwrites the header: a client could put anything there.
func WithHeaderLabel(key, header string) Option {
	return WithLabel(key, func(r *http.Request) string { return r.Header.Get(header) })
}

// WithRollUp gives the request that a call is made for the model of that call, and the sum of the
// token counts of all such calls. It suits a handler that answers in its own words. The call must be
// made with that request's context.
//
// If no middleware watches that request's own response, it also gets the chunks of a streamed call
// and the way in which that stream ended. So a request that is started around an SDK's call
// measures it as one, however often the SDK tries.
func WithRollUp() TransportOption {
	return option(func(o *options) { o.rollUp = true })
}

// WithNestedCalls treats every call as made inside a request, also one whose context does not say so.
// Such calls have their series, and stay out of rates and of objectives that do not ask for calls.
// Use it in a server that cannot pass a request's context on, or its traffic is counted twice.
func WithNestedCalls() TransportOption {
	return option(func(o *options) { o.nested = true })
}

// WithServerTiming sends each request's stages to the client in a Server-Timing header, and again
// in a trailer once they are final, unless the handler has set Content-Length. A [Transport] hangs
// them under its upstream stage, and books the rest as network time. Every client can read them.
func WithServerTiming() HandlerOption {
	return option(func(o *options) { o.serverTiming = true })
}

// WithRequestStart starts each request when the proxy in front received it, according to
// X-Request-Start or X-Queue-Start, and books the wait as a queue stage. A time that is malformed,
// in the future or more than maxWait ago is dropped, and counted as [BadRequestStart].
// A maxWait of zero or less means a minute.
//
// Use it only behind a proxy that overwrites the header: a client could put anything there.
func WithRequestStart(maxWait time.Duration) HandlerOption {
	if maxWait <= 0 {
		maxWait = time.Minute
	}
	return option(func(o *options) { o.maxWait = maxWait })
}

// WithTCPInfo adds to each call's Record the round-trip time of its connection, and the segments
// that this side sent again during the call. Loss in the response is resent by the server, so it is
// not among them. It does nothing except on Linux.
func WithTCPInfo() TransportOption {
	return option(func(o *options) { o.tcpInfo = true })
}

// IsProbe reports whether r is for a health, metrics or debug route: /ping, /live or /ready, or a
// path at or below /health, /healthz, /healthcheck, /livez, /readyz, /metrics, /debug, /v1/health
// or /v2/health.
func IsProbe(r *http.Request) bool {
	if r.URL == nil {
		return false
	}
	first, rest := strings.TrimPrefix(r.URL.Path, "/"), ""
	if slash := strings.IndexByte(first, '/'); slash >= 0 {
		first, rest = first[:slash], first[slash+1:]
	}
	switch first {
	case "ping", "live", "ready":
		return rest == ""
	case "health", "healthz", "healthcheck", "livez", "readyz", "metrics", "debug":
	case "v1", "v2":
		if rest != "health" && !strings.HasPrefix(rest, "health/") {
			return false
		}
	default:
		return false
	}
	return !strings.Contains(rest, "..") // a proxy's upstream might resolve it to any route
}
