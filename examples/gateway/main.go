// Gateway is a reverse proxy that measures a model server and, if asked, keeps it within its capacity.
//
//	gateway -upstream http://127.0.0.1:8000 -slots 0      # only measure
//	gateway -upstream http://127.0.0.1:8000 -slots auto   # also find and hold a concurrency limit
//
// Without -upstream it stands in front of a simulated server. See docs/gateway.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/inferlat/inferlat/span"
)

func main() {
	cfg, err := parseFlags(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		os.Exit(2)
	}
	if cfg.printRules {
		err = writeRules(os.Stdout, cfg)
	} else {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		context.AfterFunc(ctx, stop) // a second signal ends the process at once
		err = run(ctx, cfg, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "gateway:", err)
		os.Exit(1)
	}
}

// run serves until ctx ends, and then lets the requests under way finish.
func run(ctx context.Context, cfg config, log *slog.Logger) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	all := &servers{log: log, timeout: cfg.timeout, gated: cfg.gated(), failed: make(chan error, 1)}
	defer all.close()
	if cfg.upstream == nil {
		if err := simulate(&cfg, all); err != nil {
			return err
		}
	}

	var sinks []span.Sink
	var records *recordFile
	if cfg.records != "" {
		records = &recordFile{path: cfg.records, log: log}
		if err := records.open(); err != nil {
			return err
		}
		defer records.close()
		sinks = append(sinks, records)
	}
	g, err := newGateway(cfg, log, sinks...)
	if err != nil {
		return err
	}
	defer g.transport.CloseIdleConnections()

	// The addresses come first: a second gateway that is started by mistake must not touch the budgets.
	debug, err := all.listen(cfg.debug, g.debugHandler())
	if err != nil {
		return fmt.Errorf("-debug: %w", err)
	}
	front, err := all.listen(cfg.listen, g.handler())
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	if err := g.restoreBudgets(); err != nil {
		return err
	}
	all.serve(debug)
	all.serve(front)
	log.Info("serving", "url", front.url, "debug", debug.url, "upstream", cfg.upstream, "slots", cfg.slots.String())
	if !net.ParseIP(debug.url.Hostname()).IsLoopback() {
		log.Warn("the debug address is open to other machines, and has no authentication")
	}
	g.warnOfDefaults()

	var background sync.WaitGroup
	ctx, stop := context.WithCancel(ctx)
	background.Go(func() { g.logAlerts(ctx) })
	background.Go(func() { g.saveBudgetsPeriodically(ctx) })
	background.Go(func() { g.refitPeriodically(ctx) })
	for err == nil && ctx.Err() == nil {
		select {
		case <-hangups:
			reopen(records, log)
		case err = <-all.failed:
		case <-ctx.Done():
		}
	}
	stop()
	background.Wait()
	return errors.Join(err, g.shutdown(front.Server), g.saveBudgets())
}
