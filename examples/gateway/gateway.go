package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"path"
	"slices"
	"sync/atomic"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

// Each of the modelRoutes is an op. All other paths share the op "POST /", so that clients
// cannot create series.
var modelRoutes = []string{
	"/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/embeddings", "/v1/messages",
	"/api/chat", "/api/generate", "/generate", "/generate_stream", "/completion",
}

// A gateway is the proxy, with the Recorder, the gate and the alerts that its handlers share.
type gateway struct {
	config
	log       *slog.Logger
	rec       *latency.Recorder
	gate      *admit.Gate    // nil with -slots 0
	alerts    *alert.Watcher // nil with -alerts off
	model     *upstreamModel
	transport *http.Transport

	inFlight atomic.Int64 // measured requests whose handlers have not returned
	draining atomic.Bool  // the shutdown has begun
	cutOff   atomic.Bool  // the shutdown's grace period is over
	hasShed  atomic.Bool  // the gate has turned a request away
}

func newGateway(cfg config, log *slog.Logger, sinks ...span.Sink) (*gateway, error) {
	g := &gateway{config: cfg, log: log, transport: newTransport(cfg), model: newUpstreamModel(cfg.limits)}
	sinks = append(sinks, g.model.sink, span.SinkFunc(g.warnOfShedding))
	var err error
	g.rec, err = latency.New(latency.Config{Objectives: cfg.objectives, Sinks: sinks, GroupBy: cfg.labels.keys(), OverdueAfter: cfg.overdue})
	if err != nil {
		return nil, err
	}
	if cfg.gated() {
		g.gate, err = newGate(cfg)
		if err != nil {
			return nil, err
		}
		g.gate.RegisterGauges(g.rec.RegisterGauge)
	}
	if cfg.alerting != alertsOff {
		g.alerts, err = g.rec.NewWatcher(alertRules(cfg))
		if err != nil {
			return nil, err
		}
	}
	return g, nil
}

// handler measures every POST, and gates it unless there is no gate. Other requests, such as
// GET /v1/models, pass straight through.
func (g *gateway) handler() http.Handler {
	calls := g.measuredTransport(g.transport)
	unmeasured := streamBody(g.proxy(g.upstream, g.transport))
	model, progress := g.proxy(g.upstream, calls), unmeasured
	if g.gate != nil {
		model, progress = g.gatedHandlers(calls)
	}
	model = g.failIfCutOff(limitEncodings(model))
	model = g.countInFlight(g.withTimeout(latencyhttp.Handler(g.rec, model, g.middlewareOptions()...)))
	if g.gate == nil {
		model = streamBody(model)
	}

	// A ServeMux would answer a path such as //v1/completions itself, with a redirect.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		folder, name := path.Split(r.URL.Path)
		reading := r.Method == http.MethodGet || r.Method == http.MethodHead
		switch {
		case r.Method == http.MethodPost && !slices.Contains(g.pass, r.URL.Path):
			model.ServeHTTP(w, r)
		case reading && r.URL.Path == "/readyz":
			g.serveReady(w, r)
		case reading && folder == jobsPath && name != "":
			progress.ServeHTTP(w, r)
		default:
			unmeasured.ServeHTTP(w, r)
		}
	})
}

// measuredTransport records each call that goes through transport.
func (g *gateway) measuredTransport(transport http.RoundTripper) http.RoundTripper {
	return latencyhttp.Transport(g.rec, transport, latencyhttp.WithTCPInfo())
}

// middlewareOptions returns the options of the middleware.
func (g *gateway) middlewareOptions() []latencyhttp.HandlerOption {
	options := []latencyhttp.HandlerOption{latencyhttp.WithOp(opOf)}
	for _, l := range g.labels {
		options = append(options, latencyhttp.WithHeaderLabel(l.key, l.header))
	}
	if g.estimateInput {
		options = append(options, latencyhttp.WithRequestBody())
	}
	return options
}

func opOf(r *http.Request) string {
	if route := path.Clean(r.URL.Path); slices.Contains(modelRoutes, route) {
		return "POST " + route
	}
	return "POST /"
}

func (g *gateway) withTimeout(next http.Handler) http.Handler {
	if g.timeout == 0 {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), g.timeout)
		defer cancel()
		next.ServeHTTP(w, r.WithContext(ctx))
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
