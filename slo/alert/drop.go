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
	defaultShare    = 0.5
	baselineWindows = 15
	longestStretch  = 32
	newNormal       = 60
	chance          = 1e-8 // a year has 3 million checks
)

type dropRule struct {
	Drop
	history history

	// As of when it fired.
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
	return stats.BinomialCDF(k, k+uint64(b.count*b.windows), 1/(b.windows+1)) < chance
}

func newDropRule(d Drop, ok func() uint64) *dropRule {
	d.Share, d.For = cmp.Or(d.Share, defaultShare), cmp.Or(d.For, defaultWindow)
	return &dropRule{Drop: d, history: history{counter: ok, window: d.For, windows: 4 * longestStretch}}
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
	case r.BaselineQPS > 0 && !r.expect(longestStretch*r.For).rulesOut(0):
		return fmt.Errorf("a baseline of %v QPS can never fire: %s of silence could be chance; want a For longer than %v",
			r.BaselineQPS, spell(longestStretch*r.For), r.For)
	}
	return nil
}

func (r *dropRule) expect(window time.Duration) baseline {
	if r.BaselineQPS > 0 {
		return baseline{window, r.BaselineQPS * window.Seconds(), 1000} // as good as known
	}
	windows := max(3, int(baselineWindows*r.For/window))
	counts := make([]float64, 0, baselineWindows)
	for age := window; len(counts) < windows && age+window <= r.history.length(); age += window {
		counts = append(counts, r.history.count(age+window, age))
	}
	return baseline{window, stats.Median(counts), float64(len(counts))}
}

func (r *dropRule) check(now time.Time, was bool) (firing bool, detail string) {
	r.history.read(now)
	if !was && !r.dropped() {
		return false, ""
	}
	if !was {
		r.since = now
	}
	b := r.baseline
	count := r.history.count(b.window, 0)
	detail = fmt.Sprintf("%s QPS over %s, against a baseline of %s",
		text.Number(count/b.window.Seconds()), spell(b.window), text.Number(b.count/b.window.Seconds()))
	if count < r.Share*b.count {
		if r.BaselineQPS > 0 || count == 0 || now.Sub(r.since) < newNormal*r.For {
			return true, detail
		}
		detail += "; this is the new baseline"
	}
	r.history.keep(b.window) // the drop must not become the baseline for the next one
	return false, detail
}

// dropped judges the shortest window in which silence would mean something, and keeps its baseline.
func (r *dropRule) dropped() bool {
	h := &r.history
	for window := r.For; window <= min(longestStretch*r.For, h.length()); window *= 2 {
		r.baseline = r.expect(window)
		if !r.baseline.rulesOut(0) {
			continue
		}
		// The window's two ends must be low as well, or a short stop would pull its mean under.
		limit, step, count := r.Share*r.baseline.count, window/stepsInWindow, h.count(window, 0)
		ends := max(h.count(window, window-step), h.count(step, 0))
		if window > 4*r.For && r.BaselineQPS == 0 {
			return count == 0 // over so long, traffic can halve just because it is evening
		}
		return count < limit && ends*stepsInWindow < limit && r.baseline.rulesOut(count) && !r.endsSurge(window, count)
	}
	return false
}

// endsSurge reports whether a window's low count is only a return to what QPS was before a surge, which
// has become the baseline by lasting long enough or by coming soon after the start.
func (r *dropRule) endsSurge(window time.Duration, count float64) bool {
	if r.BaselineQPS > 0 {
		return false
	}
	h, step := &r.history, window/2
	for surge := step; surge <= newNormal*r.For; surge += step {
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
		if before > 0 && before < r.Share*r.baseline.count && count >= r.Share*before {
			return true
		}
	}
	return false
}
