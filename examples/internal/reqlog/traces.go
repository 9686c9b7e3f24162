package reqlog

import (
	"fmt"

	"github.com/inferlat/inferlat/span"
)

// arrivalTrace says when requests came and how large they were, as the Azure LLM inference traces do.
func arrivalTrace() *layout {
	return &layout{
		name: "arrival trace", trace: true, ownNames: true, read: readArrival,
		matches: func(r *row) bool {
			return r.has(fStart) && r.has(fInput) && r.has(fOutput) && !r.has(fTTFT) && !r.has(fStage)
		},
		// A trace is planned with assumed durations, which would be wrong for a file that has real ones.
		checkAmbiguity: func(r *row) error {
			found := r.guessRow().of(fTotal, fEnd)
			if len(found) == 0 || !r.cfg.Ask {
				return nil
			}
			column := found.likeliest().column
			return fmt.Errorf("does the column %q tell how long each request took? If so, give %s. "+
				"If the file is an arrival trace, with no measured times, give %s", column, r.suggestMapping(), mapFlag(ignore+"="+column))
		},
	}
}

func readArrival(r *row, q *Request) {
	if r.has(fTotal) { // the user has mapped one, so the requests are measured after all
		r.readFields(q)
		return
	}
	r.require(fStart)
	r.require(fInput)
	r.require(fOutput)
	q.Start, q.InputTokens, q.OutputTokens = r.time(fStart), r.count(fInput), r.count(fOutput)
	q.CachedTokens = r.count(fCached)
	for _, f := range statusFields {
		if r.has(f) {
			r.remarks.count(fmt.Sprintf("The column %q is not used: every arrival of a trace is planned for, however it ended.", r.cell(f).Name))
		}
	}
}

// mooncake is the trace of Qin et al., FAST 2025. Its hash_ids name the blocks of each prompt.
func mooncake() *layout {
	return &layout{
		name: "Mooncake trace", trace: true, read: readArrival,
		columns: []string{"start_ms=timestamp,input_tokens=input_length,output_tokens=output_length"},
		matches: func(r *row) bool {
			return r.hasColumns("timestamp", "input_length", "output_length", "hash_ids") && !r.has(fTotal)
		},
	}
}

// burstGPT is the trace of Wang et al., KDD 2025. Its times are seconds from its first day's midnight.
func burstGPT() *layout {
	return &layout{
		name: "BurstGPT trace", trace: true, outcomes: true,
		columns: []string{"start_s=timestamp,model=model,op=log_type,input_tokens=request_tokens,output_tokens=response_tokens"},
		matches: func(r *row) bool { return r.hasColumns("timestamp", "request_tokens", "response_tokens", "log_type") },
		read: func(r *row, q *Request) {
			readArrival(r, q)
			switch {
			case q.OutputTokens > 0:
			case q.Timed:
				q.Outcome = span.Error
				r.remarks.count("{n} of {all} requests have no response tokens, which marks a failure.")
			default:
				r.remarks.count("{n} of {all} requests have no response tokens, which marks a failure. They are planned for by their input alone.")
			}
		},
	}
}
