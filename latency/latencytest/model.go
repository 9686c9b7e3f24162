package latencytest

import (
	"cmp"
	"context"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/inferlat/inferlat/span"
)

// A Script says how a [Model] answers one request. Its TTFT is the wait in the queue plus
// InputTokens x Prefill. Negative times and counts are taken as zero.
type Script struct {
	InputTokens  int // 0 means one for every four bytes of the prompt
	OutputTokens int // 0 means 16

	Queue   time.Duration // a wait before it asks for a slot
	Prefill time.Duration // per input token; the first output token follows
	Gap     time.Duration // between two output tokens

	Stall      time.Duration // the length of one extra pause
	StallAfter int           // how many tokens come before that pause

	Err      error // if not nil, the answer fails with it
	ErrAfter int   // how many tokens come before that failure; at most all of them
}

// A Model stands in for a streaming model. It sleeps where a real one computes, so under
// testing/synctest its times are exact.
//
// [NewModel] makes one that plays scripts, whatever it is asked. [Simulate] makes one that answers
// each request at the length that it asks for, and that can batch. Any number of goroutines may use a Model.
type Model struct {
	scripts []Script      // nil if it is simulated
	slots   chan struct{} // nil if there is no limit, or it batches; blocked senders are served in order
	batcher *batcher      // nil unless it batches

	mu         sync.Mutex
	calls      uint64
	simulation Simulation
	rng        *rand.Rand
	loadedAt   time.Time // when the cold start ends; zero before the first request
}

// NewModel returns a Model that runs up to slots requests at once, or any number if slots is 0. The rest
// queue, first come first served. Requests take the scripts in turn, starting over after the last.
// Under testing/synctest, call it inside the bubble.
func NewModel(slots int, scripts ...Script) *Model {
	m := &Model{scripts: slices.Clone(scripts)}
	if len(scripts) == 0 {
		m.scripts = []Script{{}}
	}
	if slots > 0 {
		m.slots = make(chan struct{}, slots)
	}
	return m
}

// Stream yields the tokens of the next answer, each when it is due. If the script fails or ctx ends,
// it yields that error last. It records its stages and token counts on the request in ctx.
// A simulated Model answers with 64 tokens.
//
// Chunks and the outcome are left to the code under test or its middleware, whose job they are in
// production too.
func (m *Model) Stream(ctx context.Context, prompt string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		a := m.answer(Request{InputTokens: tokensIn(len(prompt)), Stream: true})
		a.emit = func() bool { return yield(a.token, nil) }
		if err := a.run(ctx); err != nil {
			yield("", err)
		}
	}
}

// Serve answers req in place of a whole handler. On the request in ctx, if there is one, it records
// the stages, the model's name, the token counts and, if req is streamed, each token as a chunk.
// Failing and ending that request is left to the caller. A script's token counts overrule req's.
func (m *Model) Serve(ctx context.Context, req Request) error {
	a, request := m.answer(req), span.FromContext(ctx)
	request.SetModel(a.name)
	if req.Stream {
		request.MarkStreamed()
		a.markChunksOn(request)
	}
	return a.run(ctx)
}

// answer decides how the next request will be answered.
func (m *Model) answer(req Request) *answer {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.scripts == nil {
		return m.simulatedAnswer(req)
	}
	s := m.scripts[m.calls%uint64(len(m.scripts))]
	m.calls++
	s.InputTokens = cmp.Or(max(s.InputTokens, 0), max(req.InputTokens, 0))
	s.OutputTokens = cmp.Or(max(s.OutputTokens, 0), max(req.OutputTokens, 0), 16)
	s.Prefill, s.Gap, s.Stall = max(s.Prefill, 0), max(s.Gap, 0), max(s.Stall, 0)
	s.StallAfter = max(s.StallAfter, 0)
	s.ErrAfter = min(max(s.ErrAfter, 0), s.OutputTokens)
	return &answer{Script: s, model: m, name: "scripted", token: "word "}
}

// tokensIn counts a token for every four bytes of text.
func tokensIn(bytes int) int { return (bytes + 3) / 4 }
