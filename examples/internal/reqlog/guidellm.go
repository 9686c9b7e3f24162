package reqlog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
)

// guideLLM reads GuideLLM's JSON report, which has a list of benchmarks and in each a list of requests
// for each way to end. Of two columns for a field, the second is that of releases before 0.4.
func guideLLM() *layout {
	var runs int
	return &layout{
		name: "GuideLLM result", outcomes: true, documents: []string{"benchmarks"},
		columns: []string{
			"start=request_start_time,start=start_time,start=info.timings.resolve_start,start=info.timings.dequeued,start=info.timings.queued",
			"end=request_end_time,end=end_time",
			"first_token=info.timings.first_token_iteration,first_token=first_token_time,ttft_ms=time_to_first_token_ms",
			"last_token=info.timings.last_token_iteration,last_token=last_token_time",
			"chunks=info.timings.token_iterations,input_tokens=prompt_tokens,output_tokens=output_tokens",
			"model=benchmark.model,outcome=benchmark.outcome",
		},
		// GuideLLM's time per output token includes the TTFT, and its inter-token latency is our TPOT.
		known:  []string{"info", "error", "request_latency", "time_per_output_token", "inter_token_latency"},
		opaque: []string{"scheduler_info", "request_args", "prompt", "output", "input_metrics", "output_metrics"},
		matches: func(r *row) bool {
			for first := range r.column("benchmarks").Items() {
				return first.Member("requests").IsObject()
			}
			return false
		},
		split: func(r *reader, e entry) {
			benchmarks := slices.Collect(cellOf(e.cells, "benchmarks").Items())
			if len(benchmarks) == 0 {
				r.reject(e, errors.New("the report has no benchmarks"))
			}
			for _, benchmark := range benchmarks {
				runs++
				members := slices.Collect(benchmark.Members())
				if len(benchmarks) > 1 || runs > 1 {
					e.run = guideLLMRunName(runs, members)
				}
				splitGuideLLMRun(r, e, members)
			}
		},
		read: func(r *row, q *Request) {
			r.readFields(q)
			q.refineError(table.Cell{}, cmp.Or(r.column("info_error").Text, r.column("error").Text))
		},
	}
}

func guideLLMRunName(number int, benchmark []table.Cell) string {
	strategy := cellOf(benchmark, "config").Member("strategy")
	if strategy.Missing() {
		strategy = cellOf(benchmark, "args").Member("strategy")
	}
	about := text.Fit(strategy.Member("type").Text, 20)
	if rate, err := strategy.Member("rate").Number(); err == nil {
		about += " " + text.Number(rate) + " QPS"
	} else if streams, err := strategy.Member("streams").Count(); err == nil {
		about += fmt.Sprint(" ", streams)
	}
	if about == "" {
		return fmt.Sprint("run ", number)
	}
	return fmt.Sprintf("run %d (%s)", number, about)
}

// splitGuideLLMRun reads each request that one benchmark lists.
func splitGuideLLMRun(r *reader, run entry, benchmark []table.Cell) {
	model := cmp.Or(cellOf(benchmark, "config").Member("backend", "model").Text, cellOf(benchmark, "worker").Member("backend_model").Text)
	made := cellOf(benchmark, "scheduler_metrics").Member("requests_made")
	if totals := cellOf(benchmark, "request_totals"); !totals.Missing() {
		made = totals
	}
	// A request is incomplete if the run ended before it did.
	outcomes := map[string]string{"successful": "ok", "errored": "error", "incomplete": "canceled"}
	for list := range cellOf(benchmark, "requests").Members() {
		outcome, ok := outcomes[list.Key]
		if !ok {
			continue
		}
		n := 0
		for request := range list.Items() {
			n++
			cells := []table.Cell{table.NewCell("benchmark.model", model), table.NewCell("benchmark.outcome", outcome)}
			place := fmt.Sprintf("%s, %s request %d", cmp.Or(run.run, "run 1"), list.Key, n)
			r.readRequest(entry{line: run.line, place: place, run: run.run, cells: slices.AppendSeq(cells, request.Members())})
		}
		if sent, err := made.Member(list.Key).Count(); err == nil && sent > n {
			r.remarks.add("GuideLLM counted {n} more "+list.Key+" requests than it lists, as it does after a warm-up or when it saves a sample.", sent-n)
		}
	}
}
