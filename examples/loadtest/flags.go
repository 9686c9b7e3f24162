package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/examples/internal/report"
)

type config struct {
	url, model, keyEnv string
	stream             bool
	extra              map[string]json.RawMessage
	prompt, answer     tokenRange
	seed               uint64

	headers                         http.Header
	prompts                         string
	prefixTokens, batch             int
	embeddings, maxCompletionTokens bool

	rates, workers                   loads
	trace, arrivals                  string
	decimal                          byte
	sweep                            bool
	duration, warmup, burst, timeout time.Duration
	requests                         int

	sloType                          string
	budget                           time.Duration
	objectives, acceptance, baseline string
	drift                            bool

	output                   report.Options
	newBaseline, recordsFile string

	set map[string]bool // the flags that were given
}

const (
	executionOnly = "execution_only"
	endToEnd      = "end_to_end"

	poisson  = "poisson"
	constant = "constant"
)

const usage = `Usage: loadtest [flags]

Drives an OpenAI-compatible server, or without -url a simulated one. Exits with 0 if the server
passed, 1 if it did not, 2 if the test could not run, and 130 if it was interrupted.

  loadtest -url http://127.0.0.1:8000 -concurrency 16 -duration 1m
  loadtest -url http://127.0.0.1:8000 -rate 5 -token-range 512-8192 -slo-type end_to_end
  loadtest -url http://127.0.0.1:8000 -sweep -prompts prompts.jsonl
  loadtest -url http://127.0.0.1:8000 -embeddings -batch 16 -rate 50

See docs/loadtest.md. Flags:
`

func parseFlags(args []string, stderr io.Writer) (config, error) {
	c := config{sloType: executionOnly, arrivals: poisson, headers: http.Header{}, set: map[string]bool{}}
	flags := flag.NewFlagSet("loadtest", flag.ContinueOnError)

	flags.StringVar(&c.url, "url", "", "the server's base `URL`, or that of its chat completions, text completions or embeddings")
	flags.StringVar(&c.model, "model", "", "the model to ask for (default: none, which leaves it to the server)")
	flags.StringVar(&c.keyEnv, "api-key-env", "OPENAI_API_KEY", "the environment `variable` that holds the API key; empty sends none")
	flags.BoolVar(&c.stream, "stream", true, "ask for streamed answers")
	flags.Func("extra", "a JSON `object` of fields to add to each request, such as {\"ignore_eos\": true}; null removes one", func(s string) error {
		if json.Unmarshal([]byte(s), &c.extra) != nil {
			return errors.New("want a JSON object")
		}
		return nil
	})
	flags.Var(&c.prompt, "token-range", "input tokens, drawn evenly from a `range` such as 512-8192 (default: like chat traffic)")
	flags.Var(&c.answer, "output-range", "output tokens to ask for, a `range` such as 16-256 (default: like chat traffic)")
	flags.StringVar(&c.prompts, "prompts", "", "take the prompts from this JSON Lines or ShareGPT `file` (default: random words)")
	flags.IntVar(&c.prefixTokens, "prefix-tokens", 0, "begin every prompt with the same text of this `number` of tokens, so that the server's prefix cache is used")
	// Headers are parsed later, since package flag would print a malformed one, which may hold a secret.
	var headers []string
	flags.Func("header", "an HTTP `header` to send with every request, such as 'X-Tenant: acme'; may be repeated", func(s string) error {
		headers = append(headers, s)
		return nil
	})
	flags.BoolVar(&c.embeddings, "embeddings", false, "test the server's embeddings endpoint in place of its chat completions")
	flags.IntVar(&c.batch, "batch", 1, "the `number` of inputs in each request, with -embeddings")
	flags.BoolVar(&c.maxCompletionTokens, "max-completion-tokens", false,
		"send max_completion_tokens in place of max_tokens, as OpenAI's reasoning models need")
	flags.Uint64Var(&c.seed, "seed", 1, "the same seed gives the same sizes and arrival times")

	flags.Var(&c.workers, "concurrency", "requests in flight, or a `list` such as 1,2,4 to sweep; with -rate or -trace, the most in flight (default 8)")
	flags.Var(&c.rates, "rate", "requests a second, sent whether or not earlier ones have returned, or a `list` to sweep")
	flags.Func("arrivals", "the `spacing` of the requests of -rate: poisson for random gaps, or constant (default poisson)", report.OneOf(&c.arrivals, poisson, constant))
	flags.StringVar(&c.trace, "trace", "", "send the arrivals and sizes of this `file`; -rate changes its speed")
	report.DecimalFlag(flags, &c.decimal, "a trace")
	flags.BoolVar(&c.sweep, "sweep", false, "search for the highest rate that passes; with -concurrency alone, double the workers up to it")
	flags.DurationVar(&c.duration, "duration", 0, "how long each run sends (default 30s; simulated, 3s; or the whole trace)")
	flags.IntVar(&c.requests, "requests", 0, "stop each run after this `number` of requests")
	flags.DurationVar(&c.warmup, "warmup", 0, "send for this long before measuring")
	flags.DurationVar(&c.burst, "burst", 0, "double the rate for this long, in the middle of the run")
	flags.DurationVar(&c.timeout, "timeout", 2*time.Minute, "each request's deadline")

	flags.Func("slo-type", "the `view` of latency that decides the verdict: execution_only leaves out the queue time that the server reports, "+
		"and end_to_end includes it "+
		"(default execution_only; in a sweep, end_to_end)", report.OneOf(&c.sloType, executionOnly, endToEnd))
	flags.DurationVar(&c.budget, "budget", 200*time.Millisecond,
		"the time within which 99% of first tokens should come, plus 15ms for each 1,000 input tokens; -objectives replaces it")
	flags.StringVar(&c.objectives, "objectives", "", "judge by the objectives in this JSON `file`, in place of the defaults")
	flags.StringVar(&c.acceptance, "acceptance", "", "judge by the requirement in this JSON `file`, which also sets the load")
	flags.StringVar(&c.baseline, "baseline", "", "fail on a regression from the run saved in this `file`")
	flags.BoolVar(&c.drift, "drift", false, "fail if the latencies rise over the run")

	c.output.AddFlags(flags)
	flags.StringVar(&c.newBaseline, "save-baseline", "", "save the run to this `file`, for a later -baseline")
	flags.StringVar(&c.recordsFile, "records", "", "write each measured request to this `file` as a line of JSON, which analyze reads")

	if err := report.ParseFlags(flags, args, usage, stderr); err != nil {
		return c, err
	}
	if flags.NArg() > 0 { // The error does not quote the argument, which may be a secret.
		return c, errors.New("there is an argument that is not a flag; give the server as -url URL, and a sweep's loads as -rate 1,2,4 or -concurrency 1,2,4")
	}
	flags.Visit(func(f *flag.Flag) { c.set[f.Name] = true })
	c.sweep = c.sweep || len(c.rates) > 1 || len(c.workers) > 1
	return c, cmp.Or(c.addHeaders(headers), c.checkRanges(), c.checkCombinations(), report.CheckOutputs(
		[]string{c.output.HTML, c.output.Save, c.newBaseline, c.recordsFile}, []string{c.trace, c.prompts, c.objectives, c.acceptance, c.baseline}))
}

