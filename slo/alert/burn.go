package alert

import (
	"cmp"
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
)

// A Burn fires when an objective's share of bad requests is over Factor x (1 - Target) in both of
// two windows. The long one shows that it matters, and the short one that it still goes on.
type Burn struct {
	Name        string
	Severity    Severity
	Long, Short time.Duration
	Factor      float64 // the burn rate; at 1 the error budget lasts exactly its period

	// MinBad and Confidence keep a few unlucky requests from waking anyone. The long window must hold
	// MinBad bad requests, and the one-sided Clopper-Pearson lower bound on their share must be over
	// the threshold too. Zeros mean 2 and 0.95; a negative Confidence means none.
	MinBad     uint64
	Confidence float64

	Note string // text that is added to the Detail of each Event
}

const (
	day               = 24 * time.Hour
	defaultMinBad     = 2
	defaultConfidence = 0.95
)

// DefaultBurns returns the usual three alerts, with every field set:
//
//	fast_burn    page    14.4x over 1 h and 5 min
//	medium_burn  page    6x over 6 h and 30 min
//	slow_burn    ticket  1x over 3 d and 6 h
//
// The pages stand for 2% and 5% of a budget, so their factors shrink with a period under 30 days,
// down to those of 7. They also shrink for a target so low that they could hardly ever fire, and
// Note then says so. The ticket's windows shrink to fit a period under 3 days.
func DefaultBurns(o slo.Objective) []Burn {
	period := min(max(periodOf(o), 7*day), 30*day)
	burns := []Burn{
		{Name: "fast_burn", Severity: Page, Long: time.Hour, Factor: factor(0.02, time.Hour, period)},
		{Name: "medium_burn", Severity: Page, Long: 6 * time.Hour, Factor: factor(0.05, 6*time.Hour, period)},
		{Name: "slow_burn", Severity: Ticket, Long: min(3*day, historyLength(o)), Factor: 1},
	}
	highest := (1 - o.Target/10) / exact.Complement(o.Target) // nine tenths of the way to all requests bad
	for i := range burns {
		b := &burns[i]
		b.Short, b.MinBad, b.Confidence = b.Long/12, defaultMinBad, defaultConfidence
		if b.Factor > highest {
			b.Note = fmt.Sprintf("lowered from %sx, since %s", text.Number(b.Factor), whyUnreachable(b.Factor, o))
			b.Factor = highest
		}
	}
	return burns
}

// factor returns the burn rate that spends a share of a period's budget in one window.
func factor(share float64, window, period time.Duration) float64 {
	return share * 100 * period.Hours() / window.Hours() / 100 // whole percents keep 14.4 exact
}

func periodOf(o slo.Objective) time.Duration { return cmp.Or(o.Period, 30*day) }

// historyLength returns how far back an Evaluator remembers.
func historyLength(o slo.Objective) time.Duration { return max(periodOf(o), 6*time.Hour) }

func whyUnreachable(factor float64, o slo.Objective) string {
	return fmt.Sprintf("at a target of %s that takes over %s%% of requests to be bad",
		text.Target(o.Target), text.Number(100*factor*exact.Complement(o.Target)))
}

// Validate returns an error if b is impossible, or could never fire for the objective.
func (b Burn) Validate(o slo.Objective) error {
	return cmp.Or(o.Validate(), withName(o.Name+"/"+b.Name, b.check(o)))
}

func (b *Burn) check(o slo.Objective) error {
	var err error
	switch {
	case b.Short < 30*time.Second || b.Short > b.Long:
		err = fmt.Errorf("short window is %v, want 30s up to the long window of %v", b.Short, b.Long)
	case b.Long > historyLength(o):
		err = fmt.Errorf("long window is %v, want at most the %v that the objective's history holds", b.Long, historyLength(o))
	case !(b.Factor > 0):
		err = fmt.Errorf("factor is %v, want more than 0", b.Factor)
	case exact.Floor(min(b.threshold(o.Target), 1)) == 1:
		err = fmt.Errorf("a burn rate of %vx can never fire: %s", b.Factor, whyUnreachable(b.Factor, o))
	case !(b.Confidence <= 0 || b.Confidence >= 0.5 && b.Confidence < 1):
		err = fmt.Errorf("confidence is %v, want from 0.5 to below 1, 0 for the default or a negative one for none", b.Confidence)
	}
	return cmp.Or(checkName(b.Name), b.Severity.check(), err)
}

// threshold returns the share of bad requests at which the burn rate equals Factor.
func (b *Burn) threshold(target float64) float64 { return b.Factor * exact.Complement(target) }

// over reports whether the tally's share of bad requests is over the threshold. At it is not over.
func (b *Burn) over(t slo.Tally, target float64) bool {
	return float64(t.Bad) > exact.Floor(b.threshold(target)*float64(t.Total()))
}

// supported reports whether there are too many bad requests to put down to chance.
func (b *Burn) supported(t slo.Tally, target float64) bool {
	return t.Bad >= cmp.Or(b.MinBad, defaultMinBad) && b.unlikely(stats.BinomialTail(t.Bad, t.Total(), b.threshold(target)))
}

// unlikely reports whether a chance is small enough for b's Confidence. Without one, every chance is.
func (b *Burn) unlikely(chance float64) bool {
	return b.Confidence < 0 || chance < exact.Complement(cmp.Or(b.Confidence, defaultConfidence))
}

type burnRule struct {
	Burn
	objective slo.Objective
	evaluator *slo.Evaluator
	early     *earlyTally // the long streams in flight, which count in both windows as if they had just ended
	recovered bool        // the alert has resolved, but the long window still holds the incident
}

func (r *burnRule) check(now time.Time, wasFiring bool) (firing bool, detail string) {
	long, _ := r.evaluator.TallyAt(r.objective.Name, r.Long, now)
	short, _ := r.evaluator.TallyAt(r.objective.Name, r.Short, now)
	for _, tally := range []*slo.Tally{&long, &short} {
		tally.Good += r.early.Good
		tally.Bad += r.early.Bad
	}
	firing = r.decide(long, short, wasFiring)
	if !firing && !wasFiring {
		return false, ""
	}
	detail = fmt.Sprintf("burn rate %s and %s, limit %sx", r.describe(long, r.Long), r.describe(short, r.Short), text.Number(r.Factor))
	if r.Note != "" {
		detail += " (" + r.Note + ")"
	}
	return firing, detail
}

// decide returns whether the alert fires, and updates r.recovered.
func (r *burnRule) decide(long, short slo.Tally, wasFiring bool) bool {
	target := r.objective.Target
	switch {
	case !r.over(long, target):
		r.recovered = false
		return false
	case wasFiring:
		// A lull is no recovery: the short window must be better than the long one beyond chance.
		// A long incident repeats this test at every check, so the chance must be ten times smaller than usual.
		better := stats.BinomialCDF(short.Bad, short.Total(), float64(long.Bad)/float64(long.Total()))
		r.recovered = !r.over(short, target) && r.unlikely(10*better)
		return !r.recovered
	case r.recovered: // the long window's evidence is from the last incident, so the short one needs its own
		return r.over(short, target) && r.supported(short, target)
	}
	return r.over(short, target) && r.supported(long, target)
}

func (r *burnRule) describe(t slo.Tally, window time.Duration) string {
	rate, ok := t.BurnRate(r.objective.Target)
	if !ok {
		return "unknown over " + shortDuration(window) + " (no requests)"
	}
	return fmt.Sprintf("%sx over %s (%d of %d bad)", text.Number(rate), shortDuration(window), t.Bad, t.Total())
}
