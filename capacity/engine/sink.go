package engine

import (
	"errors"
	"fmt"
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

	// MaxAge is how long a busy stretch of traffic is kept, so that an engine from before an upgrade is
	// forgotten. 0 means 3 days, which lasts over a weekend.
	MaxAge time.Duration
}

// A Sink collects one engine's traffic, and [Sink.Headroom] says how much more that engine can take.
// It holds about 1 MiB: the latest 4,096 to 8,192 requests, and the four busiest stretches of 4,096
// requests before those. It fits a [Model] only when it is asked to, and starts no goroutine.
//
// A Sink must see all of its engine's traffic, and no other. Make one for each engine with [NewSink],
// and add it to the Sinks of a latency.Recorder or a [span.Tracer]. Any number of goroutines may use it.
type Sink struct {
	cfg     SinkConfig
	created time.Time

	mu       sync.Mutex
	history  history
	demand   demand
	inFlight int // counts every request, since Pick cannot judge one that has only begun

	// These count the finished requests that are not in the history, by the reason.
	unpicked, invalid, withoutOutput int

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

// Started notes that a request has begun. It is for a Tracer to call, as part of [span.LiveSink]; most
// programs do not need it.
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

// Ended adds a request that [Sink.Started] was told of. It is for a Tracer to call; most programs do
// not need it.
func (s *Sink) Ended(rec *span.Record) { s.add(rec, true) }

// Observe adds a finished request whose start the Sink was not told of, such as one from a log.
func (s *Sink) Observe(rec *span.Record) { s.add(rec, false) }

func (s *Sink) add(rec *span.Record, started bool) {
	if rec == nil {
		return
	}
	var r Request
	var picked, kept bool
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
		switch {
		case kept:
			period.add(&r)
			s.history.add(s.startOf(rec, now), &r)
		case !picked:
			s.unpicked++
		case rec.Outcome == span.Invalid:
			s.invalid++
		default:
			s.withoutOutput++
		}
		if kept && !r.Shed {
			s.waitingSince = now
		}
	}()
	picked = s.cfg.Pick(rec)
	if picked {
		r, kept = requestOf(rec)
	}
}

// startOf returns when a request began, as a time since the Sink was made. One with no Start ends now.
func (s *Sink) startOf(rec *span.Record, now time.Duration) time.Duration {
	if rec.Start.IsZero() {
		return now - max(rec.Total, 0)
	}
	return rec.Start.Sub(s.created)
}

// copyHistory returns the traffic that is kept. The entries of a stretch never change once they are there,
// so they are read without the lock.
func (s *Sink) copyHistory() historyCopy {
	s.mu.Lock()
	defer s.mu.Unlock()
	return historyCopy{
		names: s.history.names, stretches: slices.Clone(s.history.stretches),
		inFlight: s.inFlight > 0, now: time.Since(s.created), waitingSince: s.waitingSince,
	}
}

// Fit learns the engine from all the traffic that is kept, as [Fit] does.
func (s *Sink) Fit() (*Model, error) { return s.fit(s.copyHistory()) }

// fit fits a Model to the traffic. If too few requests could be fitted, the error or the doubt that says
// so also tells of the requests that the Sink did not keep.
func (s *Sink) fit(traffic historyCopy) (*Model, error) {
	s.mu.Lock()
	unpicked, invalid, withoutOutput := s.unpicked, s.invalid, s.withoutOutput
	s.mu.Unlock()
	notKept := unusable(withoutOutput, "had no chunks and no token counts: "+chunkHint) +
		unusable(invalid, "ended as invalid") +
		unusable(unpicked, "did not pass SinkConfig.Pick, which by default leaves out calls made inside other requests")

	m, err := Fit(traffic.all(), s.cfg.Limits)
	if errors.Is(err, ErrTooLittle) {
		return nil, fmt.Errorf("%w%s", err, notKept)
	}
	if err != nil {
		return nil, err
	}
	for i := range m.Doubts {
		if m.Doubts[i].Kind == kindFewRequests {
			m.Doubts[i].Text += notKept
		}
	}
	return m, nil
}

// Recent returns today's load, as traffic for [Model.Headroom] or [Model.Forecast]: the requests that
// arrived in the 15 minutes up to the last one, or the last 1,000 if those are more.
func (s *Sink) Recent() []Request { return s.copyHistory().recent() }

// Busiest returns the peak load, as traffic for [Model.Headroom] or [Model.Forecast]: the stretch of
// 4,096 requests that asked for the most tokens a second, together with the kept stretches that adjoin
// it. Until the Sink has seen over 24,576 requests, that is all of them, quiet times included.
func (s *Sink) Busiest() []Request { return s.copyHistory().busiest() }

// Headroom fits a Model to the traffic that is kept, and returns its [Model.Headroom] for [Sink.Recent].
// It can take a second of CPU time, so keep the answer for a while.
//
// If no figure can be given, the error is [ErrTooLittle], and says what traffic is needed. That includes
// an engine that seems frozen: requests are in flight, and it has answered none for a minute and for
// five times as long as its slow requests take.
func (s *Sink) Headroom(q Question) (*Headroom, error) {
	traffic := s.copyHistory()
	if err := traffic.checkAnswering(); err != nil {
		return nil, err
	}
	m, err := s.fit(traffic)
	if err != nil {
		return nil, err
	}
	return m.Headroom(traffic.recent(), q)
}
