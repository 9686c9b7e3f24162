package latencytest

import (
	"math"
	"math/rand/v2"
	"sync"
)

// A Request gives the token counts of one call to a [Model], for [Model.Serve] or [Request.Body].
type Request struct {
	InputTokens, OutputTokens int
	CachedTokens              int  // the part of the input that a batching Model need not prefill; Body leaves it out
	Stream                    bool // whether the answer comes token by token
}

// knot is a point of a distribution: a share of requests has at most this many tokens.
type knot struct{ share, tokens float64 }

// The p10, p50, p90 and p99 are those of the conversation trace in the Azure LLM inference
// data set (Patel et al., "Splitwise", ISCA 2024; CC BY 4.0). The two ends are ours.
var (
	conversationInput  = []knot{{0, 32}, {0.1, 207}, {0.5, 1020}, {0.9, 2735}, {0.99, 4142}, {1, 8192}}
	conversationOutput = []knot{{0, 8}, {0.1, 54}, {0.5, 129}, {0.9, 424}, {0.99, 601}, {1, 1000}}
)

// A Workload is a seeded source of requests. Make one with [Conversation]. Any number of goroutines may use it.
type Workload struct {
	mu  sync.Mutex
	rng *rand.Rand
}

// Conversation returns a Workload of streamed requests with the token counts of production chat traffic:
// a median of 1,020 in and 129 out.
func Conversation(seed uint64) *Workload { return &Workload{rng: rand.New(rand.NewPCG(seed, 2))} }

// Next returns the next request.
func (w *Workload) Next() Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Request{
		InputTokens:  tokensAt(conversationInput, w.rng.Float64()),
		OutputTokens: tokensAt(conversationOutput, w.rng.Float64()),
		Stream:       true,
	}
}

// tokensAt interpolates between knots on a log scale.
func tokensAt(knots []knot, share float64) int {
	for share > knots[1].share {
		knots = knots[1:]
	}
	lo, hi := knots[0], knots[1]
	return int(math.Round(lo.tokens * math.Pow(hi.tokens/lo.tokens, (share-lo.share)/(hi.share-lo.share))))
}
