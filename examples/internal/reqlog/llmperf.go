package reqlog

import (
	"strings"

	"github.com/inferlat/inferlat/span"
)

// llmperf reads LLMPerf's individual responses. Its inter_token_latency_s includes the TTFT, so it is
// neither ITL nor TPOT.
func llmperf() *layout {
	return &layout{
		name: "LLMPerf responses", outcomes: true, ownNames: true,
		columns: []string{"model=model"},
		known:   []string{"error_code", "error_msg", "inter_token_latency", "request_output_throughput"},
		matches: func(r *row) bool {
			nested := r.column("error").IsObject()
			return r.hasColumns("error_code") && !nested && strings.HasPrefix(r.cell(fTotal).Key, "end_to_end")
		},
		read: readLLMPerf,
	}
}

func readLLMPerf(r *row, q *Request) {
	r.readNames(q)
	r.readCounts(q)
	q.Streamed = true
	if code := r.column("error_code"); !code.Missing() {
		q.Outcome = span.Error
		q.refineError(code, "")
		r.remarks.count("{n} of {all} requests have an error code. LLMPerf's own summary leaves them out; " +
			"here they are failures, and any tokens that they did return count in TTFT and TPOT.")
	} else {
		r.require(fTotal)
		r.require(fTTFT)
	}
	r.readTimes(q)
	q.Timed = q.Total > 0 || q.Outcome == span.OK
	q.Last = q.Total
}
