package main

import (
	"time"

	"github.com/inferlat/inferlat/latency/latencytest"
)

// simulate starts a model server and, for a gate that has no fallback, a lighter one.
func simulate(cfg *config, all *servers) error {
	all.log.Info("no -upstream: the model server is simulated")
	cfg.simulated = true
	slots := defaultSlots
	if cfg.slots.fixed > 0 {
		slots = cfg.slots.fixed
	}
	full, err := all.listen("127.0.0.1:0", latencytest.Simulate(latencytest.Simulation{Slots: slots, Gap: 2 * time.Millisecond, Jitter: 0.2}))
	if err != nil {
		return err
	}
	all.serve(full)
	cfg.upstream = full.url
	if cfg.fallback != nil || !cfg.gated() {
		return nil
	}
	light, err := all.listen("127.0.0.1:0", latencytest.Simulate(latencytest.Simulation{Name: "sim-light", Slots: 4 * slots, Gap: time.Millisecond}))
	if err != nil {
		return err
	}
	all.serve(light)
	cfg.fallback = light.url
	return nil
}
