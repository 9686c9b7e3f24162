package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/examples/internal/report"
	"github.com/inferlat/inferlat/examples/internal/reqlog"
	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

const standardInput = "-"

type config struct {
	files        []string
	read         reqlog.Config
	objectives   string
	interpolated bool
	output       report.Options
	selection    selection
	compareFiles bool

	plan                bool // for measured requests; an arrival trace always gets one
	planning            capacity.PlanConfig
	limits              engine.Limits
	slots               int
	perInput, perOutput time.Duration
}

const usage = `Usage: analyze [flags] [FILE...]

Reports on measured requests, plans slots for an arrival trace, or adds up saved snapshots.
Several files are summed. With none, or with -, it reads standard input. The simplest file is:

  total_ms,ttft_ms,input_tokens,output_tokens
  1830,212,1200,96

With no flags it also reads slog lines with a Record, OTLP traces, the access logs of Envoy and
nginx, the results of vllm bench, GuideLLM, aiperf, LLMPerf, vegeta and k6, exports of LiteLLM and
Langfuse, and the Mooncake and BurstGPT traces. -map names the columns of any other file.
See docs/analyze.md.

Flags:
`

// parseFlags accepts flags both before and after the files. interactive says that standard input is a terminal.
func parseFlags(args []string, interactive bool, stderr io.Writer) (cfg config, err error) {
	flags := flag.NewFlagSet("analyze", flag.ContinueOnError)
	cfg.output.AddFlags(flags)
	flags.StringVar(&cfg.objectives, "objectives", "", "judge by the objectives in this JSON `file`, in place of the defaults")
	flags.BoolVar(&cfg.interpolated, "interpolated", false, "add a table of percentiles as NumPy computes them, to match published ones")
	flags.BoolVar(&cfg.read.SkipBad, "skip-bad", false, "leave out rows that cannot be read, and count them")
	report.DecimalFlag(flags, &cfg.read.Decimal, "a file")
	flags.Var(&cfg.read.Mapping, "map", "say which column of the file holds each field of a request, in `FIELD=COLUMN` pairs "+
		"such as total_ms=timing.e2e,code=response.status")
	flags.Func("by", "also report the requests in groups, one for each value of this `column` or label; may be repeated", cfg.groupBy)
	flags.BoolVar(&cfg.compareFiles, "compare", false, "compare two files, the earlier one first, and say what changed")
	cfg.selection.addFlags(flags)
	flags.DurationVar(&cfg.perInput, "per-input-token", 100*time.Microsecond, "for an arrival trace, which has no durations, the time that each input token is assumed to take")
	flags.DurationVar(&cfg.perOutput, "per-output-token", 25*time.Millisecond, "for an arrival trace, which has no durations, the time that each output token is assumed to take")
	flags.BoolVar(&cfg.plan, "plan", false, "add a capacity plan: how many slots (requests running at once) the traffic needs; an arrival trace always gets one")
	flags.DurationVar(&cfg.planning.MaxWait, "max-wait", 500*time.Millisecond, "plan for 99% of requests to get a slot within this time; implies -plan")
	flags.Float64Var(&cfg.planning.Growth, "growth", 1, "plan for this `multiple` of the file's traffic; implies -plan")
	flags.Float64Var(&cfg.planning.InstanceQPS, "instance-qps", 0, "also count instances, each of which serves this `number` of requests a second; implies -plan")
	flags.IntVar(&cfg.slots, "slots", 0, "also report how long requests would wait if this `number` could run at once; implies -plan")
	cfg.addEngineFlags(flags)

	for len(args) > 0 {
		if err := report.ParseFlags(flags, args, usage, stderr); err != nil {
			return cfg, err
		}
		// Parsing stops at the first file. Flags may follow it, unless it comes after "--".
		rest := flags.Args()
		parsed := len(args) - len(rest)
		if len(rest) == 0 || parsed > 0 && args[parsed-1] == "--" {
			cfg.files = append(cfg.files, rest...)
			break
		}
		cfg.files = append(cfg.files, rest[0])
		args = rest[1:]
	}
	flags.Visit(func(f *flag.Flag) {
		cfg.plan = cfg.plan || slices.Contains([]string{"max-wait", "growth", "instance-qps", "slots"}, f.Name)
	})
	if len(cfg.files) == 0 {
		cfg.files = []string{standardInput}
		if interactive {
			report.PrintUsage(flags, usage, stderr)
			return cfg, errors.New("name a file, or pipe one in")
		}
	}
	cfg.read.Ask = true
	// A run's name is usually part of the op, where a comparison would take it for a change of op.
	cfg.read.SumRuns = cfg.compares() || cfg.selection.run != ""
	return cfg, cfg.check()
}

func (c *config) groupBy(column string) error {
	switch {
	case !text.IsName(column) || table.Key(column) == "":
		return errors.New("want the name of a column")
	case len(c.read.Labels) == span.MaxLabels:
		return fmt.Errorf("want at most %d columns", span.MaxLabels)
	case !slices.Contains(c.read.Labels, column):
		c.read.Labels = append(c.read.Labels, column)
	}
	return nil
}

func (c *config) compares() bool { return c.compareFiles || c.selection.split.given }

// forBefore returns the settings for the earlier side of a comparison, of which only the figures are needed.
func (c config) forBefore() config {
	c.plan, c.interpolated, c.slots = false, false, 0
	return c
}

func (c *config) check() error {
	p := c.planning
	switch {
	case min(c.perInput, c.perOutput) < 0 || max(c.perInput, c.perOutput) > time.Second || c.perInput+c.perOutput == 0:
		return fmt.Errorf("-per-input-token is %v and -per-output-token %v, want 0 to 1s each, and not both 0", c.perInput, c.perOutput)
	case p.MaxWait <= 0:
		return fmt.Errorf("-max-wait is %v, want more than 0; 1ns asks for no wait", p.MaxWait)
	case !(p.Growth >= 0.001 && p.Growth <= 1e6):
		return fmt.Errorf("-growth is %v, want 0.001 to 1000000", p.Growth)
	case !(p.InstanceQPS >= 0) || math.IsInf(p.InstanceQPS, 0):
		return fmt.Errorf("-instance-qps is %v, want more than 0", p.InstanceQPS)
	case c.slots < 0:
		return fmt.Errorf("-slots is %d, want 1 or more", c.slots)
	case c.compareFiles && c.selection.split.given:
		return errors.New("give -compare for two files, or -split for one, but not both")
	case c.compareFiles && len(c.files) != 2:
		return fmt.Errorf("-compare takes two files, the earlier one first, and there are %d; -split compares two parts of one", len(c.files))
	}
	return report.CheckOutputs([]string{c.output.HTML, c.output.Save}, append([]string{c.objectives}, c.files...))
}
