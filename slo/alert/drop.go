package alert

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
)

// A Drop fires when QPS, the requests that end ok, has been under a share of its baseline for some
// time. That includes a service that hangs or that nothing reaches, which leaves no bad request for
// a [Burn] to count. In light traffic it waits until the lull is too long to be chance, up to 32 times
// For; past 4 times For, and without a BaselineQPS, only silence counts.
type Drop struct {
	Name     string
	Severity Severity
	Share    float64       // 0 means 0.5
	For      time.Duration // 0 means a minute

	// BaselineQPS is the usual QPS. 0 means the median of the 15 times For before the drop. That
	// follows a daily cycle, and takes a lower QPS for the new normal after 60 times For, unless it is 0.
	// A return to the QPS from before a surge is no drop.
	BaselineQPS float64
}

// DefaultDrops returns "qps_drop", which pages when QPS is under half its baseline for a minute.
func DefaultDrops() []Drop {
	return []Drop{{Name: "qps_drop", Severity: Page, Share: defaultShare, For: defaultWindow}}
}

const (
	defaultShare         = 0.5
	baselineWindows      = 15   // the baseline is the median of this many windows
	maxStretch           = 32   // in light traffic, a window grows to at most this many times For
	windowsToNewBaseline = 60   // a change that lasts this many windows becomes the usual state
	dropChance           = 1e-8 // the chance of a false alarm at one check, of which a year has 3 million
)

type dropRule struct {
	Drop
	history history

	// These are set when the alert fires.
	since    time.Time
	baseline baseline
}

// A baseline is the count to expect in a window.
type baseline struct {
	window  time.Duration
	count   float64
	windows float64 // how many the estimate rests on
}

// rulesOut reports whether so low a count is too unlikely. Given their sum, the counts of the window
// and of the baseline's windows are binomial if requests arrive independently at one rate.
func (b baseline) rulesOut(count float64) bool {
	k := uint64(math.Ceil(count))
	return stats.BinomialCDF(k, k+uint64(b.count*b.windows), 1/(b.windows+1)) < dropChance
}

func newDropRule(d Drop, ok func() uint64) *dropRule {
	d.Share, d.For = cmp.Or(d.Share, defaultShare), cmp.Or(d.For, defaultWindow)
	return &dropRule{Drop: d, history: history{counter: ok, window: d.For, windows: 4 * maxStretch}}
}

func (r *dropRule) validate() error {
	err := cmp.Or(checkName(r.Name), checkWindow(r.For))
	switch {
	case err != nil:
		return err
	case !(r.Share > 0 && r.Share < 1):
		return fmt.Errorf("share is %v, want a fraction above 0 and below 1", r.Share)
	case !(r.BaselineQPS >= 0 && r.BaselineQPS <= 1e9):
		return fmt.Errorf("baseline is %v QPS, want 0 to 1e9", r.BaselineQPS)
	case r.BaselineQPS > 0 && !r.expect(maxStretch*r.For).rulesOut(0):
		return fmt.Errorf("a baseline of %v QPS can never fire: %s of silence could be chance; want a For longer than %v",
			r.BaselineQPS, shortDuration(maxStretch*r.For), r.For)
	}
	return nil
}

// expect returns the baseline for the latest window of that length.
func (r *dropRule) expect(window time.Duration) baseline {
	if r.BaselineQPS > 0 {
		return baseline{window, r.BaselineQPS * window.Seconds(), 1000} // so many windows that the rate counts as known
	}
	windows := max(3, int(baselineWindows*r.For/window))
	counts := make([]float64, 0, baselineWindows)
	for age := window; len(counts) < windows && age+window <= r.history.length(); age += window {
		counts = append(counts, r.history.count(age+window, age))
	}
	return baseline{window, stats.Median(counts), float64(len(counts))}
}

func (r *dropRule) check(now time.Time, wasFiring bool) (firing bool, detail string) {
	r.history.read(now)
	if !wasFiring {
		usual, dropped := r.dropped()
		if !dropped {
			return false, ""
		}
		r.since, r.baseline = now, usual
	}
	b := r.baseline
	count := r.history.count(b.window, 0)
	detail = fmt.Sprintf("%s QPS over %s, against a baseline of %s",
		text.Number(count/b.window.Seconds()), shortDuration(b.window), text.Number(b.count/b.window.Seconds()))
	if count < r.Share*b.count {
		if r.BaselineQPS > 0 || count == 0 || now.Sub(r.since) < windowsToNewBaseline*r.For {
			return true, detail
		}
		detail += "; this is the new baseline"
	}
	r.history.keep(b.window) // the drop must not become the baseline for the next one
	return false, detail
}

// dropped judges the shortest window in which silence would mean something, and returns its baseline too.
func (r *dropRule) dropped() (baseline, bool) {
	h := &r.history
	for window := r.For; window <= min(maxStretch*r.For, h.length()); window *= 2 {
		usual := r.expect(window)
		if !usual.rulesOut(0) {
			continue
		}
		count := h.count(window, 0)
		if window > 4*r.For && r.BaselineQPS == 0 {
			return usual, count == 0 // over so long, traffic can halve just because it is evening
		}
		limit := r.Share * usual.count
		// The window's two ends must be low as well, or a short stop would pull its mean under the limit.
		step := window / stepsInWindow
		ends := max(h.count(window, window-step), h.count(step, 0))
		return usual, count < limit && ends*stepsInWindow < limit && usual.rulesOut(count) && !r.endsSurge(usual, count)
	}
	return baseline{}, false
}

// endsSurge reports whether a window's low count is only a return to what QPS was before a surge, which
// has become the baseline by lasting long enough or by coming soon after the start.
func (r *dropRule) endsSurge(usual baseline, count float64) bool {
	if r.BaselineQPS > 0 {
		return false
	}
	h, window := &r.history, usual.window
	step := window / 2
	for surge := step; surge <= windowsToNewBaseline*r.For; surge += step {
		// The calm before must not be much shorter than the surge, or a slow start would pass for one.
		calm := min(h.length()-window-surge, baselineWindows*r.For)
		if calm < max(step, surge/4) {
			return false
		}
		var counts []float64
		for age := window + surge; age+step <= window+surge+calm; age += step {
			counts = append(counts, 2*h.count(age+step, age))
		}
		slices.Sort(counts)
		before := counts[(len(counts)-1)/2]
		if before > 0 && before < r.Share*usual.count && count >= r.Share*before {
			return true
		}
	}
	return false
}
