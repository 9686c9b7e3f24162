package span

import "time"

// Inferred is what middleware has read from a response. A zero field says nothing.
// The fields mean what those of a [Record] do.
type Inferred struct {
	Op, Model                               string
	InputTokens, OutputTokens, HiddenTokens int
	CachedTokens, Choices                   int
	InputEstimated                          bool
	Streamed, Empty, Unread, Cold           bool
	Outcome                                 Outcome
	Err                                     error
	Code                                    int
	RTT                                     time.Duration
	Retransmits                             int

	// FromCall says that the token counts are those of a call that was made for this request. Such
	// counts add up, and those that are read from the request's own response then do not replace them.
	FromCall bool
}

// Infer is for middleware. It sets what the handler has not, and the handler can still overrule
// it. A later value replaces an earlier one, but the first failure stands, and an estimate never
// replaces a count.
func (r *Request) Infer(in Inferred) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	st := r.state
	if st == nil {
		return
	}
	if in.Op != "" && st.own&ownOp == 0 {
		r.tracer.rename(&st.Op, in.Op)
	}
	if in.Model != "" && st.own&ownModel == 0 {
		r.tracer.rename(&st.Model, in.Model)
	}
	if in.InputTokens|in.CachedTokens|in.OutputTokens|in.HiddenTokens != 0 {
		st.inferTokens(&in)
	}
	infer(&st.Choices, in.Choices, st.own&ownChunks)
	infer(&st.Streamed, in.Streamed, 0)
	infer(&st.Empty, in.Empty, 0)
	infer(&st.Unread, in.Unread, 0)
	infer(&st.Cold, in.Cold, 0)
	infer(&st.Code, in.Code, 0)
	infer(&st.RTT, in.RTT, 0)
	infer(&st.Retransmits, in.Retransmits, 0)
	if in.Outcome != OK && st.Outcome == OK && st.own&ownOutcome == 0 {
		st.Outcome, st.Err = in.Outcome, in.Err
	}
}

func (st *state) inferTokens(in *Inferred) {
	summed := st.own&fromCalls != 0
	switch {
	case in.InputEstimated && st.InputTokens != 0 && !st.InputEstimated:
		in.InputTokens = 0
	case in.InputEstimated:
	case in.FromCall && summed:
		add := func(a, b int) int { return int(min(int64(a)+int64(b), maxCount)) }
		if in.InputTokens != 0 && !st.InputEstimated {
			in.InputTokens = add(in.InputTokens, st.InputTokens)
		}
		in.CachedTokens = add(in.CachedTokens, st.CachedTokens)
		in.OutputTokens, in.HiddenTokens = add(in.OutputTokens, st.OutputTokens), add(in.HiddenTokens, st.HiddenTokens)
	case summed:
		return
	case in.FromCall && (in.InputTokens != 0 || in.OutputTokens != 0):
		st.own |= fromCalls
	}
	if in.InputTokens != 0 && st.own&ownInput == 0 {
		st.InputTokens, st.InputEstimated = in.InputTokens, in.InputEstimated
	}
	infer(&st.CachedTokens, in.CachedTokens, st.own&ownCached)
	infer(&st.OutputTokens, in.OutputTokens, st.own&ownOutput)
	if st.own&ownOutput == 0 || st.OutputTokens == in.OutputTokens {
		infer(&st.HiddenTokens, in.HiddenTokens, st.own&ownHidden)
	}
}

func infer[T comparable](into *T, v T, own field) {
	var zero T
	if own == 0 && v != zero {
		*into = v
	}
}

// InferChunk is for middleware that saw a chunk pass at t; answer is false for reasoning. If the
// handler reports any chunk itself, only its chunks count, so that none is counted twice.
func (r *Request) InferChunk(t time.Time, answer bool) {
	if st := r.lock(); st != nil {
		if st.own&ownChunks == 0 {
			r.addChunkAt(st, &t, answer)
		}
		r.mu.Unlock()
	}
}

// InferChunkAfter is [Request.InferChunk] for a time that counts from [Request.Started], which spares
// middleware the arithmetic on a time.Time for every token.
func (r *Request) InferChunkAfter(elapsed time.Duration, answer bool) {
	if st := r.lock(); st != nil {
		if st.own&ownChunks == 0 {
			r.addChunk(st, elapsed, answer)
		}
		r.mu.Unlock()
	}
}

// Started is for middleware. It returns the time from which the request's times count, or the zero
// Time for a nil Request.
func (r *Request) Started() time.Time {
	if r == nil {
		return time.Time{}
	}
	return r.start
}
