package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/examples/internal/report"
	"github.com/inferlat/inferlat/examples/internal/reqlog"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/check"
)

// A plan is the flags with their files read and their defaults filled in.
type plan struct {
	config
	api   api
	load  load.Config
	steps []float64 // the loads of a sweep; nil for a search
	runs  int       // at the same load

	recorded    []arrival // of -trace, in order of time
	requirement *check.Requirement
	baselineRun *baseline
	promptFile  *promptFile
}

type arrival struct {
	at            time.Time
	input, output int
}

func newPlan(cfg config) (p *plan, err error) {
	p = &plan{config: cfg, runs: 1}
	p.load = load.Config{Op: "chat", Duration: cfg.duration, Requests: cfg.requests, Warmup: cfg.warmup, Timeout: cfg.timeout}
	p.baselineRun, err = report.ReadFile("-baseline", cfg.baseline, parseBaseline)
	if err != nil {
		return nil, err
	}
	if cfg.prompts != "" {
		p.promptFile, err = readPromptFile(cfg.prompts)
		if err != nil {
			return nil, err
		}
	}
	for _, step := range []func() error{p.setAPI, p.readRequirement, p.readObjectives, p.setLoad, p.setLength} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *plan) simulated() bool { return p.url == "" }

func (p *plan) setAPI() error {
	p.api = chatAPI
	if !p.simulated() {
		endpoint, err := endpointOf(p.url, p.embeddings)
		if err != nil {
			return err
		}
		p.api = apiOf(endpoint)
	}
	if p.api != embeddingAPI {
		if p.batch > 1 {
			return errors.New("-batch is for -embeddings")
		}
		return nil
	}
	if p.set["output-range"] || p.maxCompletionTokens || p.set["stream"] && p.stream {
		return errors.New("embeddings have no output, so they do not go with -output-range, -max-completion-tokens or -stream")
	}
	p.load.Op = "embeddings"
	p.stream = false
	if p.prompt == (tokenRange{}) && p.trace == "" && p.promptFile == nil {
		p.prompt = tokenRange{32, 256} // passages, which fit the 512 tokens of most embedding models
	}
	return nil
}

// readRequirement takes the load from the acceptance file, as far as the flags leave it open.
func (p *plan) readRequirement() error {
	if p.acceptance == "" {
		return nil
	}
	r, err := report.ReadFile("-acceptance", p.acceptance, check.ParseRequirement)
	if err != nil {
		return err
	}
	// A run's rate counts the time up to its last answer, so sending at exactly the required rate would fall short.
	const spare = 1.05
	p.requirement = &r
	p.runs = max(r.Runs, 1)
	switch {
	case p.rates != nil || p.workers != nil || p.trace != "":
	case r.Concurrency > 0:
		p.workers = loads{float64(r.Concurrency)}
	case r.QPS > 0:
		p.rates = loads{r.QPS * spare}
		if !p.set["arrivals"] {
			p.arrivals = constant
		}
	}
	if p.requests == 0 {
		p.load.Duration = cmp.Or(p.duration, r.For)
	}
	return nil
}

func (p *plan) readObjectives() (err error) {
	objectives := slo.DefaultObjectives()
	// Too much load shows as queue time, so a sweep that left it out would overshoot.
	objectives[0].ExcludeQueue = !p.sweep
	objectives[0].Budget.Base = p.budget
	if p.objectives != "" {
		objectives, err = report.ReadFile("-objectives", p.objectives, slo.ParseObjectives)
		if err != nil {
			return err
		}
	} else if p.requirement != nil && !p.set["slo-type"] && !p.set["budget"] {
		objectives = []slo.Objective{} // the requirement says what is acceptable
	}
	for i := range objectives {
		o := &objectives[i]
		if p.set["slo-type"] && o.Measure != slo.Availability {
			o.ExcludeQueue = p.sloType == executionOnly
		}
	}
	p.load.Objectives = objectives
	return nil
}

