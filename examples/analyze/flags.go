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

// parseFlags takes flags after the files too.
func parseFlags(args []string, interactive bool, stderr io.Writer) (cfg config, err error) {
	flags := flag.NewFlagSet("analyze", flag.ContinueOnError)
	cfg.output.AddFlags(flags)
	flags.StringVar(&cfg.objectives, "objectives", "", "judge by the objectives in this JSON `file`, in place of the defaults")
	flags.BoolVar(&cfg.interpolated, "interpolated", false, "add a table of percentiles as NumPy computes them, to match published ones")
	flags.BoolVar(&cfg.read.SkipBad, "skip-bad", false, "leave out rows that cannot be read, and count them")
	report.DecimalFlag(flags, &cfg.read.Decimal, "a file")
	flags.Var(&cfg.read.Mapping, "map", "read these `FIELD=COLUMN` pairs, as in total_ms=timing.e2e,code=response.status")
	flags.Func("by", "also report each value of this `column` or label; give it again for another", cfg.groupBy)
	flags.BoolVar(&cfg.compareFiles, "compare", false, "say what changed from the first of two files to the second")
	cfg.selection.addFlags(flags)
	flags.DurationVar(&cfg.perInput, "per-input-token", 100*time.Microsecond, "arrival trace: how long each input token holds a slot")
	flags.DurationVar(&cfg.perOutput, "per-output-token", 25*time.Millisecond, "arrival trace: how long each output token holds a slot")
	flags.BoolVar(&cfg.plan, "plan", false, "plan slots for measured requests too, from their own starts and queue-excluded totals")
	flags.DurationVar(&cfg.planning.MaxWait, "max-wait", 500*time.Millisecond, "plan: the p99 wait for a slot to stay within")
	flags.Float64Var(&cfg.planning.Growth, "growth", 1, "plan: the `multiple` of the traffic to plan for")
	flags.Float64Var(&cfg.planning.InstanceQPS, "instance-qps", 0, "plan: the `QPS` that one instance holds, to count instances")
	flags.IntVar(&cfg.slots, "slots", 0, "plan: also replay the traffic through this `many` slots")
	cfg.addEngineFlags(flags)

	for len(args) > 0 {
		if err := report.ParseFlags(flags, args, usage, stderr); err != nil {
			return cfg, err
		}
		files := flags.Args()
		if parsed := len(args) - len(files); len(files) > 1 && (parsed == 0 || args[parsed-1] != "--") {
			cfg.files, args = append(cfg.files, files[0]), files[1:]
		} else {
			cfg.files, args = append(cfg.files, files...), nil
		}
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
	cfg.read.SumRuns = cfg.compares() || cfg.selection.run != "" // in a comparison, a run's name would pass for a new op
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
	switch p := c.planning; {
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
