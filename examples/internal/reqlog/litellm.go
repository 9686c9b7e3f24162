package reqlog

import (
	"cmp"
	"time"

	"github.com/inferlat/inferlat/span"
)

// liteLLM reads the LiteLLM proxy's spend logs, from its database or its API, and the standard
// logging payloads that it sends to a bucket.
func liteLLM() *layout {
	return &layout{
		name: "LiteLLM log", read: readLiteLLM,
		columns: []string{
			"op=call_type,model=model,start=startTime,end=endTime,first_token=completionStartTime",
			"start=starttime,end=endtime,first_token=completionstarttime", // a database may have folded their case
			"outcome=status,outcome=metadata.status,streamed=stream",
			"input_tokens=prompt_tokens,output_tokens=completion_tokens",
			"cached_tokens=metadata.usage_object.prompt_tokens_details.cached_tokens",
			"hidden_tokens=metadata.usage_object.completion_tokens_details.reasoning_tokens",
		},
		// LiteLLM's response_time is the TTFT for a stream, and the total otherwise.
		known: []string{"metadata", "error_information", "error_str", "status_fields", "response_time", "request_duration_ms"},
		opaque: []string{
			"messages", "response", "proxy_server_request", "model_map_information", "model_parameters", "hidden_params",
			"cost_breakdown", "guardrail_information", "response_cost_failure_debug_info", "metadata_model_map_information",
		},
		matches: func(r *row) bool {
			return r.has(fStart) && r.has(fEnd) && r.hasColumns("call_type") && r.hasAnyColumn("completion_start_time", "spend", "response_cost")
		},
	}
}

func readLiteLLM(r *row, q *Request) {
	r.readFields(q)
	q.refineError(cmp.Or(r.column("error_information_error_code"), r.column("metadata_error_information_error_code")),
		cmp.Or(r.column("error_information_error_class"), r.column("metadata_error_information_error_class")).Text)

	// LiteLLM sets completionStartTime to the end if the answer was not streamed or never began. That is no TTFT.
	atEnd := q.Total-q.First <= 2*time.Millisecond
	if !q.Streamed && (atEnd || r.given(fStreamed)) || atEnd && q.Outcome != span.OK {
		q.HasTTFT, q.First, q.Last = false, 0, 0
	}
}
