package main

import (
	"errors"
	"flag"
	"fmt"
	"strconv"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
)

// addEngineFlags defines a flag for each of the engine's limits. Any of them asks for a plan.
func (c *config) addEngineFlags(flags *flag.FlagSet) {
	limit := func(into *int, name, usage string) {
		flags.Func(name, usage+", for the estimate of headroom; implies -plan (default: unknown)", func(value string) error {
			n, err := strconv.Atoi(value)
			if err != nil || n < 0 {
				return errors.New("want a whole number, or 0 for unknown")
			}
			*into = n
			c.plan = true
			return nil
		})
	}
	limit(&c.limits.Sequences, "max-sequences", "the `number` of requests that the model server runs at once (vLLM's max_num_seqs)")
	limit(&c.limits.KVTokens, "kv-tokens", "the `number` of tokens that the model server's KV cache holds")
	limit(&c.limits.StepTokens, "step-tokens", "the `number` of tokens that the model server handles in one step (vLLM's max_num_batched_tokens)")
}

// headroom fits an engine model to the requests, and returns the headroom at their busiest. If they
// cannot support an answer, it adds a note that says why and returns nil. snap is nil for an arrival trace.
func (a *analysis) headroom(snap *latency.Snapshot) *engine.Headroom {
	if !a.traffic.hasTokenTimes || a.snapshots > 0 {
		if a.limits != (engine.Limits{}) {
			a.notes = append(a.notes, "The engine's limits were not used. Its model needs every request, with a TTFT and token counts.")
		}
		return nil
	}
	question := engine.Question{Objectives: []slo.Objective{}, Growth: a.planning.Growth}
	for _, status := range snap.Objectives {
		question.Objectives = append(question.Objectives, status.Objective)
	}
	var headroom *engine.Headroom
	model, err := a.traffic.engine.Fit()
	if err == nil {
		headroom, err = model.Headroom(a.traffic.engine.Busiest(), question)
	}
	if err != nil {
		a.notes = append(a.notes, fmt.Sprintf("The plan has only the methods that take service times as fixed. %v", err))
	}
	return headroom
}
