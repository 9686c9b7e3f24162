package alert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// Config sets up a [Watcher]. The zero value has every preset that needs no figure from the caller.
type Config struct {
	// Evaluator has the objectives whose error budgets are watched. With nil, none are.
	Evaluator *slo.Evaluator

	// Burns gives the burn-rate alerts of each objective. Nil means [DefaultBurns].
	Burns func(slo.Objective) []Burn

	Percentiles []Percentile // nil means DefaultPercentiles, and empty means none
	Drops       []Drop       // nil means DefaultDrops, and empty means none
	Loads       []Load       // such as CapacityLevels

	// Stuck are the alerts on requests that hang. Empty means none. Nil means [DefaultStuck], unless the
	// Config takes no other preset because it gives its own Burns, Percentiles and Drops: then it means none.
	Stuck []Stuck

	// Shares are the alerts on symptoms such as shed load. Nil means [DefaultShares], on the same terms as for Stuck.
	Shares []Share

	// InFlight lists the requests that have not ended, as span.Tracer.AllInFlight does. Without it, no
	// Stuck can fire, and a long stream counts only when it ends. latency.Recorder.NewWatcher sets it,
	// so most programs do not need to.
	InFlight func(now time.Time) iter.Seq2[*span.Record, int]
}

func (c Config) withDefaults() Config {
	takesPresets := c.Burns == nil && c.Evaluator != nil || c.Percentiles == nil || c.Drops == nil
	if c.Stuck == nil && takesPresets && c.InFlight != nil {
		c.Stuck = DefaultStuck()
	}
	if c.Shares == nil && takesPresets {
		c.Shares = DefaultShares()
	}
	if c.Burns == nil {
		c.Burns = DefaultBurns
	}
	if c.Percentiles == nil {
		c.Percentiles = DefaultPercentiles()
	}
	if c.Drops == nil {
		c.Drops = DefaultDrops()
	}
	return c
}

// A Watcher holds the state of some alerts, in bounded memory. It is a span.LiveSink, and must see the
// requests to judge any rule but a [Burn]. It runs no goroutine: alerts change only in [Watcher.Watch]
// or [Watcher.Check].
//
// Make one with [New]. Any number of goroutines may use it.
type Watcher struct {
	arrivals, ok, notOK atomic.Uint64
	symptoms            symptomCounts
	percentiles         []*percentileRule
	interval            time.Duration
	evaluator           *slo.Evaluator                                   // may be nil
	inFlight            func(now time.Time) iter.Seq2[*span.Record, int] // may be nil

	mu      sync.Mutex
	alerts  []alert
	checked time.Time

	// These describe the requests that were in flight at the last check.
	overdue           overdueCount
	fallbacksInFlight uint64
	early             []*earlyTally
}

func (w *Watcher) ended() uint64 { return w.ok.Load() + w.notOK.Load() }

// A rule decides whether its alert fires at a time, given whether it has been firing.
// It may leave the detail empty if the alert neither fires nor was firing.
type rule interface {
	check(now time.Time, wasFiring bool) (firing bool, detail string)
}

// An alert is a rule and its state at the last check.
type alert struct {
	rule
	Event
	resolved Event // the last time that it resolved, if it ever has
}

// New returns a Watcher, or an error that names what is wrong with cfg.
func New(cfg Config) (*Watcher, error) {
	cfg = cfg.withDefaults()
	if len(cfg.Stuck) > 0 && cfg.InFlight == nil {
		return nil, errors.New("alert: a Stuck can never fire without Config.InFlight")
	}
	w := &Watcher{interval: 10 * time.Second, evaluator: cfg.Evaluator, inFlight: cfg.InFlight}
	var errs []error
	if cfg.Evaluator != nil {
		for _, o := range cfg.Evaluator.Objectives() {
			early := &earlyTally{objective: o}
			if endsAtFirstChunk(&o) {
				w.early = append(w.early, early)
			}
			for _, b := range cfg.Burns(o) {
				r := &burnRule{Burn: b, objective: o, evaluator: cfg.Evaluator, early: early}
				errs = append(errs, w.add(o.Name+"/"+b.Name, b.Severity, b.Short, r, b.check(o)))
			}
		}
	}
	for _, p := range cfg.Percentiles {
		r := newPercentileRule(p)
		w.percentiles = append(w.percentiles, r)
		errs = append(errs, w.add(p.Objective.Name, p.Severity, r.Window, r, r.validate()))
	}
	for _, d := range cfg.Drops {
		r := newDropRule(d, w.ok.Load)
		errs = append(errs, w.add(r.Name, r.Severity, r.For, r, r.validate()))
	}
	for _, l := range cfg.Loads {
		r := newLoadRule(l, w.arrivals.Load)
		errs = append(errs, w.add(l.Name, l.Severity, r.Window, r, r.validate()))
	}
	for _, s := range cfg.Stuck {
		r := newStuckRule(s, &w.overdue, w.arrivals.Load)
		errs = append(errs, w.add(r.Name, r.Severity, 2*r.For, r, r.Stuck.check()))
	}
	for _, s := range cfg.Shares {
		r := newShareRule(s, w)
		errs = append(errs, w.add(r.Name, r.Severity, r.Window, r, r.Share.check()))
	}
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return w, nil
}

