package main

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/latency/latencyui"
)

// debugHandler serves the -debug address: the live page, /metrics and /headroom.
func (g *gateway) debugHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(latencyprom.NewCollector(g.rec, latencyprom.Config{Buckets: g.buckets, MaxGroups: g.exportGroups}))

	title := "Gateway to " + g.upstream.Host
	if g.simulated {
		title = "Gateway to a simulated server"
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true}))
	mux.HandleFunc("GET /headroom", g.serveHeadroom)
	mux.Handle("GET /{$}", latencyui.Handler(g.rec,
		latencyui.WithTitle(title), latencyui.WithCapacity(g.capacity), latencyui.WithAlerts(g.alerts), latencyui.WithEngine(g.model.sink)))
	return mux
}
