package alert

import (
	"cmp"
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// A Stuck fires while requests in flight are overdue, as slo.Evaluator.Overdue defines it. It needs no
// request to end, so it sees a hang that leaves nothing for a [Burn] to count. Calls made inside
// another request are left out.
type Stuck struct {
	Name     string
	Severity Severity

	// MinRequests and Share keep a few lost requests from waking anyone. At least MinRequests must be
	// overdue, and at least Share of the last minute's arrivals. Zeros mean 3 and 0.01.
	MinRequests uint64
	Share       float64

	// For is how long so many must be overdue before the alert fires. It resolves once under half as many
	// have been overdue for twice as long. 0 means 30 seconds.
	For time.Duration
}

// DefaultStuck returns "stuck_requests", which pages when 3 requests, and 1% of a minute's arrivals,
// have been overdue for 30 seconds.
func DefaultStuck() []Stuck {
	return []Stuck{Stuck{Name: "stuck_requests", Severity: Page}.withDefaults()}
}

func (s Stuck) withDefaults() Stuck {
	s.MinRequests = cmp.Or(s.MinRequests, 3)
	s.Share = cmp.Or(s.Share, 0.01)
	s.For = cmp.Or(s.For, 30*time.Second)
	return s
}

// Normalized returns s with the defaults in place of its zeros, or an error that names what is wrong with it.
//
// It is for adapters, such as package latencyprom; most programs do not need it.
func (s Stuck) Normalized() (Stuck, error) {
	s = s.withDefaults()
	return s, withName(s.Name, s.check())
}

func (s Stuck) check() error {
	if !(s.Share > 0 && s.Share <= 1) {
		return fmt.Errorf("share is %v, want a fraction above 0 and up to 1", s.Share)
	}
	return cmp.Or(checkName(s.Name), s.Severity.check(), checkWindow(s.For))
}

// overdueCount sums up the requests that were overdue at a check.
type overdueCount struct {
	requests, midStream uint64
	longestWait         time.Duration
	byStage             map[string]uint64
}

func (c *overdueCount) add(rec *span.Record, n uint64) {
	c.requests += n
	_, begun := rec.TTFT()
	if begun {
		c.midStream += n
	}
	c.longestWait = max(c.longestWait, rec.Silence())
	if c.byStage == nil {
		c.byStage = map[string]uint64{}
	}
	c.byStage[rec.OpenStage()] += n
}

func (c *overdueCount) String() string {
	if c.requests == 0 {
		return "no request is overdue"
	}
	var stage string
	var most uint64
	for name, n := range c.byStage {
		if n > most || n == most && name < stage {
			stage, most = name, n
		}
	}
	line := fmt.Sprintf("%s overdue, with no output for up to %s", text.Count(c.requests, "request"), shortDuration(c.longestWait))
	if c.midStream > 0 {
		line += fmt.Sprintf("; %d in mid-stream", c.midStream)
	}
	if stage != span.Other {
		line += fmt.Sprintf("; %d in stage %q", most, stage)
	}
	return line
}

type stuckRule struct {
	Stuck
	overdue      *overdueCount // as of the check under way
	arrivals     history
	pendingSince time.Time // since when the count has called for the other state; zero if it does not
}

func newStuckRule(s Stuck, overdue *overdueCount, arrivals func() uint64) *stuckRule {
	return &stuckRule{Stuck: s.withDefaults(), overdue: overdue, arrivals: history{counter: arrivals, window: time.Minute, windows: 1}}
}

func (r *stuckRule) check(now time.Time, wasFiring bool) (firing bool, detail string) {
	r.arrivals.read(now)
	level := max(float64(r.MinRequests), r.Share*r.arrivals.count(time.Minute, 0))
	wantsChange, delay := float64(r.overdue.requests) >= level, r.For
	if wasFiring {
		wantsChange, delay = float64(r.overdue.requests) < level/2, 2*r.For
	}
	if !wantsChange {
		r.pendingSince = time.Time{}
	} else if r.pendingSince.IsZero() {
		r.pendingSince = now
	}
	firing = wasFiring
	if wantsChange && now.Sub(r.pendingSince) >= delay {
		firing, r.pendingSince = !wasFiring, time.Time{}
	}
	if !firing && !wasFiring {
		return false, ""
	}
	return firing, r.overdue.String()
}