// headerLine matches a header's name, a colon and a value with no control character.
var headerLine = regexp.MustCompile(`^([\w!#$%&'*+.^|~-]+):([^\x00-\x08\x0a-\x1f\x7f]*)$`)

func (c *config) addHeaders(lines []string) error {
	for i, line := range lines {
		match := headerLine.FindStringSubmatch(line)
		if match == nil {
			return fmt.Errorf("-header number %d is not a name, a colon and a value, such as 'X-Tenant: acme'", i+1)
		}
		c.headers.Add(match[1], strings.TrimSpace(match[2]))
	}
	return nil
}

func (c *config) checkRanges() error {
	const year = 365 * 24 * time.Hour
	for _, f := range []struct {
		name         string
		value, least time.Duration
	}{{"duration", c.duration, 1}, {"warmup", c.warmup, 0}, {"burst", c.burst, 0}, {"timeout", c.timeout, 1}, {"budget", c.budget, 1}} {
		if c.set[f.name] && (f.value < f.least || f.value > year) {
			return fmt.Errorf("-%s is %v, want %v to a year", f.name, f.value, f.least)
		}
	}
	if c.set["requests"] && c.requests < 1 {
		return fmt.Errorf("-requests is %d, want 1 or more", c.requests)
	}
	if c.prefixTokens < 0 || c.prefixTokens > maxTokens {
		return fmt.Errorf("-prefix-tokens is %d, want 0 to %d", c.prefixTokens, maxTokens)
	}
	if c.batch < 1 || c.batch > maxBatch {
		return fmt.Errorf("-batch is %d, want 1 to %d", c.batch, maxBatch)
	}
	if slices.ContainsFunc(c.workers, func(n float64) bool { return n != float64(int(n)) }) {
		return fmt.Errorf("-concurrency is %v, want whole numbers", &c.workers)
	}
	return nil
}

func (c *config) checkCombinations() error {
	switch {
	case len(c.workers) > 1 && (c.rates != nil || c.trace != ""):
		return errors.New("with -rate or -trace, -concurrency is the most in flight, and takes one number")
	case c.sweep && (c.acceptance != "" || c.baseline != "" || c.newBaseline != "" || c.drift):
		return errors.New("-acceptance, -baseline, -save-baseline and -drift are about one load, so they do not go with a sweep")
	case c.set["budget"] && c.objectives != "":
		return errors.New("-budget changes the default objective, which -objectives replaces")
	case c.set["arrivals"] && c.trace != "":
		return errors.New("-trace has its own arrivals, so it does not go with -arrivals")
	case c.prompts != "" && c.set["token-range"]:
		return errors.New("-prompts has its own lengths, so it does not go with -token-range")
	case c.embeddings && c.url == "":
		return errors.New("the simulated server has no embeddings, so -embeddings needs a -url")
	}
	return nil
}

const (
	maxTokens = 2_000_000
	maxBatch  = 2048
)
