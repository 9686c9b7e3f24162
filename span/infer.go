package span

import "time"

// Inferred is what middleware has read from a response. A zero field says nothing.
// The fields mean what those of a [Record] do.
//
// It is for adapters; most programs do not need it.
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

// Infer sets those of the given fields that the handler has not set itself, and the handler can still
// overrule them. A later value replaces an earlier one, but the first failure stands, and an estimate
// never replaces a count.
//
// It is for adapters; most programs do not need it.
func (r *Request) Infer(in Inferred) {
	if r == nil {
		return
	}
	r.mu.Lock()
	st := r.state
	if st == nil {
		r.mu.Unlock()
		return
	}
	if in.Op != "" && st.handlerSet&setOp == 0 {
		r.tracer.rename(&st.Op, in.Op)
	}
	if in.Model != "" && st.handlerSet&setModel == 0 {
		r.tracer.rename(&st.Model, in.Model)
	}
	if in.InputTokens|in.CachedTokens|in.OutputTokens|in.HiddenTokens != 0 {
		st.inferTokens(&in)
	}
	infer(&st.Choices, in.Choices, st.handlerSet&setChunks)
	infer(&st.Streamed, in.Streamed, 0)
	infer(&st.Empty, in.Empty, 0)
	infer(&st.Unread, in.Unread, 0)
	infer(&st.Cold, in.Cold, 0)
	infer(&st.Code, in.Code, 0)
	infer(&st.RTT, in.RTT, 0)
	infer(&st.Retransmits, in.Retransmits, 0)
	if in.Outcome != OK && st.Outcome == OK && st.handlerSet&setOutcome == 0 {
		st.Outcome, st.Err = in.Outcome, in.Err
	}
	r.mu.Unlock()
}

// inferTokens takes the token counts of in, which it may change.
func (st *state) inferTokens(in *Inferred) {
	summed := st.handlerSet&fromCalls != 0
	switch {
	case in.InputEstimated:
		if st.InputTokens != 0 && !st.InputEstimated {
			in.InputTokens = 0 // An estimate never replaces a count.
		}
	case in.FromCall && summed:
		add := func(a, b int) int { return int(min(int64(a)+int64(b), maxCount)) }
		if in.InputTokens != 0 && !st.InputEstimated {
			in.InputTokens = add(in.InputTokens, st.InputTokens)
		}
		in.CachedTokens = add(in.CachedTokens, st.CachedTokens)
		in.OutputTokens, in.HiddenTokens = add(in.OutputTokens, st.OutputTokens), add(in.HiddenTokens, st.HiddenTokens)
	case summed:
		return // The sum over the calls stands, whatever the request's own response says.
	case in.FromCall && (in.InputTokens != 0 || in.OutputTokens != 0):
		st.handlerSet |= fromCalls
	}
	if in.InputTokens != 0 && st.handlerSet&setInput == 0 {
		st.InputTokens, st.InputEstimated = in.InputTokens, in.InputEstimated
	}
	infer(&st.CachedTokens, in.CachedTokens, st.handlerSet&setCached)
	infer(&st.OutputTokens, in.OutputTokens, st.handlerSet&setOutput)
	if st.handlerSet&setOutput == 0 || st.OutputTokens == in.OutputTokens {
		infer(&st.HiddenTokens, in.HiddenTokens, st.handlerSet&setHidden)
	}
}

// infer stores v, unless it is zero or handlerSet has a bit set.
func infer[T comparable](into *T, v T, handlerSet fieldSet) {
	var zero T
	if handlerSet == 0 && v != zero {
		*into = v
	}
}

// InferChunk records a chunk that middleware saw pass at t; answer is false for reasoning. If the
// handler reports any chunk itself, only its chunks count, so that none is counted twice.
//
// It is for adapters; most programs do not need it.
func (r *Request) InferChunk(t time.Time, answer bool) {
	if st := r.lock(); st != nil {
		if st.handlerSet&setChunks == 0 {
			r.addChunkAt(st, &t, answer)
		}
		r.mu.Unlock()
	}
}

// InferChunkAfter is [Request.InferChunk] for a time that counts from [Request.Started], which spares
// middleware the arithmetic on a time.Time for every token.
//
// It is for adapters; most programs do not need it.
func (r *Request) InferChunkAfter(elapsed time.Duration, answer bool) {
	if st := r.lock(); st != nil {
		if st.handlerSet&setChunks == 0 {
			r.addChunk(st, elapsed, answer)
		}
		r.mu.Unlock()
	}
}

// Started returns the time from which the request's times count, or the zero Time for a nil Request.
//
// It is for adapters; most programs do not need it.
func (r *Request) Started() time.Time {
	if r == nil {
		return time.Time{}
	}
	return r.start
}