// stepsInWindow is how many times a rule is checked within its shortest window, at least.
const stepsInWindow = 6

// add registers a rule whose shortest window is given. It returns invalid, or any other fault of the
// rule, with the name in front.
func (w *Watcher) add(name string, severity Severity, window time.Duration, r rule, invalid error) error {
	if slices.ContainsFunc(w.alerts, func(a alert) bool { return a.Name == name }) {
		invalid = cmp.Or(invalid, errors.New("another alert has the same name"))
	}
	w.alerts = append(w.alerts, alert{rule: r, Event: Event{Name: name, Severity: severity}})
	w.interval = min(w.interval, window/stepsInWindow)
	return withName(name, cmp.Or(invalid, severity.check()))
}

func withName(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("alert: %q: %w", text.Name(name), err)
}

func checkName(name string) error {
	if name == "" || !text.IsName(name) {
		return fmt.Errorf("name must be 1 to %d bytes of valid UTF-8", text.MaxName)
	}
	return nil
}

func checkWindow(window time.Duration) error {
	if window < time.Second || window > 24*time.Hour {
		return fmt.Errorf("window is %v, want 1s to 24h", window)
	}
	return nil
}

// Observe counts a whole request, in the window of the next check.
func (w *Watcher) Observe(rec *span.Record) {
	w.Started(rec)
	w.Ended(rec)
}

// Started counts an arrival. It is for a span.Tracer to call, as on any span.LiveSink; most programs do
// not need it.
func (w *Watcher) Started(rec *span.Record) {
	if rec != nil && !rec.Nested {
		w.arrivals.Add(1)
	}
}

// Ended counts a finished request. It is for a span.Tracer to call after [Watcher.Started]; most programs
// do not need it.
func (w *Watcher) Ended(rec *span.Record) {
	if rec == nil {
		return
	}
	switch {
	case rec.Nested:
	case rec.Outcome == span.OK:
		w.ok.Add(1)
	default:
		w.notOK.Add(1)
	}
	w.symptoms.observe(rec)
	for _, r := range w.percentiles {
		r.observe(rec)
	}
}

// Watch checks the alerts until ctx ends, and calls deliver each time that one fires or resolves.
// It checks every 10 seconds, or six times in the shortest window if that is more often. Checks wait
// for deliver, so give a call to a pager a timeout. A nil deliver only keeps [Watcher.Firing] current.
func (w *Watcher) Watch(ctx context.Context, deliver func(Event)) {
	if ctx.Err() != nil {
		return
	}
	check := func() {
		for _, e := range w.Check() {
			if deliver != nil {
				deliver(e)
			}
		}
	}
	check() // before the ticker starts, so that no tick comes just short of a window's end
	ticker := time.NewTicker(w.interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			check()
		}
	}
}

// Check is one round of [Watcher.Watch], for a caller with its own loop. It returns the alerts that
// have just fired or resolved, most severe first; each change goes to one caller only. Windows other
// than a Burn's count from the first check.
func (w *Watcher) Check() []Event { return w.CheckAt(time.Now()) }

// CheckAt is [Watcher.Check] for a replay that has reached t. It does nothing if t is before
// the last check.
func (w *Watcher) CheckAt(t time.Time) (changes []Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.Before(w.checked) {
		return nil
	}
	w.checked = t
	w.scanInFlight(t)
	for i := range w.alerts {
		a := &w.alerts[i]
		wasFiring := a.Firing
		a.At = t
		a.Firing, a.Detail = a.check(t, wasFiring)
		if a.Firing == wasFiring {
			continue
		}
		if a.Firing {
			a.Since = t
		} else {
			a.resolved = a.Event
		}
		changes = append(changes, a.Event)
	}
	return bySeverity(changes)
}

// Firing returns the alerts that were firing at the last check, with that check's figures, most
// severe first. A nil Watcher has none.
func (w *Watcher) Firing() (firing []Event) {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.alerts {
		if w.alerts[i].Firing {
			firing = append(firing, w.alerts[i].Event)
		}
	}
	return bySeverity(firing)
}

// Resolved returns the alerts that have fired and are not firing now, each as the Event with which it
// last resolved, most severe first. A nil Watcher has none.
func (w *Watcher) Resolved() (resolved []Event) {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.alerts {
		if a := &w.alerts[i]; !a.Firing && a.resolved.Name != "" {
			resolved = append(resolved, a.resolved)
		}
	}
	return bySeverity(resolved)
}

func bySeverity(events []Event) []Event {
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(b.Severity, a.Severity) })
	return events
}
