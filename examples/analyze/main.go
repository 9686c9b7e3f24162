// Analyze prints percentiles, SLO verdicts and findings for a file of measured requests, what changed
// between two periods, a capacity plan for an arrival trace, and the sum of saved snapshots.
//
//	go run ./examples/analyze requests.csv
//
// It reads CSV, JSON, access logs, traces and the results of load generators, from files or standard
// input. See docs/analyze.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/inferlat/inferlat/examples/internal/report"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
)

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

// run returns the exit status: 0 for a report, whatever it says, 1 for bad input and 2 for bad flags.
func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	cfg, err := parseFlags(args, report.IsTerminal(stdin), stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	fail := func(status int, err error) int {
		fmt.Fprintln(stderr, "analyze:", text.Printable(err.Error()))
		return status
	}
	if err != nil {
		return fail(2, err)
	}
	if err := analyze(cfg, stdin, stdout, stderr); err != nil {
		return fail(1, err)
	}
	return 0
}

func analyze(cfg config, stdin io.Reader, stdout, stderr io.Writer) error {
	objectives, err := report.ReadFile("-objectives", cfg.objectives, slo.ParseObjectives)
	if err != nil {
		return err
	}
	a, err := newAnalysis(cfg, objectives)
	if err != nil {
		return err
	}
	files := cfg.files
	if cfg.compares() {
		a.before, err = newAnalysis(cfg.forBefore(), objectives)
		if err != nil {
			return err
		}
	}
	if cfg.compareFiles {
		if err := a.before.open(files[0], stdin, stderr); err != nil {
			return err
		}
		files = files[1:]
	}
	for _, path := range files {
		if err := a.open(path, stdin, stderr); err != nil {
			return err
		}
	}
	r, err := a.report()
	if err != nil {
		return err
	}
	return cfg.output.Write(stdout, stderr, r)
}
