package alert

import (
	"cmp"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A Share fires when too many requests have a symptom that the objectives may not count. The share must
// be over the limit in both halves of a window, with at least 5 such requests and too many to be chance.
// In light traffic the window stretches, up to 8 times. It resolves at half the limit.
type Share struct {
	Name     string
	Severity Severity
	Symptom  slo.Symptom   // what is counted, such as slo.Shed
	Limit    float64       // the highest share that does not fire, above 0 and below 1
	Window   time.Duration // 0 means 2 minutes

	// Jump makes Limit a rise over the usual share, which is that of the 30 windows before. Until that is
	// known, the share must be over 0.3 too. A share that stays high for 60 windows becomes the usual one.
	Jump bool
}

// DefaultShares returns these alerts, each over 2 minutes:
//
//	abandoned_streams  page    over 2% of streams go silent until their callers leave
//	deferred_failures  page    over 10% of deferred jobs fail
//	shed_load          ticket  over 5% of requests are rejected
//	fallbacks          ticket  over 20% of requests go to the fallback
//	invalid_jump       ticket  the share of invalid requests is 10 points over the usual one
func DefaultShares() []Share {
	return []Share{
		{Name: "abandoned_streams", Severity: Page, Symptom: slo.Abandoned, Limit: 0.02, Window: defaultShareWindow},
		{Name: "deferred_failures", Severity: Page, Symptom: slo.DeferredFailed, Limit: 0.1, Window: defaultShareWindow},
		{Name: "shed_load", Severity: Ticket, Symptom: slo.Shed, Limit: 0.05, Window: defaultShareWindow},
		{Name: "fallbacks", Severity: Ticket, Symptom: slo.Fallback, Limit: 0.2, Window: defaultShareWindow},
		{Name: "invalid_jump", Severity: Ticket, Symptom: slo.Invalid, Limit: 0.1, Window: defaultShareWindow, Jump: true},
	}
}

const (
	defaultShareWindow = 2 * time.Minute
	maxShareStretch    = 8    // in light traffic, a window grows to at most this many times Window
	usualWindows       = 30   // a Jump's usual share is that of this many windows
	minWithSymptom     = 5    // the fewest requests with the symptom that can fire an alert
	shareChance        = 1e-4 // the chance of a false alarm, for a service that runs exactly at the limit

	minForUsualShare  = 20  // with fewer requests than this, the usual share is unknown
	limitWithoutUsual = 0.3 // the least limit of a Jump while the usual share is unknown
)

// Normalized returns s with the defaults in place of its zeros, or an error that names what is wrong with it.
//
// It is for adapters, such as package latencyprom; most programs do not need it.
func (s Share) Normalized() (Share, error) {
	s.Window = cmp.Or(s.Window, defaultShareWindow)
	return s, withName(s.Name, s.check())
}

func (s Share) check() error {
	switch {
	case s.Symptom > slo.DeferredFailed:
		return fmt.Errorf("symptom is %d, want one of those of package slo", s.Symptom)
	case !(s.Limit > 0 && s.Limit < 1):
		return fmt.Errorf("limit is %v, want a fraction above 0 and below 1", s.Limit)
	}
	return cmp.Or(checkName(s.Name), s.Severity.check(), checkWindow(s.Window))
}

// symptomCounts are the running counts behind every Share. A plain ok request adds to none of them.
type symptomCounts struct {
	with                  [slo.DeferredFailed + 1]atomic.Uint64
	streams, deferredJobs atomic.Uint64
}

func (c *symptomCounts) observe(rec *span.Record) {
	if rec.Kind == span.Called {
		c.count(slo.DeferredFailed, rec, &c.deferredJobs)
	}
	if rec.Nested {
		return
	}
	if rec.Streamed {
		c.count(slo.Abandoned, rec, &c.streams)
	}
	if rec.Class != "" {
		c.count(slo.Fallback, rec, nil)
	}
	if rec.Outcome != span.OK {
		c.count(slo.Invalid, rec, nil)
		c.count(slo.Shed, rec, nil)
	}
}

// count adds a request to the count of those with a symptom, and to that of those that could have it.
func (c *symptomCounts) count(symptom slo.Symptom, rec *span.Record, eligible *atomic.Uint64) {
	verdict := symptom.Judge(rec)
	if verdict != slo.NoData && eligible != nil {
		eligible.Add(1)
	}
	if verdict == slo.Missed {
		c.with[symptom].Add(1)
	}
}

// A shareRule keeps the history of four counters: the requests with the symptom, those that could have
// had it, and all that arrived and that ended.
type shareRule struct {
	Share
	with, eligible, arrivals, ended history

	// These are set when the alert fires.
	since  time.Time
	window time.Duration
	usual  float64
}

func newShareRule(s Share, w *Watcher) *shareRule {
	s.Window = cmp.Or(s.Window, defaultShareWindow)
	of := func(counter func() uint64) history {
		return history{counter: counter, window: s.Window, windows: maxShareStretch + usualWindows}
	}
	eligible := w.ended
	switch s.Symptom {
	case slo.Abandoned:
		eligible = w.symptoms.streams.Load
	case slo.DeferredFailed:
		eligible = w.symptoms.deferredJobs.Load
	default:
	}
	with := w.symptoms.with[min(s.Symptom, slo.DeferredFailed)].Load
	if s.Symptom == slo.Fallback { // it is known from a request's start, so a long stream need not end first
		with = func() uint64 { return w.symptoms.with[slo.Fallback].Load() + w.fallbacksInFlight }
	}
	return &shareRule{Share: s, with: of(with), eligible: of(eligible), arrivals: of(w.arrivals.Load), ended: of(w.ended)}
}

func (r *shareRule) histories() []*history {
	return []*history{&r.with, &r.eligible, &r.arrivals, &r.ended}
}

// counts returns the requests with the symptom between two ages, and all that could have had it.
// Refusals end at once and long streams do not, so a rise in the number in flight is added to all.
func (r *shareRule) counts(from, to time.Duration) (with, all float64) {
	with = max(r.with.count(from, to), 0)
	all = r.eligible.count(from, to)
	if r.Symptom != slo.DeferredFailed {
		all += max(r.arrivals.count(from, to)-r.ended.count(from, to), 0)
	}
	return with, max(all, with)
}

func (r *shareRule) over(limit float64, from, to time.Duration) bool {
	with, all := r.counts(from, to)
	return with > limit*all
}

// usualBefore returns what a Jump adds to the limit for a window. The share is raised by two standard
// errors, so that a short history does not make an ordinary share look like a jump.
func (r *shareRule) usualBefore(window time.Duration) float64 {
	if !r.Jump {
		return 0
	}
	with, all := r.counts(window+usualWindows*r.Window, window)
	if all < minForUsualShare {
		return max(limitWithoutUsual-r.Limit, 0)
	}
	share := with / all
	return share + 2*math.Sqrt(share*(1-share)/all)
}

func (r *shareRule) check(now time.Time, wasFiring bool) (firing bool, detail string) {
	for _, h := range r.histories() {
		h.read(now)
	}
	if !wasFiring {
		window, usual, found := r.windowOverLimit()
		if !found {
			return false, ""
		}
		r.since, r.window, r.usual = now, window, usual
	}
	detail = r.describe()
	// It takes two requests to keep firing, since in light traffic one alone would be over half the limit.
	firing = r.over(r.usual+r.Limit/2, r.window, 0) && r.with.count(r.window, 0) > 1
	switch {
	case firing && r.Jump && now.Sub(r.since) >= windowsToNewBaseline*r.Window:
		return false, detail + "; this is the usual share now"
	case !firing:
		// The incident must neither fire again through a stretched window, nor become the usual share.
		for _, h := range r.histories() {
			h.keep(r.window / 2)
		}
	}
	return firing, detail
}

// windowOverLimit returns the shortest window in which the share is over the limit beyond chance, and
// the usual share before it.
func (r *shareRule) windowOverLimit() (window time.Duration, usual float64, found bool) {
	for window := r.Window; window <= min(maxShareStretch*r.Window, r.with.length()); window *= 2 {
		with, all := r.counts(window, 0)
		if with < minWithSymptom {
			continue
		}
		usual := r.usualBefore(window)
		limit := usual + r.Limit
		// The latest quarter must be over too, so that an incident which has passed does not fire.
		lasting := r.over(limit, window, window/2) && r.over(limit, window/2, 0) && r.over(limit, window/4, 0)
		if lasting && stats.BinomialTail(uint64(with), uint64(math.Ceil(all)), limit) < shareChance {
			return window, usual, true
		}
		if !r.over(limit, window, 0) && limit*all >= 2*minWithSymptom {
			break // this window had requests enough to show that the share is not high
		}
	}
	return 0, 0, false
}

func (r *shareRule) describe() string {
	with, all := r.counts(r.window, 0)
	what := [...]string{
		slo.Abandoned: "streams abandoned in silence", slo.Invalid: "requests invalid", slo.Shed: "requests rejected",
		slo.Fallback: "requests sent to the fallback", slo.DeferredFailed: "deferred jobs failed",
	}[r.Symptom]
	return fmt.Sprintf("%.0f of %.0f %s over %s (%s), limit %s",
		with, all, what, shortDuration(r.window), text.Percent(with/max(all, 1)), text.Percent(r.usual+r.Limit))
}
