package engine

import (
	"fmt"
	"time"
)

// A Request is what one request did in an engine. A [Sink] collects them, or you can make them from a
// log. For a streamed answer, only the three times and the token counts are needed.
type Request struct {
	// Start is when the request arrived, and FirstToken and LastToken are when its answer began and
	// ended. All three count from one origin, which is the same for all requests and may be any moment.
	Start, FirstToken, LastToken time.Duration

	// The cached tokens are part of the input. An InputTokens of 0 is unknown, and the size of
	// another request stands in for it.
	InputTokens, CachedTokens, OutputTokens int

	// Held is how long a gate in front of the engine kept it waiting after Start. The engine is
	// fitted without that time, and answers are for an engine with no gate; see [Limits].
	Held time.Duration

	// Shed marks an arrival that the engine did no known work for: it was rejected, or it failed or
	// was canceled before its first token. [Fit] leaves it out, and forecasts count it as demand.
	// It needs only a Start.
	Shed bool

	// Unstreamed marks an answer that came whole, at LastToken. Its FirstToken is ignored, its
	// response time is its total, and its OutputTokens may be 0 for unknown.
	Unstreamed bool

	// names tell which objectives pick the request. A Sink sets them, and an empty one matches any objective.
	names requestNames

	// firstTokenUnknown marks a stream whose first chunk was not its first token, such as one that began
	// with hidden reasoning.
	firstTokenUnknown bool

	// neighborsUnknown marks a request at the edge of a recording, so some that ran beside it are missing.
	neighborsUnknown bool
}

// requestNames are what objectives pick a request by.
type requestNames struct{ op, model, class string }

// These bounds keep sums of times and tokens from overflowing.
const (
	maxTokens = 1 << 24
	maxSpan   = 100 * 365 * 24 * time.Hour
)

// timed reports whether FirstToken is the time of the request's first token.
func (r *Request) timed() bool { return !r.Shed && !r.Unstreamed && !r.firstTokenUnknown }

// checkSizes returns an error if a token count is impossible.
func (r *Request) checkSizes() error {
	leastOutput := 1
	if r.Shed || r.Unstreamed {
		leastOutput = 0
	}
	switch {
	case r.InputTokens < 0 || r.InputTokens > maxTokens:
		return fmt.Errorf("its InputTokens is %d, want 0 to %d", r.InputTokens, maxTokens)
	case r.CachedTokens < 0 || r.CachedTokens > r.InputTokens:
		return fmt.Errorf("its CachedTokens is %d, want 0 to its %d InputTokens, which include them", r.CachedTokens, r.InputTokens)
	case r.OutputTokens < leastOutput || r.OutputTokens > maxTokens:
		return fmt.Errorf("its OutputTokens is %d, want %d to %d", r.OutputTokens, leastOutput, maxTokens)
	case r.Held < 0 || r.Held > maxSpan:
		return fmt.Errorf("its Held is %v, want 0 to 100 years", r.Held)
	}
	return nil
}

// checkTimes returns an error if the token times are impossible.
func (r *Request) checkTimes() error {
	switch {
	case r.Shed:
		return nil
	case r.timed() && r.FirstToken < r.Start:
		return fmt.Errorf("its FirstToken is %v, before its Start of %v; both count from the same origin", r.FirstToken, r.Start)
	case r.timed() && r.LastToken < r.FirstToken:
		return fmt.Errorf("its LastToken is %v, before its FirstToken of %v", r.LastToken, r.FirstToken)
	case r.LastToken < r.Start || tooFarApart(r.Start, r.LastToken):
		return fmt.Errorf("its LastToken is %v, want it within 100 years after its Start of %v", r.LastToken, r.Start)
	case r.Held > r.LastToken-r.Start || r.timed() && r.Held > r.FirstToken-r.Start:
		return fmt.Errorf("its Held is %v, longer than it took to answer", r.Held)
	}
	return nil
}

func tooFarApart(earlier, later time.Duration) bool {
	return float64(later)-float64(earlier) > float64(maxSpan)
}

// checkRequests returns the earliest Start, or an error that names the first impossible request. It
// checks the token times only if withTimes is set.
func checkRequests(requests []Request, withTimes bool) (origin time.Duration, err error) {
	for i := range requests {
		if i == 0 || requests[i].Start < origin {
			origin = requests[i].Start
		}
	}
	for i := range requests {
		r := &requests[i]
		err := r.checkSizes()
		if err == nil && withTimes {
			err = r.checkTimes()
		}
		if err == nil && tooFarApart(origin, r.Start) {
			err = fmt.Errorf("its Start is %v, over 100 years after the earliest", r.Start)
		}
		if err != nil {
			return 0, fmt.Errorf("engine: request %d: %w", i, err)
		}
	}
	return origin, nil
}
