package reqlog

import "github.com/inferlat/inferlat/span"

// aiperf reads profile_export.jsonl, which has a record for each request. A failed one has no metrics
// of time, and its duration comes from its start and end.
func aiperf() *layout {
	return &layout{
		name: "aiperf records", outcomes: true, read: readAIPerf,
		columns: []string{
			"start_ns=metadata.request_start_ns,end_ns=metadata.request_end_ns,error=error",
			"total_ms=metrics.request_latency.value,ttft_ms=metrics.time_to_first_token.value,gaps_ms=metrics.inter_chunk_latency.value",
			"input_tokens=metrics.input_sequence_length.value,input_tokens=metrics.usage_prompt_tokens.value,input_tokens=metrics.error_isl.value",
			"output_tokens=metrics.output_sequence_length.value,output_tokens=metrics.usage_completion_tokens.value",
			"cached_tokens=metrics.usage_prompt_cache_read_tokens.value",
		},
		known:   []string{"metadata", "metrics", "error"}, // aiperf works out its other metrics from the same times
		matches: func(r *row) bool { return r.hasColumns("metadata_request_start_ns", "metrics") },
	}
}

func readAIPerf(r *row, q *Request) {
	for _, key := range []string{"metrics_request_latency_unit", "metrics_time_to_first_token_unit", "metrics_inter_chunk_latency_unit"} {
		if unit := r.column(key); unit.Key != "" && unit.Text != "ms" {
			r.fail(unit.Want("ms"))
		}
	}
	r.readFields(q)
	q.refineError(r.column("error_code"), r.column("error_type").Text)
	if canceled, _ := r.column("metadata_was_cancelled").Bool(); canceled {
		q.Outcome = span.Canceled
	}
	if phase := r.column("metadata_benchmark_phase").Text; phase != "" && phase != "profiling" {
		q.Run = phase
	}
}
