package load

import (
	"math"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// tally builds a Result from Records. Its times are offsets from the end of the warm-up.
type tally struct {
	start  time.Time
	limit  time.Duration // the longest that the period can be
	steady time.Duration // how long arrivals come at a steady rate; 0 if they do not

	mu            sync.Mutex
	res           Result
	end           time.Duration // of the last request, or of the sending if that is later
	completed     uint64        // ok requests that ended within the period
	busy          float64       // seconds that requests spent in flight within the period
	midway, atEnd int           // requests in flight at steady/2 and at steady
	hangs         hangDetector
}

func newTally(cfg Config, start time.Time) *tally {
	t := &tally{start: start, limit: math.MaxInt64, res: Result{
		Open: cfg.open(), Load: cfg.load(), Warmup: cfg.Warmup, Outcomes: map[span.Outcome]uint64{},
		Total: new(quantile.Sketch), TTFT: new(quantile.Sketch), Lag: new(quantile.Sketch),
	}}
	if cfg.Duration > 0 {
		t.limit = cfg.Duration
	}
	if cfg.open() && !cfg.Schedule.finite && cfg.Burst.Length == 0 {
		t.steady = t.limit
		if cfg.Requests > 0 {
			t.steady = min(t.limit, nanos.FromSeconds(float64(cfg.Requests)/cfg.Schedule.qps), maxTime)
		}
	}
	return t
}

// sending notes whether a request had to wait for room, and how late the generator was after that.
func (t *tally) sending(held bool, lag time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.res.Lag.Add(lag)
	if held {
		t.res.Held++
	}
}

// stoppedAt notes when the first request that is not part of the run would have gone.
func (t *tally) stoppedAt(at time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end = max(t.end, at)
}

// Observe takes a measured request. A call inside one, such as a gate's deferred work, is not load.
func (t *tally) Observe(rec *span.Record) {
	if rec.Nested {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	inPeriod := t.addTraffic(rec)
	if !t.res.Open {
		t.hangs.addMeasured(rec, inPeriod, t.limit)
	}
	t.count(rec)
}

func (t *tally) count(rec *span.Record) {
	t.res.Sent++
	t.res.Outcomes[rec.Outcome]++
	if rec.Outcome == span.OK {
		t.res.Total.Add(rec.Total)
	}
	if ttft, ok := rec.TTFT(); ok {
		t.res.TTFT.Add(ttft)
	}
}

// observeWarmup takes a warm-up request. Those that reach into the period count in its
// throughput, to make up for the measured ones that reach out of it.
func (t *tally) observeWarmup(rec *span.Record) {
	if rec.Nested {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	inPeriod := t.addTraffic(rec)
	t.hangs.addWarmup(rec, inPeriod)
}

// addTraffic counts a request toward the throughput and the requests in flight, and returns how long it
// was in flight within the period.
func (t *tally) addTraffic(rec *span.Record) time.Duration {
	from := rec.Start.Sub(t.start)
	to := from + rec.Total
	if from < 0 && to <= 0 {
		return 0
	}
	inPeriod := min(to, t.limit) - max(from, 0)
	t.end = max(t.end, to)
	t.busy += inPeriod.Seconds()
	if rec.Outcome == span.OK && to <= t.limit {
		t.completed++
	}
	if from < t.steady/2 && t.steady/2 < to {
		t.midway++
	}
	if from < t.steady && t.steady < to {
		t.atEnd++
	}
	return inPeriod
}

func (t *tally) period() time.Duration { return min(t.end, t.limit) }

// findStuck counts the stuck requests, and returns those of the warm-up, which now count as measured.
func (t *tally) findStuck() (warmup []*span.Record) {
	usual, _ := t.res.Total.Quantile(0.9) // 0 if no request succeeded
	t.res.Stuck, warmup = t.hangs.stuck(t.period(), usual, t.busy)
	for _, rec := range warmup {
		t.count(rec)
	}
	return warmup
}

func (t *tally) result(judged slo.Results) *Result {
	res := t.res
	res.Objectives = judged.Objectives
	res.Period = t.period()
	period := res.Period.Seconds()
	if period > 0 {
		res.Offered = float64(res.Sent) / period
		res.QPS = float64(t.completed) / period
		res.Concurrency = t.busy / period
	}
	// The first half is left to the ramp-up. In a steady state the number in flight is about
	// Poisson, so the growth must pass two standard deviations as well as 2% of the arrivals.
	growth := float64(t.atEnd - t.midway)
	res.Overloaded = t.steady > 0 && growth > max(2*math.Sqrt(float64(t.atEnd+t.midway)), 0.02*float64(res.Sent)/2)
	res.TooShort = res.Stuck == 0 && res.tooShort()
	if res.TooShort && res.sustained() && t.steady > 0 && res.Period > 0 {
		// The requests that ended within the period say more about its length than about the server.
		res.QPS = float64(res.Outcomes[span.OK]) / res.Period.Seconds()
	}
	return &res
}
