package latencyui

import (
	"sync"
	"time"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
)

// WithEngine lets the page predict latency against load, and the highest rate that meets the
// objectives, from the traffic in sink. That can take about a second of CPU time, so the live page
// does it only when a reader asks, and then at most once a minute. [Write] always does. sink may be nil.
func WithEngine(sink *engine.Sink) Option {
	return func(c *config) {
		c.predictor = nil
		if sink != nil {
			c.predictor = &predictor{sink: sink}
		}
	}
}

// A prediction is an engine's headroom with its curve, or the reason why there is none.
type prediction struct {
	headroom *engine.Headroom
	curve    []*engine.Forecast
	err      error
	at       time.Time // when it was made; zero for one that came with a Report
}

// A predictor keeps the last prediction, so that readers share it.
type predictor struct {
	sink *engine.Sink

	fitting sync.Mutex // held during a fit, so that readers who ask at once cause only one

	mu   sync.Mutex // never held for long, so that a reader who has not asked does not wait
	last *prediction
}

const (
	refitAfter = time.Minute
	retryAfter = 10 * time.Second // if there was too little traffic, which is quick to find out
	shownFor   = 15 * time.Minute // to readers who have not asked
)

// lastWithin returns the last prediction, or nil if it is older than age.
func (p *predictor) lastWithin(age time.Duration) *prediction {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last == nil || time.Since(p.last.at) >= age {
		return nil
	}
	return p.last
}

// predict returns a fresh prediction for the objectives of snap.
func (p *predictor) predict(snap *latency.Snapshot) *prediction {
	p.fitting.Lock()
	defer p.fitting.Unlock()
	last := p.lastWithin(refitAfter)
	if last != nil && (last.err == nil || time.Since(last.at) < retryAfter) {
		return last
	}

	objectives := []slo.Objective{} // nil would mean the defaults
	for _, status := range snap.Objectives {
		objectives = append(objectives, status.Objective)
	}
	fresh := &prediction{at: time.Now()}
	fresh.headroom, fresh.err = p.sink.Headroom(engine.Question{Objectives: objectives})
	if fresh.err == nil {
		fresh.curve = fresh.headroom.Curve()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = fresh
	return fresh
}
