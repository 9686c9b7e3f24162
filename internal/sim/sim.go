// Package sim is a simulated model server and traffic for it. It sleeps where a real one
// computes, so it runs anywhere, and under testing/synctest its times are exact.
package sim

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/sleep"
	"github.com/inferlat/inferlat/span"
)

// ErrInjected is the failure of a request picked by Config.ErrorRate.
var ErrInjected = errors.New("sim: injected failure")

// Config describes a server. The zero value is a fast one: a median [Conversation] request
// takes 85 ms, and it holds about 125 of them a second.
type Config struct {
	Model string // default "sim"
	Slots int    // requests that run at once, default 16; the rest wait first come, first served

	Prefill time.Duration // per input token, default 20µs; ends with the first output token
	Decode  time.Duration // per output token after the first, default 500µs

	Preprocess  time.Duration // before the queue
	Postprocess time.Duration // after the slot is free again
	ColdStart   time.Duration // a "load" stage that holds every slot this long from the first request
	Stall       time.Duration // a pause halfway through each answer

	Batching  float64 // how much each other running request slows a token: 0.02 is 2%
	Jitter    float64 // each request's times are scaled by a factor within 1 ± Jitter
	ErrorRate float64 // share of requests that fail after prefill, before any output
	Seed      uint64
}

// Server is a simulated model server. Any number of goroutines may use it.
type Server struct {
	slots chan struct{} // blocked senders are served in order, which makes the queue

	mu     sync.Mutex
	cfg    Config
	rng    *rand.Rand
	warmAt time.Time
}

// New returns a server. It starts no goroutine.
func New(cfg Config) *Server {
	cfg.Model = cmp.Or(cfg.Model, "sim")
	cfg.Slots = cmp.Or(cfg.Slots, 16)
	cfg.Prefill = cmp.Or(cfg.Prefill, 20*time.Microsecond)
	cfg.Decode = cmp.Or(cfg.Decode, 500*time.Microsecond)
	return &Server{slots: make(chan struct{}, cfg.Slots), cfg: cfg, rng: rand.New(rand.NewPCG(cfg.Seed, 1))}
}

// Change edits the settings for later requests, to inject a fault. Slots and Seed stay.
func (s *Server) Change(edit func(*Config)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.cfg)
}

// Running returns the number of slots in use.
func (s *Server) Running() int { return len(s.slots) }

// Serve runs req as part of the request in ctx, if there is one: it records the stages, the
// model, the token counts and, if req is streamed, each token as a chunk. Failing and ending
// that request is left to the caller.
func (s *Server) Serve(ctx context.Context, req Request) error {
	j := s.newJob(req)
	r := span.FromContext(ctx)
	r.SetModel(j.Model)
	r.SetInputTokens(req.InputTokens)
	if req.Stream {
		r.MarkStreamed()
	}
	err := j.run(ctx, r.Chunk)
	if err == nil || req.Stream {
		r.SetOutputTokens(j.produced)
	}
	return err
}

// job is one request's way through the server.
type job struct {
	Config
	server *Server
	req    Request
	speed  float64
	fails  bool
	warmAt time.Time

	produced                 int
	queued, prefill, decoded time.Duration
}

func (s *Server) newJob(req Request) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.warmAt.IsZero() {
		s.warmAt = time.Now().Add(s.cfg.ColdStart)
	}
	return &job{
		Config: s.cfg, server: s, req: req, warmAt: s.warmAt,
		speed: 1 + s.cfg.Jitter*(2*s.rng.Float64()-1),
		fails: s.rng.Float64() < s.cfg.ErrorRate,
	}
}

// run calls emit as each token of a stream is produced.
func (j *job) run(ctx context.Context, emit func()) error {
	if err := pause(ctx, span.Preprocess, j.scaled(j.Preprocess)); err != nil {
		return err
	}
	if err := j.generate(ctx, emit); err != nil {
		return err
	}
	return pause(ctx, span.Postprocess, j.scaled(j.Postprocess))
}

func (j *job) generate(ctx context.Context, emit func()) error {
	if err := j.takeSlot(ctx); err != nil {
		return err
	}
	defer func() { <-j.server.slots }()

	start := time.Now()
	if loading := j.warmAt.Sub(start); loading > 0 {
		span.FromContext(ctx).MarkColdStart()
		if err := pause(ctx, "load", loading); err != nil {
			return err
		}
	}
	if err := pause(ctx, span.Prefill, j.scaled(j.Prefill*time.Duration(j.req.InputTokens))); err != nil {
		return err
	}
	if j.fails {
		return ErrInjected
	}
	j.prefill = time.Since(start)
	return j.decode(ctx, emit)
}

func (j *job) takeSlot(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer span.Time(ctx, span.Queue).End()
	start := time.Now()
	select {
	case j.server.slots <- struct{}{}:
		j.queued = time.Since(start)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// decode keeps to a schedule, so that late timers do not add up over hundreds of tokens.
func (j *job) decode(ctx context.Context, emit func()) error {
	defer span.Time(ctx, span.Decode).End()
	start := time.Now()
	for due := start; j.produced < j.req.OutputTokens; j.produced++ {
		// Nobody sees the tokens of an unstreamed answer, so one sleep does for all of them.
		if j.req.Stream || j.Batching != 0 || j.produced == j.req.OutputTokens-1 {
			if err := sleep.For(ctx, time.Until(due)); err != nil {
				return err
			}
		}
		if j.req.Stream {
			emit()
		}
		slowdown := 1 + j.Batching*float64(j.server.Running()-1)
		due = due.Add(time.Duration(float64(j.scaled(j.Decode)) * slowdown))
		if j.produced+1 == j.req.OutputTokens/2 {
			due = due.Add(j.Stall)
		}
	}
	j.decoded = time.Since(start)
	return nil
}

func (j *job) scaled(d time.Duration) time.Duration { return time.Duration(float64(d) * j.speed) }

// pause spends d in a stage. A stage of no length is left out.
func pause(ctx context.Context, stage string, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	defer span.Time(ctx, stage).End()
	return sleep.For(ctx, d)
}
