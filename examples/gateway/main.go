// Gateway is a reverse proxy that measures a model server and keeps it within its capacity.
//
//	go run ./examples/gateway -upstream http://127.0.0.1:8000 -slots 32
//
// Without -upstream it stands in front of a simulated server. See docs/gateway.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/span"
)

func main() {
	cfg, err := parseFlags(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, cfg, slog.New(slog.NewTextHandler(os.Stderr, nil))); err != nil {
		fmt.Fprintln(os.Stderr, "gateway:", err)
		os.Exit(1)
	}
}

// run serves until ctx ends, and then lets the requests under way finish.
func run(ctx context.Context, cfg config, log *slog.Logger) error {
	all := &servers{log: log, timeout: cfg.timeout, failed: make(chan error, 1)}
	defer all.close()

	if cfg.upstream == nil {
		if err := simulate(&cfg, all); err != nil {
			return err
		}
	}
	var sinks []span.Sink
	if cfg.records != "" {
		file, err := os.OpenFile(cfg.records, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			return fmt.Errorf("-records: %w", err)
		}
		defer file.Close()
		sinks = append(sinks, recordLog(file, log))
	}
	g, err := newGateway(cfg, log, sinks...)
	if err != nil {
		return err
	}
	defer g.transport.CloseIdleConnections()

	debug, err := all.start(cfg.debug, g.debugHandler())
	if err != nil {
		return fmt.Errorf("-debug: %w", err)
	}
	front, err := all.start(cfg.listen, g.handler())
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go g.logAlerts(ctx)
	log.Info("serving", "url", front.url, "debug", debug.url, "upstream", cfg.upstream, "slots", cfg.slots)
	if ip := net.ParseIP(debug.url.Hostname()); !ip.IsLoopback() {
		log.Warn("the debug address is open to other machines, and has no authentication")
	}
	select {
	case <-ctx.Done():
	case err := <-all.failed:
		return err
	}

	// The gate closes first, so that progress URLs still work while deferred work finishes.
	log.Info("shutting down", "grace", cfg.grace)
	grace, cancel := context.WithTimeout(context.Background(), cfg.grace)
	defer cancel()
	if errors.Join(g.gate.Shutdown(grace), front.Shutdown(grace)) != nil {
		return fmt.Errorf("requests were still under way after %v, and were cut off", cfg.grace)
	}
	return nil
}

// simulate starts a model server and, unless there is a fallback, a lighter one.
func simulate(cfg *config, all *servers) error {
	all.log.Info("no -upstream: the model server is simulated")
	cfg.simulated = true
	full, err := all.start("127.0.0.1:0", latencytest.Simulate(latencytest.Simulation{Slots: cfg.slots, Gap: 2 * time.Millisecond, Jitter: 0.2}))
	if err != nil {
		return err
	}
	if cfg.upstream = full.url; cfg.fallback != nil {
		return nil
	}
	light, err := all.start("127.0.0.1:0", latencytest.Simulate(latencytest.Simulation{Name: "sim-light", Slots: 4 * cfg.slots, Gap: time.Millisecond}))
	if err == nil {
		cfg.fallback = light.url
	}
	return err
}

// recordLog writes each Record before its request ends, so a slow disk holds up the end of a response.
func recordLog(file *os.File, log *slog.Logger) span.Sink {
	var complain sync.Once
	return span.SinkFunc(func(rec *span.Record) {
		if err := json.NewEncoder(file).Encode(rec); err != nil { // one write, so lines do not mix
			complain.Do(func() { log.Error("records are being lost", "error", err) })
		}
	})
}
