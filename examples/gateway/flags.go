package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/examples/internal/report"
	"github.com/inferlat/inferlat/slo"
)

const defaultSlots = 16

type config struct {
	listen, debug      string
	upstream, fallback *url.URL
	simulated          bool // there was no -upstream, so the gateway has started one
	pass               []string
	readyPath          string
	timeout, grace     time.Duration // a timeout of 0 is none

	slots                      slots
	waits                      waits
	queue, maxSlots            int
	scaleWaits, deferOnRequest bool
	tier, tierHeader           string

	objectives       []slo.Objective
	budget           time.Duration
	labels           labels
	limits           engine.Limits
	alerting         string
	overdue          time.Duration
	capacity         float64
	buckets          []time.Duration
	records, budgets string
	exportGroups     int
	estimateInput    bool
	printRules       bool

	set map[string]bool // the flags that were given
}

// gated reports whether requests go through a gate, and are not only measured.
func (c *config) gated() bool { return c.slots != slots{} }

const usage = `Usage: gateway [flags]

A reverse proxy that measures a model server, and can keep it within its capacity.

  gateway -upstream http://127.0.0.1:8000 -slots 0       only measure
  gateway -upstream http://127.0.0.1:8000 -slots auto    also find and hold a concurrency limit
  gateway -print-rules > rules.yml                       write the Prometheus rules

Clients then use the address of -listen, and the live page is at that of -debug.
See docs/gateway.md. Flags:
`

// parseFlags returns the settings. It prints an error to stderr as well as returning it.
func parseFlags(args []string, stderr io.Writer) (config, error) {
	cfg := config{slots: slots{fixed: defaultSlots}, waits: waits{}, alerting: alertsPresets, set: map[string]bool{}}
	fs := flag.NewFlagSet("gateway", flag.ContinueOnError)
	cfg.addProxyFlags(fs)
	cfg.addGateFlags(fs)
	cfg.addMeasuringFlags(fs)

	err := report.ParseFlags(fs, args, usage, stderr)
	if err == nil {
		fs.Visit(func(f *flag.Flag) { cfg.set[f.Name] = true })
		err = cmp.Or(cfg.checkRanges(fs.Args()), cfg.checkCombinations())
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(stderr, "gateway:", err)
	}
	cfg.fillIn()
	return cfg, err
}

// fillIn sets the defaults that depend on other flags.
func (c *config) fillIn() {
	if !c.gated() && !c.set["timeout"] {
		c.timeout = 0
	}
	if c.slots.auto && !c.set["wait"] && !c.set["scale-waits"] {
		c.scaleWaits = true
	}
	if c.objectives == nil {
		c.objectives = slo.DefaultObjectives()
		c.objectives[0].Budget.Base = c.budget
	}
}

func (c *config) addProxyFlags(fs *flag.FlagSet) {
	fs.StringVar(&c.listen, "listen", "127.0.0.1:8080", "the `address` for clients")
	fs.StringVar(&c.debug, "debug", "127.0.0.1:8081", "the `address` of the live page and /metrics, which have no authentication")
	fs.Func("upstream", "the model server's base `URL`, without /v1 (default: a simulated one)", urlFlag(&c.upstream))
	fs.Func("pass", "pass POSTs to these `paths`, such as /tokenize,/detokenize, straight to the model server, without limiting or measuring them", pathsFlag(&c.pass))
	fs.StringVar(&c.readyPath, "ready-path", "", "report ready at /readyz only while the model server answers at this `path`, such as /health")
	fs.DurationVar(&c.timeout, "timeout", 10*time.Minute, "the longest that a request may take; with -slots 0 there is no limit unless this flag is given")
	fs.DurationVar(&c.grace, "grace", 30*time.Second, "how long a shutdown waits for requests under way")
}

