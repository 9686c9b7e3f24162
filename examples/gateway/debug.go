package main

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/slo/alert"
)

// debugHandler is what operators talk to.
func (g *gateway) debugHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(latencyprom.NewCollector(g.rec, latencyprom.Config{}))

	title := "Gateway to " + g.upstream.Host
	if g.simulated {
		title = "Gateway to a simulated server"
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true}))
	mux.Handle("GET /{$}", latencyui.Handler(g.rec,
		latencyui.WithTitle(title), latencyui.WithCapacity(g.capacity), latencyui.WithAlerts(g.alerts)))
	return mux
}

// logAlerts logs each alert that fires or resolves, until ctx ends.
func (g *gateway) logAlerts(ctx context.Context) {
	g.alerts.Watch(ctx, func(e alert.Event) {
		level := slog.LevelInfo
		if e.Firing && e.Severity > alert.Info {
			level = slog.LevelWarn
		}
		g.log.Log(ctx, level, "alert", "alert", e)
	})
}
