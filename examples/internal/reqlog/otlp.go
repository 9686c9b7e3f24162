package reqlog

import (
	"cmp"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/table"
)

// otlp reads OpenTelemetry traces in OTLP's JSON encoding, as the Collector's file exporter writes
// them. A span whose parent is not in the file is a request, and the spans under it are its stages.
// Those that call a model are nested calls as well. The columns of a request are the attributes of
// its span and of its resource.
func otlp() *layout {
	return otlpWith(&traceBuffer{limit: maxBufferedSpanBytes, byID: map[string]*bufferedTrace{}})
}

func otlpWith(traces *traceBuffer) *layout {
	return &layout{
		name: "OTLP traces", outcomes: true, labels: "inferlat.label.", documents: []string{"resourceSpans", "batches"},
		note: "If the traces were sampled, the rates and the shares of slow or failed requests are those of the sample.",
		columns: []string{
			"op=gen_ai.operation.name,op=span.name,start_ns=span.start,end_ns=span.end,trace_id=span.trace_id,kind=span.kind,nested=span.nested",
			"outcome=inferlat.outcome,code=http.response.status_code,code=http.status_code",
			"grpc_code=rpc.grpc.status_code,error=error.type,error=span.error",
			"model=" + strings.Join(modelKeys, ",model=") + ",model=calls.model",
			"input_tokens=" + strings.Join(inputKeys, ",input_tokens=") + ",input_tokens=calls.input_tokens",
			"output_tokens=" + strings.Join(outputKeys, ",output_tokens=") + ",output_tokens=calls.output_tokens",
			"cached_tokens=gen_ai.usage.cache_read.input_tokens,cached_tokens=llm.token_count.prompt_details.cache_read",
			"streamed=gen_ai.request.stream,ttft_s=inferlat.ttft_seconds,tpot_s=inferlat.tpot_seconds,chunks=inferlat.chunks",
			"class=inferlat.class,cold=inferlat.cold_start",
			"ttft_s=gen_ai.response.time_to_first_chunk,ttft_s=gen_ai.latency.time_to_first_token,ttft_s=gen_ai.server.time_to_first_token",
			"queue_s=gen_ai.latency.time_in_queue,inference_s=gen_ai.latency.time_in_model_inference",
			"prefill_s=gen_ai.latency.time_in_model_prefill,decode_s=gen_ai.latency.time_in_model_decode",
		},
		known:   []string{"gen_ai_latency_e2e", "process", "telemetry"},
		matches: func(r *row) bool { return resourceSpans(r.cells).IsList() },
		split:   traces.add,
		flush:   func(r *reader) { traces.release(r, 0) },
		read: func(r *row, q *Request) {
			r.readFields(q)
			q.refineError(table.Cell{}, r.text(fError))
		},
	}
}

// The attributes of a call of a model: those of the conventions, older ones, and OpenInference's.
var (
	modelKeys  = []string{"gen_ai_response_model", "gen_ai_request_model", "llm_model_name"}
	inputKeys  = []string{"gen_ai_usage_input_tokens", "gen_ai_usage_prompt_tokens", "llm_token_count_prompt"}
	outputKeys = []string{"gen_ai_usage_output_tokens", "gen_ai_usage_completion_tokens", "llm_token_count_completion"}
)

// resourceSpans returns the list at the top of a batch. Grafana Tempo calls it batches.
func resourceSpans(cells []table.Cell) table.Cell {
	return cmp.Or(cellOf(cells, "resource_spans"), cellOf(cells, "batches"))
}