func (c *config) addGateFlags(fs *flag.FlagSet) {
	fs.Var(&c.slots, "slots", "the `number` of requests that the model server gets at once; 0 sets no limit and only measures, "+
		"and auto finds the most that meet the objectives")
	fs.IntVar(&c.maxSlots, "max-slots", 1000, "the `number` of slots that -slots auto starts from, and never exceeds")
	fs.Var(c.waits, "wait", "the longest `time` that a request waits for one of the -slots: one time for every tier, such as 5s, "+
		"or times by name, such as P0=1s,P1=5s,deferred=10m "+
		"(default P0=50ms,P1=200ms,P2=500ms,deferred=1m)")
	fs.BoolVar(&c.scaleWaits, "scale-waits", false,
		"multiply each tier's longest wait by the seconds that a request takes, so that 200ms becomes 2s for requests of 10s "+
			"(default: on with -slots auto, unless -wait is given)")
	fs.IntVar(&c.queue, "queue", 0, "the `number` of requests that may wait for a slot (default: twice the slots)")
	fs.StringVar(&c.tier, "tier", admit.P1, "the priority `tier` of requests: P0, P1 or P2; after -wait with no slot, "+
		"P0 is refused, P1 goes to -fallback if there is one, and P2 is deferred")
	fs.StringVar(&c.tierHeader, "tier-header", "", "a request `header` that overrides -tier; clients could forge it, so use it only behind a proxy that overwrites it")
	fs.BoolVar(&c.deferOnRequest, "defer-on-request", false,
		"answer a P2 request that gets no slot with 202 and a progress URL only if it has the header Prefer: respond-async, "+
			"and otherwise with 503; SDKs mistake a 202 for an empty answer")
	fs.Func("fallback", "the base `URL` of a lighter model, for P1 requests that get no slot", urlFlag(&c.fallback))
}

// gateFlags are the flags that have no effect without a gate.
var gateFlags = []string{"wait", "scale-waits", "queue", "defer-on-request", "tier", "tier-header", "fallback"}

func (c *config) addMeasuringFlags(fs *flag.FlagSet) {
	fs.Func("objectives", "a JSON `file` of objectives (default: latency and availability)", func(path string) error {
		data, err := os.ReadFile(path)
		if err == nil {
			c.objectives, err = slo.ParseObjectives(data)
		}
		return err
	})
	fs.DurationVar(&c.budget, "budget", slo.DefaultBudget().Base,
		"the time within which 99% of first tokens should come, plus 15ms for each 1,000 input tokens; -objectives replaces it")
	fs.BoolVar(&c.estimateInput, "estimate-input", false,
		"estimate input tokens and the model from each request's body, for answers that do not give them")
	fs.Var(&c.labels, "label", "group requests by a header's value, given as `key=Header` such as tenant=X-Tenant; may be repeated; "+
		"clients could forge the header, so use one that your own proxy overwrites")
	fs.IntVar(&c.exportGroups, "export-groups", 0, "add the groups of each -label to /metrics, naming up to this `number` of its values (default: no groups in /metrics)")
	const forHeadroom = ", for the estimate of headroom (default: unknown)"
	fs.IntVar(&c.limits.Sequences, "max-sequences", 0, "the `number` of requests that the model server runs at once (vLLM's max_num_seqs)"+forHeadroom)
	fs.IntVar(&c.limits.KVTokens, "kv-tokens", 0, "the `number` of tokens that the model server's KV cache holds"+forHeadroom)
	fs.IntVar(&c.limits.StepTokens, "step-tokens", 0,
		"the `number` of tokens that the model server handles in one step (vLLM's max_num_batched_tokens)"+forHeadroom)
	fs.Func("alerts", "which `alerts` go to the log and the live page: presets for all the built-in ones, "+
		"objectives for only those on error budgets, stuck requests and -capacity, or off (default presets)",
		report.OneOf(&c.alerting, alertsPresets, alertsObjectives, alertsOff))
	fs.DurationVar(&c.overdue, "overdue", 0, "how long a request may go without output before it counts as stuck (default: from the objectives, at least 30s)")
	fs.Float64Var(&c.capacity, "capacity", 0, "the `QPS` that the upstream holds, to show and alert on 60%, 80% and 100% of it")
	fs.Func("buckets", "the bucket `bounds` of the classic histograms in /metrics, such as 100ms,1s,10s; "+
		"or 1, 2, 4 or 8 for that many buckets to each doubling from 1ms to 256s (default 1)",
		bucketsFlag(&c.buckets))
	fs.StringVar(&c.records, "records", "", "a `file` to append each request to, as a line of JSON; SIGHUP reopens it")
	fs.StringVar(&c.budgets, "error-budgets", "", "a `file` that keeps each objective's error budget (how many more bad requests it allows) through a restart")
	fs.BoolVar(&c.printRules, "print-rules", false, "print the Prometheus rule file for the objectives, and exit")
}

