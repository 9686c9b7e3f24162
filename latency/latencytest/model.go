package latencytest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/internal/sleep"
	"github.com/inferlat/inferlat/span"
)

// A Script is how a [Model] answers one request. Negative times and counts are taken as zero.
type Script struct {
	InputTokens  int // 0 means one for every four bytes of the prompt
	OutputTokens int // 0 means 16

	Queue   time.Duration // a wait before it asks for a slot
	Prefill time.Duration // per input token; the first output token follows
	Gap     time.Duration // between two output tokens

	Stall      time.Duration // one extra pause,
	StallAfter int           // once this many tokens are out

	Err      error // ends the answer,
	ErrAfter int   // once this many tokens are out, or all of them
}

// A Model stands in for a streaming model. It sleeps where a real one computes, so under
// testing/synctest its times are exact.
//
// Make one with [NewModel]. Any number of goroutines may use it.
type Model struct {
	scripts []Script
	slots   chan struct{} // nil if there is no limit
	calls   atomic.Uint64
}

// NewModel returns a Model that runs so many requests at once, or any number for 0; the rest queue,
// first come first served. Requests take the scripts in turn, starting over after the last.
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

const token = "word "

// Stream yields the tokens of the next answer, each when it is due. If the script fails or ctx ends,
// it yields that error last. It records its stages and token counts on the request in ctx.
//
// Chunks and the outcome are left to the code under test or its middleware, whose job they are in
// production too.
func (m *Model) Stream(ctx context.Context, prompt string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if err := m.next(len(prompt)).run(ctx, func() bool { return yield(token, nil) }); err != nil {
			yield("", err)
		}
	}
}

// An answer is a script being played.
type answer struct {
	Script
	slots              chan struct{}
	sent               int
	start, slot, first time.Time // when it was asked for, got a slot and had its first token
}

func (m *Model) next(promptBytes int) *answer {
	s := m.scripts[(m.calls.Add(1)-1)%uint64(len(m.scripts))]
	s.InputTokens = cmp.Or(max(s.InputTokens, 0), (promptBytes+3)/4)
	s.OutputTokens = cmp.Or(max(s.OutputTokens, 0), 16)
	s.Prefill = max(s.Prefill, 0)
	s.StallAfter, s.ErrAfter = max(s.StallAfter, 0), min(max(s.ErrAfter, 0), s.OutputTokens)
	return &answer{Script: s, slots: m.slots, start: time.Now()}
}

// run calls emit for each token, until that returns false.
func (a *answer) run(ctx context.Context, emit func() bool) error {
	req := span.FromContext(ctx)
	req.Infer(span.Inferred{InputTokens: a.InputTokens})
	defer func() { req.Infer(span.Inferred{OutputTokens: a.sent}) }()
	if err := a.queue(ctx); err != nil {
		return err
	}
	if a.slots != nil {
		defer func() { <-a.slots }()
	}

	prefill := span.Time(ctx, span.Prefill)
	err := a.await(ctx, time.Duration(min(float64(a.Prefill)*float64(a.InputTokens), 1<<62)))
	if prefill.End(); err != nil {
		return err
	}
	if a.first, a.sent = time.Now(), 1; !emit() {
		return nil
	}
	defer span.Time(ctx, span.Decode).End()
	for a.sent < a.OutputTokens {
		if err := a.await(ctx, a.Gap); err != nil {
			return err
		}
		if a.sent++; !emit() {
			return nil
		}
	}
	return a.await(ctx, 0)
}

// queue waits for a slot, and holds it unless it returns an error.
func (a *answer) queue(ctx context.Context) error {
	defer span.Time(ctx, span.Queue).End()
	if err := sleep.For(ctx, a.Queue); err != nil {
		return err
	}
	if a.slots != nil {
		select {
		case a.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	a.slot = time.Now()
	return nil
}

// await waits for the next token, and plays a stall or an error that is due before it.
func (a *answer) await(ctx context.Context, d time.Duration) error {
	err := sleep.For(ctx, d)
	if err == nil && a.sent == a.StallAfter {
		err = sleep.For(ctx, a.Stall)
	}
	if err == nil && a.sent == a.ErrAfter {
		err = a.Err
	}
	return err
}

// ServeHTTP answers any request with an OpenAI chat completion stream, with usage and with timings as
// vLLM reports them. The body is the prompt. A script's error is status 500 before the first token
// and an error event after it, except that io.ErrUnexpectedEOF then cuts the stream short.
func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	size, err := io.Copy(io.Discard, r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	control := http.NewResponseController(w)
	event := func(fields string, args ...any) {
		fmt.Fprintf(w, `data: {"object":"chat.completion.chunk","model":"scripted",`+fields+"}\n\n", args...)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	a := m.next(int(size))
	err = a.run(r.Context(), func() bool {
		event(`"choices":[{"index":0,"delta":{"content":%q},"finish_reason":null}]`, token)
		_ = control.Flush() // a client that has left cancels the context
		return true
	})
	if err != nil {
		a.fail(w, err)
		return
	}
	ms := func(from, to time.Time) float64 { return float64(to.Sub(from)) / float64(time.Millisecond) }
	event(`"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]`)
	event(`"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d},`+
		`"metrics":{"queue_time_ms":%f,"time_to_first_token_ms":%f,"generation_time_ms":%f}`,
		a.InputTokens, a.sent, a.InputTokens+a.sent, ms(a.start, a.slot), ms(a.slot, a.first), ms(a.first, time.Now()))
	fmt.Fprint(w, "data: [DONE]\n\n")
}

func (a *answer) fail(w http.ResponseWriter, err error) {
	message, _ := json.Marshal(err.Error()) // a string always encodes
	body := `{"error":{"message":` + string(message) + "}}"
	if a.sent == 0 {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprint(w, body)
	} else if !errors.Is(err, io.ErrUnexpectedEOF) {
		fmt.Fprint(w, "data: "+body+"\n\n")
	}
}
