package engine

import (
	"cmp"
	"fmt"
	"math"

	"github.com/inferlat/inferlat/slo"
)

// A Question gives the objectives and the what-ifs for a [Headroom] or a [Forecast]. Its zero value asks
// about the default objectives, with the traffic as it is.
type Question struct {
	// Objectives are what the engine must meet. Nil means [slo.DefaultObjectives], and empty means none.
	// Those on response time, TTFT, TPOT and total are predicted, and others are left out. Time in
	// the engine's queue always counts: without it, an engine that falls behind for ever would pass.
	Objectives []slo.Objective

	// Growth is the multiple of the traffic's rate that a Forecast is for, and that [Headroom.Instances]
	// is counted for. 0 means 1.
	Growth float64

	// InputScale and OutputScale multiply the length of each prompt and each answer. 0 means 1.
	InputScale, OutputScale float64

	// CacheHits is the share of today's uncached prompt tokens that would be cached, from 0 to 1.
	CacheHits float64
}

func (q Question) validate() error {
	for _, field := range []struct {
		name  string
		value float64
	}{{"Growth", q.Growth}, {"InputScale", q.InputScale}, {"OutputScale", q.OutputScale}} {
		if field.value != 0 && !(field.value >= 1e-6 && field.value <= 1e6) {
			return fmt.Errorf("engine: %s is %v, want 0 for no change, or from a millionth to a million", field.name, field.value)
		}
	}
	if !(q.CacheHits >= 0 && q.CacheHits <= 1) {
		return fmt.Errorf("engine: CacheHits is %v, want a fraction from 0 to 1", q.CacheHits)
	}
	for _, o := range q.Objectives {
		if err := o.Validate(); err != nil {
			return err
		}
	}
	return nil
}

func (q Question) changesSizes() bool {
	return cmp.Or(q.InputScale, 1) != 1 || cmp.Or(q.OutputScale, 1) != 1 || q.CacheHits != 0
}

// resize changes a job's sizes as the question asks.
func (q Question) resize(j *job) {
	scaled := func(tokens int, factor float64) int {
		return int(min(math.Round(float64(tokens)*cmp.Or(factor, 1)), maxTokens))
	}
	j.input, j.output = max(scaled(j.input, q.InputScale), 1), max(scaled(j.output, q.OutputScale), 1)
	j.cached = scaled(j.cached, q.InputScale)
	j.cached += int(q.CacheHits * float64(j.input-j.cached))
}
