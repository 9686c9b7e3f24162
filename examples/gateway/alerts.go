package main

import (
	"context"
	"io"
	"log/slog"

	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/slo/alert"
)

// The values of -alerts.
const (
	alertsPresets    = "presets"
	alertsObjectives = "objectives"
	alertsOff        = "off"
)

func alertRules(cfg config) alert.Config {
	var rules alert.Config
	if cfg.alerting == alertsObjectives {
		// These presets have limits of their own, which the objectives may contradict. The alert on
		// stuck requests stays, since it stands in for the objectives while nothing ends.
		rules.Percentiles, rules.Drops, rules.Shares = []alert.Percentile{}, []alert.Drop{}, []alert.Share{}
	}
	if cfg.overdue > 0 {
		rules.Stuck = alert.DefaultStuck()
		rules.Stuck[0].For = min(rules.Stuck[0].For, cfg.overdue)
	}
	if cfg.capacity > 0 {
		rules.Loads = alert.CapacityLevels(cfg.capacity)
	}
	return rules
}

// logAlerts logs each alert that fires or resolves, until ctx ends.
func (g *gateway) logAlerts(ctx context.Context) {
	if g.alerts == nil {
		return
	}
	g.alerts.Watch(ctx, func(e alert.Event) {
		level := slog.LevelInfo
		if e.Firing && e.Severity > alert.Info {
			level = slog.LevelWarn
		}
		g.log.Log(ctx, level, "alert", "alert", e)
	})
}

// writeRules writes the Prometheus rule file for the objectives.
func writeRules(w io.Writer, cfg config) error {
	var rules latencyprom.RulesConfig
	if cfg.alerting == alertsObjectives {
		rules.Shares = []alert.Share{}
	}
	return latencyprom.WriteRules(w, cfg.objectives, rules)
}
