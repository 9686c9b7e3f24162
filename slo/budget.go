package slo

import (
	"math"
	"math/bits"
	"time"
)

// A Budget is the time that a request may take, given its size. A request that takes exactly
// its budget is within it.
type Budget struct {
	Base           time.Duration
	Per1kInput     time.Duration // for each 1,000 input tokens, pro rata
	PerOutputToken time.Duration // applies to totals only, never to a time to first token
}

// DefaultBudget returns 200 ms + 15 ms per 1,000 input tokens.
func DefaultBudget() Budget {
	return Budget{Base: 200 * time.Millisecond, Per1kInput: 15 * time.Millisecond}
}

// For returns the budget of one request. Unknown counts are 0 and add nothing, nor does anything
// negative. A result that is too long for a Duration is the longest Duration.
func (b Budget) For(inputTokens, outputTokens int) time.Duration {
	const longest = math.MaxInt64
	sum := min(uint64(max(b.Base, 0))+scale(b.Per1kInput, inputTokens, 1000), longest)
	return time.Duration(min(sum+scale(b.PerOutputToken, outputTokens, 1), longest))
}

// scale returns d x n / per, up to the longest Duration.
func scale(d time.Duration, n int, per uint64) uint64 {
	if d <= 0 || n <= 0 {
		return 0
	}
	hi, lo := bits.Mul64(uint64(d), uint64(n))
	if hi >= per {
		return math.MaxInt64
	}
	quotient, _ := bits.Div64(hi, lo, per)
	return min(quotient, math.MaxInt64)
}

// String returns a text such as "200ms + 15ms per 1k input tokens".
func (b Budget) String() string {
	s := b.Base.String()
	if b.Per1kInput != 0 {
		s += " + " + b.Per1kInput.String() + " per 1k input tokens"
	}
	if b.PerOutputToken != 0 {
		s += " + " + b.PerOutputToken.String() + " per output token"
	}
	return s
}
