package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/inferlat/inferlat/span"
)

// SinkConfig sets up a [Sink]. Its zero value works.
type SinkConfig struct {
	// Limits are those of the engine, as far as they are known.
	Limits Limits

	// Pick reports whether a finished request went to this engine, or would have if it had not been
	// shed. It is called from many goroutines. Nil picks all but the calls made inside other requests.
	Pick func(*span.Record) bool

	// MaxAge is how long a busy stretch is kept, since engines are upgraded. 0 means 3 days, which
	// lasts over a weekend.
	MaxAge time.Duration
}

// A Sink collects one engine's traffic for [Fit], in about 1 MiB: its latest 4,096 to 8,192 requests,
// and its four busiest stretches of 4,096 before those. It fits only when it is asked to.
//
// It must see all of that engine's traffic, and no other. Make one for each engine with [NewSink],
// and add it to the sinks of a Tracer or a Recorder. Any number of goroutines may use it.
type Sink struct {
	cfg     SinkConfig
	created time.Time

	mu       sync.Mutex
	history  history
	demand   demand
	inFlight int // of all requests, since Pick cannot judge one that has only begun

	// waitingSince is when the engine last answered, or when the Sink was last idle if that is later.
	waitingSince time.Duration
}

var _ span.LiveSink = (*Sink)(nil)

// NewSink returns an empty Sink.
func NewSink(cfg SinkConfig) *Sink {
	if cfg.Pick == nil {
		cfg.Pick = func(rec *span.Record) bool { return !rec.Nested }
	}
	if cfg.MaxAge <= 0 {
		cfg.MaxAge = 72 * time.Hour
	}
	return &Sink{cfg: cfg, created: time.Now(), history: history{maxAge: cfg.MaxAge}}
}

// Started notes that a request has begun. A Tracer calls it.
func (s *Sink) Started(*span.Record) {
	now := time.Since(s.created)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inFlight == 0 {
		s.waitingSince = now
	}
	s.inFlight++
	s.demand.at(now).started++
}

// Ended adds a request whose start was noted. A Tracer calls it.
func (s *Sink) Ended(rec *span.Record) { s.add(rec, true) }

// Observe adds a request that arrives whole, such as one from a log.
func (s *Sink) Observe(rec *span.Record) { s.add(rec, false) }

func (s *Sink) add(rec *span.Record, started bool) {
	if rec == nil {
		return
	}
	var r Request
	var picked bool
	// The request is counted even if Pick panics, or it would stay in flight for ever.
	defer func() {
		now := time.Since(s.created)
		s.mu.Lock()
		defer s.mu.Unlock()
		period := s.demand.at(now)
		period.ended++
		if started {
			s.inFlight--
		} else {
			period.started++
		}
		if picked {
			period.add(&r)
			s.history.add(s.startOf(rec, now), &r)
		}
		if picked && !r.Shed {
			s.waitingSince = now
		}
	}()
	if s.cfg.Pick(rec) {
		r, picked = requestOf(rec)
	}
}

// startOf returns when a request began, as a time since the Sink was made. One with no Start ends now.
func (s *Sink) startOf(rec *span.Record, now time.Duration) time.Duration {
	if rec.Start.IsZero() {
		return now - max(rec.Total, 0)
	}
	return rec.Start.Sub(s.created)
}

// kept returns the traffic that is kept. The entries of a stretch never change once they are there,
// so they are read without the lock.
func (s *Sink) kept() kept {
	s.mu.Lock()
	defer s.mu.Unlock()
	return kept{
		names: s.history.names, stretches: slices.Clone(s.history.stretches),
		inFlight: s.inFlight > 0, now: time.Since(s.created), waitingSince: s.waitingSince,
	}
}

// Fit learns the engine from all the traffic that is kept, as [Fit] does.
func (s *Sink) Fit() (*Model, error) { return Fit(s.kept().all(), s.cfg.Limits) }

// Recent returns today's load: the requests that arrived in the 15 minutes up to the last one, or the
// last 1,000 if those are more.
func (s *Sink) Recent() []Request { return s.kept().recent() }

// Busiest returns the arrivals of the stretch in which the most tokens a second were asked for,
// together with the kept stretches that adjoin it. Up to 24,576 requests, that is all of them.
func (s *Sink) Busiest() []Request { return s.kept().busiest() }

// Headroom fits the engine, and answers q for its recent traffic. It can take a second of CPU time, so
// keep the answer for a while.
//
// The error is [ErrTooLittle] also if requests are in flight and the engine has answered none for far
// longer than its requests take, since its earlier traffic then says nothing about it.
func (s *Sink) Headroom(q Question) (*Headroom, error) {
	kept := s.kept()
	if err := kept.checkAnswering(); err != nil {
		return nil, err
	}
	m, err := Fit(kept.all(), s.cfg.Limits)
	if err != nil {
		return nil, err
	}
	return m.Headroom(kept.recent(), q)
}
