package latencyprom

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/latency/internal/catalog"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
)

// The names that the rules make, after the prefix.
const (
	judgedRule   = ":slo_requests:increase"
	badRule      = ":slo_violation:increase"
	burnRateRule = ":slo_burn_rate:ratio"
	incidentRule = ":slo_incident:burn_rate"
	budgetRule   = ":slo_error_budget_remaining:ratio"
	alertName    = "_slo_burn"
)

// A fleet writes the PromQL for one objective over many instances.
type fleet struct {
	slo.Objective
	prefix string   // with no underscore
	by     string   // the labels of a result, in parentheses
	match  []string // matchers that pick the instances and the objective
}

func matcher(name, value string) string { return name + "=" + strconv.QuoteToASCII(value) }

func promDuration(d time.Duration) string { return model.Duration(d).String() }

func number(v float64) string { return strconv.FormatFloat(v, 'g', 12, 64) }

// series returns a selector of the fleet's time series of that name.
func (f fleet) series(name string, more ...string) string {
	return name + "{" + strings.Join(slices.Concat(f.match, more), ", ") + "}"
}

// recorded returns a selector of a recording rule's result for one window.
func (f fleet) recorded(rule string, window time.Duration) string {
	return f.series(f.prefix+rule, matcher("window", promDuration(window)))
}

// join puts a set operator between expressions, with each on lines of its own.
func (f fleet) join(op string, exprs ...string) string {
	for i, e := range exprs {
		if strings.Contains(e, "\n") {
			exprs[i] = "(\n  " + strings.ReplaceAll(e, "\n", "\n  ") + "\n)"
		}
	}
	return strings.Join(exprs, "\n"+op+" on "+f.by+" ")
}

// increase adds up counts, and never ratios, so that a quiet instance weighs little.
func (f fleet) increase(counter string, window time.Duration) string {
	binding := f.series(f.prefix+"_"+counter, matcher("exclude_queue", strconv.FormatBool(f.ExcludeQueue)))
	return fmt.Sprintf("sum by %s (increase(%s[%s]))", f.by, binding, promDuration(window))
}

func (f fleet) judgedIncrease(w time.Duration) string { return f.increase(catalog.Judged, w) }
func (f fleet) badIncrease(w time.Duration) string    { return f.increase(catalog.Violations, w) }

// burnRate has no result for a window with no requests.
func (f fleet) burnRate(w time.Duration) string {
	return fmt.Sprintf("%s\n/ (%s > 0) / %s", f.recorded(badRule, w), f.recorded(judgedRule, w), number(exact.Complement(f.Target)))
}

// remaining gives the share of the error budget that is left, which is 1 if there were no requests.
func (f fleet) remaining(period time.Duration) string {
	return fmt.Sprintf("1 - %s\n/ clamp_min(%s, 1) / %s", f.badIncrease(period), f.judgedIncrease(period), number(exact.Complement(f.Target)))
}

// over has a result if the burn rate in a window is over the factor of b.
func (f fleet) over(b alert.Burn, w time.Duration) string {
	return f.recorded(burnRateRule, w) + " > " + number(b.Factor)
}

func (f fleet) wasFiring(b alert.Burn) string {
	return f.series("ALERTS", matcher("alertname", f.prefix+alertName), matcher("burn", b.Name), matcher("alertstate", "firing"))
}

func (f fleet) inIncident(b alert.Burn) string {
	return f.series(f.prefix+incidentRule, matcher("burn", b.Name))
}

// incident has a result from when the alert fires until the long window is under the threshold
// again. It reads its own last result.
func (f fleet) incident(b alert.Burn) string {
	return f.join("and", f.over(b, b.Long), f.join("or", f.wasFiring(b), f.inIncident(b)))
}

// firing is the expression of a burn alert, which follows alert.Watcher. The alert starts when the long
// window has too many bad requests to be chance. If that window still holds an earlier incident, the
// short one must have them instead. The alert goes on until the short window shows a recovery.
func (f fleet) firing(b alert.Burn) string {
	starts := f.join("and", f.over(b, b.Short), f.join("or",
		f.join("unless", f.supported(b, b.Long), f.inIncident(b)),
		f.join("and", f.supported(b, b.Short), f.inIncident(b))))
	goesOn := f.join("and", f.wasFiring(b), f.over(b, b.Short))
	if b.Confidence >= 0 {
		goesOn = f.join("unless", f.wasFiring(b), f.join("unless", f.improved(b), f.over(b, b.Short)))
	}
	return f.join("and", f.over(b, b.Long), f.join("or", starts, goesOn))
}

// PromQL has no binomial distribution, so the two tests use a square-root transform that is close
// even for a handful of requests. For X bad ones among n, each with chance p, and the normal CDF N:
//
//	P(X <= k) ~ N(2 sqrt((k+1)(1-p)) - 2 sqrt((n-k)p))

// halfZ returns half of the normal quantile of the burn's confidence.
func halfZ(b alert.Burn) string {
	return strconv.FormatFloat(math.Erfinv(2*cmp.Or(b.Confidence, 0.95)-1)/math.Sqrt2, 'f', 4, 64)
}

func (f fleet) good(w time.Duration) string {
	return fmt.Sprintf("clamp_min(%s - %s, 0)", f.recorded(judgedRule, w), f.recorded(badRule, w))
}

// supported has a result if a window has too many bad requests for a share at the threshold.
func (f fleet) supported(b alert.Burn, w time.Duration) string {
	bad, p := f.recorded(badRule, w), b.Factor*exact.Complement(f.Target)
	enough := fmt.Sprintf("%s >= %d", bad, cmp.Or(b.MinBad, 2))
	if b.Confidence < 0 {
		return enough
	}
	return fmt.Sprintf("sqrt(%s * (%s))\n- sqrt(%s * (1 + %s))\n> %s", number(1-p), enough, number(p), f.good(w), halfZ(b))
}

// improved has a result if the short window has too few bad requests for the long window's share.
func (f fleet) improved(b alert.Burn) string {
	p := fmt.Sprintf("clamp_max(%s * %s, 1)", number(exact.Complement(f.Target)), f.recorded(burnRateRule, b.Long))
	return fmt.Sprintf("sqrt(%s\n  * ignoring (window) %s)\n- sqrt((1 + %s)\n  * ignoring (window) (1 - %s))\n> %s",
		f.good(b.Short), p, f.recorded(badRule, b.Short), p, halfZ(b))
}
