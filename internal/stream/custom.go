package stream

import "github.com/inferlat/inferlat/span"

// Custom is what the user's own format says of an event. It has the fields of latencystream.Event,
// which documents them.
type Custom struct {
	Chunk, Reasoning                        bool
	Done, MayEnd                            bool
	Model                                   string
	InputTokens, CachedTokens, OutputTokens int
	Outcome                                 span.Outcome
}

// readCustom asks the user's format, and reports whether the event was in it.
// protocolEnds says that the protocol marks the stream's end itself, so that Done and MayEnd are ignored.
func (r *Reader) readCustom(data []byte, protocolEnds bool) bool {
	said := r.askCustom(data)
	if said == (Custom{}) {
		return false
	}
	count := func(n int) int { return min(max(n, 0), maxCount) }
	e := event{
		finished: said.Done && !protocolEnds,
		mayEnd:   said.MayEnd && !protocolEnds,
		partial:  said.Chunk && !said.Done,
		usage:    usage{input: count(said.InputTokens), cached: count(said.CachedTokens), output: count(said.OutputTokens)},
	}
	e.add(answer, said.Chunk && !said.Reasoning)
	e.add(reasoning, said.Chunk && said.Reasoning)
	if r.summary.Model == "" {
		r.summary.Model = said.Model
	}
	if said.Outcome != span.OK {
		r.fail(said.Outcome, "")
	}
	r.customKnown = true
	r.apply(&e)
	return true
}

// askCustom keeps a panic in the user's format from reaching the request.
func (r *Reader) askCustom(data []byte) (said Custom) {
	defer func() {
		if recover() != nil {
			r.summary.Unread, r.unreadTail = true, true
		}
	}()
	return r.custom(data)
}
