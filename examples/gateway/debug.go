package main

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/inferlat/inferlat/latency/latencyprom"
)

// debugHandler is what operators talk to.
func (g *gateway) debugHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(latencyprom.NewCollector(g.rec, latencyprom.Config{}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true}))
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, g.rec.Snapshot())
	})
	return mux
}
