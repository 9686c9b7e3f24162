// Loadtest drives an OpenAI-compatible server, and judges it against objectives, an acceptance file
// or a saved baseline. Its exit status is the verdict.
//
//	go run ./examples/loadtest -url http://127.0.0.1:8000 -rate 5 -duration 1m
//
// Without -url it drives a simulated server. See docs/loadtest.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/inferlat/inferlat/examples/internal/report"
	"github.com/inferlat/inferlat/internal/text"
)

// The exit statuses.
const (
	passed      = 0
	failed      = 1
	couldNotRun = 2
	interrupted = 130
)

// A process is what the command takes from its surroundings.
type process struct {
	args           []string
	getenv         func(string) string
	stdout, stderr io.Writer
	terminal       bool // stderr is a terminal
}

func main() {
	// Ctrl-C also ends a tee that reads the output. Writing to it must not end this process before it has saved its files.
	signal.Ignore(syscall.SIGPIPE)
	endings := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), endings...)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, process{os.Args[1:], os.Getenv, os.Stdout, os.Stderr, report.IsTerminal(os.Stderr)}))
}

func run(ctx context.Context, p process) int {
	cfg, err := parseFlags(p.args, p.stderr)
	if errors.Is(err, flag.ErrHelp) {
		return passed
	}
	status := couldNotRun
	if err == nil {
		status, err = loadtest(ctx, cfg, p)
	}
	if err != nil {
		fmt.Fprintln(p.stderr, "loadtest:", text.Printable(err.Error()))
		return couldNotRun
	}
	return status
}

func loadtest(ctx context.Context, cfg config, p process) (status int, err error) {
	pl, err := newPlan(cfg)
	if err != nil {
		return 0, err
	}
	c, err := newClient(pl, p.getenv)
	if err != nil {
		return 0, err
	}
	defer c.close()
	for _, warning := range append(pl.warnings(), c.keyWarnings()...) {
		fmt.Fprintln(p.stderr, "loadtest: warning:", text.Printable(warning))
	}
	if pl.sweep {
		fmt.Fprintln(p.stderr, "loadtest:", pl.announcement())
	}

	t := &test{plan: pl, client: c, progress: &progress{out: p.stderr, terminal: p.terminal}}
	if err := t.drive(ctx); err != nil {
		return 0, err
	}
	v, err := t.judge()
	if err != nil {
		return 0, err
	}
	saveErr := errors.Join(t.records.close(), t.saveBaseline())
	return v.status, errors.Join(cfg.output.Write(ignoreBrokenPipe{p.stdout}, p.stderr, t.report(v)), saveErr)
}

// ignoreBrokenPipe discards output once the reader of the pipe has gone, so that the exit status stays the verdict.
type ignoreBrokenPipe struct{ io.Writer }

func (w ignoreBrokenPipe) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		return len(p), nil
	}
	return n, err
}
