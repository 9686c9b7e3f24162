package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Sweep does one [Run] at each load, in turn. A load is the QPS of cfg's Schedule if it has one,
// and otherwise a whole number of workers. If ctx ends first, Sweep returns the runs that were
// complete along with ctx's error.
func Sweep(ctx context.Context, cfg Config, loads []float64, f func(context.Context) error) (Results, error) {
	if len(loads) == 0 {
		return nil, errors.New("load: the sweep has no loads")
	}
	for _, load := range loads {
		if _, err := cfg.at(load); err != nil {
			return nil, err
		}
	}
	var results Results
	for _, load := range loads {
		if _, err := results.run(ctx, &cfg, load, f); err != nil {
			return results, err
		}
	}
	return results, nil
}

const (
	searchPrecision = 1.05 // a Search ends when its lowest miss is within this factor of its highest pass
	maxDoublings    = 12
	maxHalvings     = 6
)

// Search finds the highest QPS at which the server meets the objectives and is not overloaded;
// [Results.Best] is that run. From the rate of cfg's Schedule, it doubles up to 12 times or halves
// up to 6 until it has a pass and a miss, then bisects until they are within 5% of each other.
// It treats ctx as [Sweep] does.
func Search(ctx context.Context, cfg Config, f func(context.Context) error) (Results, error) {
	if !cfg.open() {
		return nil, cmp.Or(cfg.Schedule.err, errors.New("load: Search needs a Schedule, whose rate it starts from"))
	}
	var results Results
	first := cfg.Schedule.qps
	lowest, highest := first/(1<<maxHalvings), min(first*(1<<maxDoublings), maxRate)
	passed, missed := 0.0, math.Inf(1)
	for qps := first; ; {
		res, err := results.run(ctx, &cfg, qps, f)
		if err != nil {
			return results, err
		}
		if res.sustained() {
			passed = qps
		} else {
			missed = qps
		}
		switch {
		case missed <= passed*searchPrecision || passed >= highest || missed <= lowest:
			return results, nil
		case passed == 0:
			qps /= 2
		case math.IsInf(missed, 1):
			qps = min(2*qps, highest)
		default:
			qps = math.Sqrt(passed * missed)
		}
	}
}

// at returns c set to a load.
func (c Config) at(load float64) (Config, error) {
	if c.open() || c.Schedule.err != nil {
		c.Schedule = c.Schedule.WithRate(load)
		return c, c.Schedule.err
	}
	if load < 1 || load > maxConcurrency || load != math.Trunc(load) {
		return c, fmt.Errorf("load: %v workers, want a whole number from 1 to %d", load, maxConcurrency)
	}
	c.Concurrency = int(load)
	return c, nil
}

// run adds a run at a load. With Settle, it lengthens cfg for this run and those that follow.
func (rs *Results) run(ctx context.Context, cfg *Config, load float64, f func(context.Context) error) (*Result, error) {
	for repeats := 0; ; repeats++ {
		atLoad, err := cfg.at(load)
		if err != nil {
			return nil, err
		}
		res, err := Run(ctx, atLoad, f)
		if err != nil {
			return nil, err
		}
		if cfg.Progress != nil {
			cfg.Progress(res)
		}
		if cfg.Settle && res.verdictInDoubt() && repeats < maxRepeats {
			*cfg = cfg.lengthenedFor(res)
			continue
		}
		*rs = append(*rs, res)
		slices.SortStableFunc(*rs, func(a, b *Result) int { return cmp.Compare(a.Load, b.Load) })
		return res, nil
	}
}