func (p *plan) setLoad() (err error) {
	rate := 1.0 // where a search starts
	if p.rates != nil {
		rate = p.rates[0]
	} else if p.simulated() {
		rate = 40
	}
	if p.workers != nil {
		p.load.Concurrency = int(p.workers[0])
	}
	open := p.rates != nil || p.sweep && p.workers == nil
	switch {
	case p.trace != "":
		p.load.Schedule, err = p.readTrace()
		if err != nil {
			return fmt.Errorf("-trace %s: %w", p.trace, err)
		}
		if p.rates != nil {
			p.load.Schedule = p.load.Schedule.WithRate(rate)
		}
	case open && p.arrivals == constant:
		p.load.Schedule = load.Constant(rate)
	case open:
		p.load.Schedule = load.Poisson(rate, p.seed)
	case p.burst > 0 || p.set["arrivals"]:
		return errors.New("-burst and -arrivals need a -rate")
	case p.sweep && len(p.workers) == 1:
		for n := 1.0; n < p.workers[0]; n *= 2 {
			p.steps = append(p.steps, n)
		}
		p.steps = append(p.steps, p.workers[0])
	case p.sweep:
		p.steps = p.workers
	default:
		p.load.Concurrency = cmp.Or(p.load.Concurrency, 8)
	}
	if len(p.rates) > 1 {
		p.steps = p.rates
	}
	return nil
}

func (p *plan) setLength() error {
	if p.load.Duration == 0 && p.requests == 0 && p.trace == "" {
		p.load.Duration = 30 * time.Second
		if p.simulated() {
			p.load.Duration = 3 * time.Second
		}
		p.load.Settle = p.sweep && p.burst == 0
	}
	if p.burst > p.load.Duration {
		return fmt.Errorf("-burst is %v, and needs a -duration at least as long", p.burst)
	}
	p.load.Burst = load.Burst{Start: (p.load.Duration - p.burst) / 2, Length: p.burst}
	return nil
}

// readTrace takes any file of requests that have start times, measured or not.
func (p *plan) readTrace() (none load.Schedule, err error) {
	file, err := os.Open(p.trace)
	if err != nil {
		return none, errors.Unwrap(err)
	}
	defer file.Close()
	_, err = reqlog.Read(file, reqlog.Config{Decimal: p.decimal}, func(q *reqlog.Request) {
		if !q.Nested {
			p.recorded = append(p.recorded, arrival{q.Start, q.InputTokens, q.OutputTokens})
		}
	})
	if err != nil {
		return none, err
	}
	for i, a := range p.recorded {
		if a.at.IsZero() {
			return none, fmt.Errorf("request %d has no start time", i+1)
		}
		if n := max(a.input, a.output); n > maxTokens {
			return none, fmt.Errorf("request %d has %d tokens, want at most %d", i+1, n, maxTokens)
		}
	}
	slices.SortStableFunc(p.recorded, func(a, b arrival) int { return a.at.Compare(b.at) })
	offsets := make([]time.Duration, len(p.recorded))
	for i, a := range p.recorded {
		offsets[i] = a.at.Sub(p.recorded[0].at)
	}
	if len(offsets) == 0 || offsets[len(offsets)-1] == 0 {
		return none, errors.New("it needs at least two different start times")
	}
	return load.Trace(offsets), nil
}

// size returns the tokens of a run's i-th request: from the flags, or else the trace, or else like
// chat traffic. Each run of a sweep thus sends the same sizes.
func (p *plan) size(i int) (input, output int) {
	rng := rand.New(rand.NewPCG(p.seed, uint64(i)))
	chat := latencytest.Conversation(rng.Uint64()).Next()
	input, output = chat.InputTokens, chat.OutputTokens
	if i < len(p.recorded) {
		input, output = cmp.Or(p.recorded[i].input, input), cmp.Or(p.recorded[i].output, output)
	}
	draw := func(r tokenRange) int { return r.least + rng.IntN(r.most-r.least+1) }
	return cmp.Or(draw(p.prompt), input), cmp.Or(draw(p.answer), output)
}

// warnings returns what the user should know before a long test starts.
func (p *plan) warnings() (warnings []string) {
	if warning := p.baselineWarning(); warning != "" {
		warnings = append(warnings, warning)
	}
	r := p.requirement
	if r == nil {
		return warnings
	}
	warnings = append(warnings, r.Warnings()...)
	if len(r.Gauges) > 0 || r.ColdStart > 0 {
		warnings = append(warnings, "a client sees neither gauges nor cold starts, so those requirements will have no data, which is not a pass")
	}
	return warnings
}