func (c *config) checkRanges(rest []string) error {
	switch {
	case len(rest) > 0:
		return fmt.Errorf("unexpected argument %q; name the model server with -upstream", rest[0])
	case c.queue < 0:
		return fmt.Errorf("-queue is %d, want 0 or more", c.queue)
	case c.maxSlots < 1:
		return fmt.Errorf("-max-slots is %d, want 1 or more", c.maxSlots)
	case c.exportGroups < 0 || c.exportGroups > 4096:
		return fmt.Errorf("-export-groups is %d, want 0 to 4096", c.exportGroups)
	case min(c.limits.Sequences, c.limits.KVTokens, c.limits.StepTokens) < 0:
		return errors.New("-max-sequences, -kv-tokens and -step-tokens cannot be negative; 0 is unknown")
	case c.budget <= 0 || c.budget > 24*time.Hour:
		return fmt.Errorf("-budget is %v, want more than 0 and at most 24h", c.budget)
	case c.capacity != 0 && !(c.capacity >= 0.001 && c.capacity <= 1e9):
		return fmt.Errorf("-capacity is %v, want 0.001 to 1e9 QPS", c.capacity)
	case !isTier(c.tier):
		return fmt.Errorf("-tier is %q, want P0, P1 or P2", c.tier)
	case c.timeout <= 0 || c.timeout > 24*time.Hour:
		return fmt.Errorf("-timeout is %v, want more than 0 and at most 24h", c.timeout)
	case c.overdue != 0 && c.overdue < time.Second:
		return fmt.Errorf("-overdue is %v, want at least 1s", c.overdue)
	case c.grace < 0:
		return fmt.Errorf("-grace is %v, want 0 or more", c.grace)
	case c.listen == "" || c.debug == "":
		return errors.New("-listen and -debug each need an address, such as 127.0.0.1:8080")
	case c.readyPath != "" && !isPath(c.readyPath):
		return fmt.Errorf("-ready-path is %q, want a path such as /health", c.readyPath)
	}
	return nil
}

func (c *config) checkCombinations() error {
	for _, name := range gateFlags {
		if c.set[name] && !c.gated() {
			return fmt.Errorf("-%s is about the gate, and -slots 0 has none", name)
		}
	}
	switch {
	case c.set["budget"] && c.set["objectives"]:
		return errors.New("-budget changes the default objective, which -objectives replaces")
	case c.set["max-slots"] && !c.slots.auto:
		return errors.New("-max-slots is for -slots auto")
	case c.slots.auto && c.set["objectives"] && !slices.ContainsFunc(c.objectives, isAboutLatency):
		return errors.New("-slots auto aims at a latency budget, and -objectives has none")
	case c.exportGroups > 0 && len(c.labels) == 0:
		return errors.New("-export-groups needs a -label to group by")
	}
	return report.CheckOutputs([]string{c.budgets}, []string{c.records})
}

func isAboutLatency(o slo.Objective) bool { return o.Measure != slo.Availability }

func isPath(s string) bool { return strings.HasPrefix(s, "/") && !strings.ContainsAny(s, "?# ") }
