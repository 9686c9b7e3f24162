package latencyprom

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/gatemark"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency/internal/catalog"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
)

// healthGroup has the alerts that are about a whole fleet rather than one objective.
// The fleet's Objective is not used.
func (f fleet) healthGroup(stuck []alert.Stuck, shares []alert.Share) (group, error) {
	g := group{name: f.prefix + " health"}
	for _, s := range stuck {
		s, err := s.Normalized()
		if err != nil {
			return group{}, err
		}
		g.rules = append(g.rules, f.stuckAlert(s))
	}
	for _, s := range shares {
		s, err := s.Normalized()
		if err != nil {
			return group{}, err
		}
		g.rules = append(g.rules, f.shareAlert(s))
	}
	taken := []string{f.prefix + alertName}
	for _, r := range g.rules {
		if !isIdentifier(r.alert) || slices.Contains(taken, r.alert) {
			return group{}, fmt.Errorf("latencyprom: an alert would be named %q, want %s, and no name twice", r.alert, identifier)
		}
		taken = append(taken, r.alert)
	}
	return g, nil
}

func (f fleet) metric(name string, matchers ...string) string {
	return f.series(f.prefix+"_"+name, matchers...)
}

func (f fleet) isFiring(name string) string {
	return f.series("ALERTS", matcher("alertname", name), matcher("alertstate", "firing"))
}

// stuckAlert fires once the overdue requests have been at their level for s.For. It goes on while they
// have reached half that level at any time in twice as long.
func (f fleet) stuckAlert(s alert.Stuck) rule {
	name := f.prefix + "_" + s.Name
	overdue := fmt.Sprintf("sum by %s (%s)", f.by, f.metric(catalog.Overdue))
	arrivals := fmt.Sprintf("60 * sum by %s (rate(%s[2m]))", f.by, f.metric("requests_started_total"))
	level := fmt.Sprintf("clamp_min(%s * (%s or 0 * %s), %d)", number(s.Share), arrivals, overdue, s.MinRequests)
	starts := overdue + "\n>= " + level
	lately := fmt.Sprintf("max_over_time(%s[%s:10s])\n>= %s / 2", overdue, promDuration(max(2*s.For, 10*time.Second)), level)
	return rule{
		alert: name, expr: f.join("or", starts, f.join("and", lately, f.isFiring(name))), pending: s.For,
		labels: []pair{{"severity", s.Severity.String()}},
		annotations: []pair{
			{"summary", "Requests in flight have gone far too long without output"},
			{"description", `{{ printf "%.0f" $value }} requests are overdue. ` + f.prefix + "_" + catalog.Overdue + " says in which stage."},
		},
	}
}

// A timeRange is a PromQL range with an offset: a window that ended some time ago.
type timeRange struct{ length, ago time.Duration }

func (s timeRange) String() string {
	if s.ago == 0 {
		return "[" + promDuration(s.length) + "]"
	}
	return "[" + promDuration(s.length) + "] offset " + promDuration(s.ago)
}

// requests counts the served requests in a range, or the called ones in a fleet that serves none.
func (f fleet) requests(counter string, in timeRange, matchers ...string) string {
	var kinds []string
	for _, kind := range []string{"served", "called"} {
		picked := f.metric(counter, append([]string{matcher("kind", kind)}, matchers...)...)
		kinds = append(kinds, fmt.Sprintf("sum by %s (increase(%s%s))", f.by, picked, in))
	}
	return "(" + strings.Join(kinds, " or ") + ")"
}

// symptomCounts returns the requests in a range that had a symptom, and all that could have had it.
func (f fleet) symptomCounts(symptom slo.Symptom, in timeRange) (with, all string) {
	const ended = "requests_total"
	all = f.requests(ended, in)
	switch symptom {
	case slo.Abandoned:
		with, all = f.requests("abandoned_streams_total", in), f.requests(catalog.Streams, in)
	case slo.Invalid:
		with = f.requests(ended, in, matcher("outcome", "invalid"))
	case slo.Shed:
		with = f.requests(ended, in, matcher("outcome", "rejected"))
	case slo.Fallback:
		with = f.requests("class_requests_total", in, `class=~".*`+gatemark.DegradedSuffix+`"`)
	case slo.DeferredFailed:
		jobs := []string{matcher("kind", "called"), matcher("op", gatemark.DeferredOp)}
		count := func(matchers ...string) string {
			return fmt.Sprintf("sum by %s (increase(%s%s))", f.by, f.metric(ended, slices.Concat(jobs, matchers)...), in)
		}
		return count(`outcome!="ok"`), count()
	}
	// Refusals end at once and long streams do not, so a rise in the number in flight counts too.
	added := fmt.Sprintf("clamp_min(sum by %s (delta(%s%s)), 0)", f.by, f.metric("requests_inflight"), in)
	return with, "(" + all + " + " + added + ")"
}

func (f fleet) share(symptom slo.Symptom, in timeRange) string {
	with, all := f.symptomCounts(symptom, in)
	return with + "\n/ " + all
}

// shareLimit returns the expression of a limit. For a Jump it adds the usual share: that of the 30 windows
// before the last two. With under 20 requests in those, the alert takes a share of at least 0.3.
func (f fleet) shareLimit(s alert.Share, limit float64) string {
	if !s.Jump {
		return number(limit)
	}
	with, all := f.symptomCounts(s.Symptom, timeRange{30 * s.Window, 2 * s.Window})
	unknown := fmt.Sprintf("%s * group by %s (%s)", number(max(0.3-s.Limit, 0)), f.by, f.metric("requests_inflight"))
	return fmt.Sprintf("(%s + (%s\n  / (%s >= 20)\n  or %s))", number(limit), with, all, unknown)
}

// shareAlert follows the Watcher, but asks for two windows in a row over the limit rather than for both
// halves of one, since half a window may hold too few scrapes.
func (f fleet) shareAlert(s alert.Share) rule {
	const halfZ = "1.86" // half the normal quantile of a chance of 1 in 10,000
	name, limit := f.prefix+"_"+s.Name, f.shareLimit(s, s.Limit)
	over := func(in timeRange) string { return f.share(s.Symptom, in) + "\n> " + limit }
	supported := func(in timeRange) string {
		with, all := f.symptomCounts(s.Symptom, in)
		return fmt.Sprintf("sqrt((1 - %s) * (%s >= 5))\n- sqrt(%s * (1 + clamp_min(%s - %s, 0)))\n> %s", limit, with, limit, all, with, halfZ)
	}
	starts := f.join("and",
		over(timeRange{s.Window, 0}),
		over(timeRange{s.Window, s.Window}),
		f.join("or", supported(timeRange{2 * s.Window, 0}), supported(timeRange{8 * s.Window, 0})))
	goesOn := f.join("and", f.share(s.Symptom, timeRange{2 * s.Window, 0})+"\n> "+f.shareLimit(s, s.Limit/2), f.isFiring(name))
	summary := fmt.Sprintf("The share of requests with the symptom %s is over %s", s.Symptom, text.Percent(s.Limit))
	if s.Jump {
		summary += " more than the usual share"
	}
	return rule{
		alert: name, expr: f.join("or", starts, goesOn), labels: []pair{{"severity", s.Severity.String()}},
		annotations: []pair{{"summary", summary}, {"description", "The share is {{ $value | humanizePercentage }}."}},
	}
}
