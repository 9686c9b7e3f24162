package latencyhttp

import (
	"net/http"
	"strings"
	"time"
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
	op           func(*http.Request) string
	skip         func(*http.Request) bool
	serverTiming bool
	maxWait      time.Duration // 0 if X-Request-Start is not trusted
	tcpInfo      bool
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
// that the connection sent again during the call. It does nothing except on Linux.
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
	first, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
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
