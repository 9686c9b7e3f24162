package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

// maxBody bounds what is held in memory: a request's body, and the answer to a deferred request.
const maxBody = 8 << 20

// Each of these is an op. The last stands for all other paths, so that clients cannot make series.
var modelRoutes = []string{
	"/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/embeddings", "/v1/messages",
	"/api/chat", "/api/generate", "/generate", "/generate_stream", "/completion", "/",
}

// gateway is what clients talk to.
type gateway struct {
	config
	log       *slog.Logger
	rec       *latency.Recorder
	gate      *admit.Gate
	alerts    *alert.Watcher
	transport *http.Transport
}

func newGateway(cfg config, log *slog.Logger, sinks ...span.Sink) (*gateway, error) {
	rec, err := latency.New(latency.Config{Objectives: cfg.objectives, Sinks: sinks})
	if err != nil {
		return nil, err
	}
	gate, err := admit.New(admit.Config{Slots: cfg.slots})
	if err != nil {
		return nil, err
	}
	gate.RegisterGauges(rec.RegisterGauge)
	var rules alert.Config
	if cfg.capacity > 0 {
		rules.Loads = alert.CapacityLevels(cfg.capacity)
	}
	alerts, err := rec.NewWatcher(rules)
	if err != nil {
		return nil, err
	}

	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true // the client's own Accept-Encoding decides
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, cfg.slots
	return &gateway{config: cfg, log: log, rec: rec, gate: gate, alerts: alerts, transport: transport}, nil
}

// handler measures and gates every POST. Other requests, such as GET /v1/models, pass straight through.
func (g *gateway) handler() http.Handler {
	measured := latencyhttp.Transport(g.rec, g.transport, latencyhttp.WithTCPInfo())
	upstream := g.proxy(g.upstream, measured)
	jobs := newJobs(g.rec, g.withTimeout(upstream))
	options := []admit.HandlerOption{admit.WithTier(g.tierOf), admit.WithDeferral(jobs.prepare)}
	if g.fallback != nil {
		options = append(options, admit.WithFallback(g.proxy(g.fallback, measured)))
	}
	model := g.withTimeout(latencyhttp.Handler(g.rec, readBody(g.gate.Handler(upstream, options...))))

	mux := http.NewServeMux()
	for _, path := range modelRoutes {
		mux.Handle("POST "+path, model)
	}
	mux.Handle("GET "+jobsPath+"{id}", jobs)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !g.gate.Ready() {
			writeError(w, http.StatusServiceUnavailable, "shutting down")
		}
	})
	mux.Handle("/", g.proxy(g.upstream, g.transport))
	return mux
}

func (g *gateway) tierOf(r *http.Request) string {
	if tier := r.Header.Get(g.tierHeader); isTier(tier) {
		return tier
	}
	return g.tier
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

func (g *gateway) withTimeout(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), g.timeout)
		defer cancel()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// readBody takes in the whole request first. So a slow upload holds no slot, net/http notices a
// client that leaves while it is queued, and a deferred request can be sent later.
func readBody(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upload := span.Time(r.Context(), span.Network)
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		upload.End()
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			writeError(w, http.StatusRequestEntityTooLarge, "the request is over 8 MiB")
			return
		} else if err != nil {
			writeError(w, http.StatusBadRequest, "the request's body was cut short")
			return
		}
		r = r.Clone(r.Context())
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		r.Header.Del("Expect")
		next.ServeHTTP(w, r)
	})
}

// writeError answers in the shape of OpenAI's errors.
func writeError(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, map[string]map[string]string{"error": {"message": "gateway: " + message}})
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}
