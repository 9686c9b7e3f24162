package alert

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A Percentile fires when a percentile has been over its limit for some windows in a row, and
// resolves after one in which it is not. Each request is compared with the limit, so nothing is
// estimated. A window with no requests is skipped, but Windows of those in a row resolve the alert.
// A long stream's first chunk counts half a minute after it came, and not again when the stream ends.
type Percentile struct {
	// Objective names the alert, picks the requests and the measure, and gives the limit as its Budget
	// and the percentile as its Target. With a Confidence, the run of windows must also hold too many
	// slow requests to put down to chance. This is about time alone: a request that fails counts only
	// if it was over the limit by then.
	Objective slo.Objective

	Severity Severity
	Window   time.Duration // 0 means a minute
	Windows  int           // 0 means 3
}

// DefaultPercentiles returns these alerts, each for three minutes in a row at 99.9% confidence:
//
//	execution_p99  page    the queue-excluded response time is over 300 ms: the service is slow
//	queue_p99      ticket  the queue stage is over 500 ms: it is short of capacity
//	ttft_p99       ticket  the end-to-end time to first token is over 500 ms
func DefaultPercentiles() []Percentile {
	p99 := func(severity Severity, limit time.Duration, o slo.Objective) Percentile {
		o.Budget.Base, o.Target, o.Confidence = limit, 0.99, 0.999
		return Percentile{Objective: o, Severity: severity, Window: defaultWindow, Windows: defaultWindows}
	}
	return []Percentile{
		p99(Page, 300*time.Millisecond, slo.Objective{Name: "execution_p99", ExcludeQueue: true}),
		p99(Ticket, 500*time.Millisecond, slo.Objective{Name: "queue_p99", Measure: slo.StageTime, Stage: span.Queue}),
		p99(Ticket, 500*time.Millisecond, slo.Objective{Name: "ttft_p99", Measure: slo.TTFT}),
	}
}

const (
	defaultWindow  = time.Minute
	defaultWindows = 3
)

type percentileRule struct {
	Percentile
	within, over atomic.Uint64 // in the window under way
	early        countedEarly

	due          time.Time // when the window under way ends
	run          slo.Tally // the requests of the latest windows in a row that were over the limit
	slow, silent int       // how many windows in a row were over the limit, and how many were empty
	detail       string
}

func newPercentileRule(p Percentile) *percentileRule {
	p.Window, p.Windows = cmp.Or(p.Window, defaultWindow), cmp.Or(p.Windows, defaultWindows)
	return &percentileRule{Percentile: p}
}

func (r *percentileRule) validate() error {
	switch {
	case r.Objective.Measure == slo.Availability:
		return errors.New("availability has no percentile; a Burn watches it")
	case r.Windows < 1:
		return fmt.Errorf("windows in a row is %d, want at least 1", r.Windows)
	}
	return cmp.Or(r.Objective.Validate(), checkWindow(r.Window))
}

func (r *percentileRule) observe(rec *span.Record) {
	if r.Objective.Measure == slo.TTFT && !rec.Streamed {
		return // or an endpoint that never streams would be judged by its failures alone
	}
	if endsAtFirstChunk(&r.Objective) && isLongStream(rec) {
		counted := r.early.take(rec)
		if counted {
			return
		}
	}
	r.count(r.Objective.Judge(rec))
}

// observeInFlight counts a long stream by its first chunk, once that can be judged.
func (r *percentileRule) observeInFlight(rec *span.Record) {
	if !endsAtFirstChunk(&r.Objective) {
		return
	}
	j := judgeEarly(&r.Objective, rec)
	if j.Verdict == slo.NoData {
		return
	}
	isNew := r.early.mark(rec)
	if isNew {
		r.count(j)
	}
}

func (r *percentileRule) count(j slo.Judgment) {
	switch {
	case j.Verdict == slo.Met:
		r.within.Add(1)
	case j.Verdict == slo.Missed && j.Measured > j.Budget:
		r.over.Add(1)
	}
}

func (r *percentileRule) check(now time.Time, wasFiring bool) (firing bool, detail string) {
	if now.Before(r.due) {
		return wasFiring, r.detail
	}
	r.due = r.due.Add(r.Window)
	if !r.due.After(now) {
		r.due = now.Add(r.Window) // the first check, or one after a long pause
	}
	o := &r.Objective
	window := slo.Tally{Good: r.within.Swap(0), Bad: r.over.Swap(0)}
	if window.Total() == 0 {
		r.silent++
		if r.silent < r.Windows {
			return wasFiring, r.detail
		}
		r.run, r.slow = slo.Tally{}, 0
		return false, "no requests for " + shortDuration(time.Duration(r.Windows)*r.Window)
	}
	r.silent = 0
	if window.Bad <= o.Allowed(window.Total()) {
		r.run, r.slow = slo.Tally{}, 0
		return false, r.describe(window, 1)
	}
	r.run = slo.Tally{Good: r.run.Good + window.Good, Bad: r.run.Bad + window.Bad}
	r.slow++
	r.detail = r.describe(r.run, r.slow)
	return wasFiring || r.slow >= r.Windows && o.Verdict(r.run) == slo.Missed, r.detail
}

func (r *percentileRule) describe(t slo.Tally, windows int) string {
	o := r.Objective
	o.Confidence = 0
	return fmt.Sprintf("%d of %s too slow in %s of %s; want %s",
		t.Bad, text.Count(t.Total(), "request"), text.Count(windows, "window"), shortDuration(r.Window), o)
}
