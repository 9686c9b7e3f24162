package main

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/span"
)

func newTransport(cfg config) *http.Transport {
	const idleWithoutALimit = 1024
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true // the client's own Accept-Encoding decides
	transport.MaxIdleConns = 0          // no limit
	transport.MaxIdleConnsPerHost = cmp.Or(cfg.slots.fixed, idleWithoutALimit)
	return transport
}

func (g *gateway) proxy(target *url.URL, transport http.RoundTripper) http.Handler {
	return &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  slog.NewLogLogger(g.log.Handler(), slog.LevelWarn),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			switch span.OutcomeOf(err) {
			case span.Canceled:
				return
			case span.Timeout:
				writeError(w, http.StatusGatewayTimeout, "the model server did not answer in time")
			default:
				writeError(w, http.StatusBadGateway, "the model server did not answer")
			}
			span.FromContext(r.Context()).Fail(err)
			g.log.Warn("no answer", "upstream", target.Host, "error", err)
		},
	}
}

// streamBody lets next pass on a request's body as it comes. Otherwise net/http would take the
// body away when the answer begins, and the call that is still reading it would break off.
func streamBody(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // An error is harmless: HTTP/2 is always full duplex.
		next.ServeHTTP(w, r)
		// A call that cannot reach the upstream leaves the body unread. In full-duplex mode, net/http
		// would then panic at the connection's next request, unless the body is closed here.
		r.Body.Close()
	})
}

// readableCodings are the content codings in which the middleware can read an answer.
var readableCodings = []string{"gzip", "deflate", "identity"}

// limitEncodings keeps the upstream from answering in a coding that would hide its tokens and errors.
func limitEncodings(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if accepted := r.Header.Values("Accept-Encoding"); len(accepted) > 0 {
			r = r.Clone(r.Context())
			r.Header.Set("Accept-Encoding", onlyReadable(strings.Join(accepted, ",")))
		}
		next.ServeHTTP(w, r)
	})
}

// onlyReadable takes the other codings, and the wildcard, out of an Accept-Encoding header.
func onlyReadable(accepted string) string {
	var kept []string
	for offer := range strings.SplitSeq(accepted, ",") {
		coding, _, _ := strings.Cut(offer, ";")
		if slices.Contains(readableCodings, strings.ToLower(strings.TrimSpace(coding))) {
			kept = append(kept, strings.TrimSpace(offer))
		}
	}
	return cmp.Or(strings.Join(kept, ", "), "identity")
}
