package reqlog

import (
	"math"

	"github.com/inferlat/inferlat/span"
)

// langfuse reads Langfuse's observations, as its table, its API and its export to a bucket give them.
// Durations come from the times, since latency has been in seconds in some exports and in
// milliseconds in others.
func langfuse() *layout {
	return &layout{
		name: "Langfuse observations", read: readLangfuse,
		columns: []string{
			"op=name,model=model,model=provided_model_name,trace_id=trace_id",
			"start=start_time,end=end_time,first_token=completion_start_time",
			"input_tokens=usage_details.input,input_tokens=input_usage,input_tokens=usage.input,input_tokens=prompt_tokens",
			"output_tokens=output_usage,output_tokens=usage.output,output_tokens=completion_tokens",
		},
		known:  []string{"type", "level", "status_message", "latency", "time_to_first_token", "usage_details"},
		opaque: []string{"input", "output", "metadata", "model_parameters", "cost_details", "tool_definitions"},
		matches: func(r *row) bool {
			return r.hasColumns("type", "start_time", "trace_id") &&
				r.hasAnyColumn("completion_start_time", "parent_observation_id", "usage_details", "provided_model_name")
		},
	}
}

func readLangfuse(r *row, q *Request) {
	if kind := r.column("type").Text; kind != "GENERATION" && kind != "EMBEDDING" {
		r.skip("Observations that are not calls of a model, such as spans and events, were passed over: {n}.")
		return
	}
	r.readNames(q)
	r.readCounts(q)
	readLangfuseUsage(r, q)
	r.readOutcome(q)
	level := r.column("level")
	r.hasOutcome = r.hasOutcome || !level.Missing() // an export can leave the column out
	if level.Text == "ERROR" {
		q.Outcome = span.Error
		q.refineError(r.cell(fCode), r.column("status_message").Text)
	}
	r.readTimes(q)
	if !q.Timed && q.Outcome == span.OK && r.err == nil {
		r.skip("Calls that have no end are left out: {n}. They were still running, or they hung or crashed.")
	}
}

// readLangfuseUsage adds up the kinds of tokens, as Langfuse does: it counts each token under one
// kind only, so "input" leaves out "input_cached_tokens".
func readLangfuseUsage(r *row, q *Request) {
	var input, cached, output, reasoning int
	add := func(sum *int, n int) { *sum += min(n, math.MaxInt32-*sum) }
	for c := range r.column("usage_details").Members() {
		n, err := c.Count()
		switch {
		case c.Missing():
		case hasWord(c.Key, "input"):
			r.fail(err)
			add(&input, n)
			if hasWord(c.Key, "cached", "cache_read") {
				add(&cached, n)
			}
		case hasWord(c.Key, "output"):
			r.fail(err)
			add(&output, n)
			if hasWord(c.Key, "reasoning") {
				add(&reasoning, n)
			}
		}
	}
	if input > 0 && !r.cfg.Mapping.overrules(fInput) {
		q.InputTokens, q.CachedTokens = input, cached
	}
	if output > 0 && !r.cfg.Mapping.overrules(fOutput) {
		q.OutputTokens, q.HiddenTokens = output, reasoning
	}
}
