package latencyui

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

// headline answers "is it all right?" in a line. It is green only if nothing on the page disagrees.
func headline(snap *latency.Snapshot, all *latency.Series, firing []alert.Event, findings int) (tone, line string) {
	named := func(pick func(slo.Status) bool) string {
		var names []string
		for _, s := range snap.Objectives {
			if pick(s) {
				names = append(names, "“"+text.Fit(s.Objective.Name, 40)+"”")
			}
		}
		switch len(names) {
		case 0:
			return ""
		case 1:
			return "Objective " + names[0]
		case 2:
			return "Objectives " + strings.Join(names, " and ")
		}
		return fmt.Sprintf("%d of %d objectives", len(names), len(snap.Objectives))
	}
	missed := named(func(s slo.Status) bool { return s.Verdict == slo.Missed })
	excused := named(func(s slo.Status) bool { return s.Objective.Verdict(s.EndToEnd) == slo.Missed })
	unsure := named(func(s slo.Status) bool { return s.Verdict != slo.Met })
	urgent := slices.DeleteFunc(slices.Clone(firing), func(e alert.Event) bool { return e.Severity == alert.Info })
	switch {
	case missed != "":
		return toneBad, missed + " missed"
	case len(urgent) > 0 && urgent[0].Severity == alert.Page:
		return toneBad, "Alert " + text.Fit(urgent[0].Name, 80) + " is firing"
	case excused != "":
		return toneWarn, excused + " missed end-to-end"
	case len(snap.Series) == 0:
		return toneNone, "No requests have ended"
	case len(snap.Objectives) == 0:
		tone, line = toneNone, counted(all.Outcomes.Total(), "request")+", and no objectives to judge by"
	case unsure != "":
		tone, line = toneNone, unsure+": too few requests for a verdict"
	default:
		tone, line = toneGood, "All objectives met"
	}
	if len(urgent)+findings > 0 {
		return toneWarn, line + ", with " + joined(" and ", when(len(urgent) > 0, counted(len(urgent), "alert")), when(findings > 0, counted(findings, "finding")))
	}
	return tone, line
}

// reason says where the tail spent its time.
func reason(s *latency.Series) string {
	m := measures(s)[0]
	tail, _ := m.shares(tailFrom, 1)
	if len(s.Stages) == 0 || len(tail) == 0 {
		return ""
	}
	typical, _ := m.shares(typicalFrom, typicalTo)
	return fmt.Sprintf("The slowest 1%% spent %s of their %s in %s, against %s for typical requests.",
		share(tail[0].Fraction), m.prose, text.Fit(tail[0].Stage, 40), share(shareOf(typical, tail[0].Stage).Fraction))
}

// A figure is one of the large numbers under the headline.
type figure struct{ Name, Value, Note, Tone string }

func figures(snap *latency.Snapshot, s *latency.Series, capacityQPS float64) (list []figure) {
	for _, m := range append(measures(s), measure{name: "TPOT", sketch: s.TPOT}) {
		if m.sketch.Count() > 0 {
			list = append(list, figure{Name: m.name + " p99", Value: percentile(m.sketch, tailFrom), Note: "p50 " + percentile(m.sketch, 0.5)})
		}
	}
	r := snap.Rates
	if n, ok := s.Outcomes.Total(), s.Outcomes[span.OK]; n > 0 {
		if r.Ended > 0 {
			n, ok = r.Ended, r.OK
		}
		list = append(list, figure{Name: "Success", Value: text.Percent(float64(part(ok, n))), Note: grouped(n-ok) + " of " + grouped(n) + " not ok"})
	}
	if r.Period() <= 0 {
		return list
	}
	list = append(list, figure{Name: "QPS", Value: text.Number(r.QPS()), Note: joined(", ",
		when(len(snap.Objectives) > 0, text.Number(snap.Goodput())+" good"), text.Number(r.Offered())+" offered")})
	if level, err := capacity.LevelOf(r.Offered(), capacityQPS); err == nil {
		list = append(list, figure{
			"Mean load", text.Percent(r.Offered() / capacityQPS),
			joined(", ", "of "+text.Number(capacityQPS)+" QPS", when(r.Peak > 0, "peak "+text.Number(r.Peak))),
			map[capacity.Level]string{capacity.Orange: toneWarn, capacity.Red: toneBad}[level],
		})
	}
	return append(list, figure{Name: "In flight", Value: grouped(r.InFlight), Note: "mean " + text.Number(r.MeanInFlight())})
}

func percentile(s *quantile.Sketch, q float64) string {
	d, err := s.Quantile(q)
	return known(d, err == nil)
}

type objective struct {
	ID, Name, Statement string
	Verdict, Tone       string
	Views               []tally
	Notes               string // what the verdict leaves out
	Budget              *errorBudget
}

type tally struct {
	Name, Share, Counts, Verdict, Tone string
	Binding                            bool
}

type errorBudget struct {
	Name, Value, Note, Tone string
	Left                    frac
}

func toneOf(v slo.Verdict) string {
	return cmp.Or(map[slo.Verdict]string{slo.Met: toneGood, slo.Missed: toneBad}[v], toneNone)
}

func newObjective(s slo.Status) objective {
	o, l := s.Objective, s.LeftOut
	view := func(name string, t slo.Tally, binding bool) tally {
		return tally{
			name, attainment(t, o.Target), grouped(t.Bad) + " bad, " + grouped(o.Allowed(t.Total())) + " allowed",
			o.Verdict(t).String(), toneOf(o.Verdict(t)), binding,
		}
	}
	leftOut := joined(", ", some(l.Canceled, "canceled"), some(l.Invalid, "invalid"), some(l.Unmeasured, "without the measure"),
		some(l.ColdStarts, "cold"), some(l.Outliers, "past the cut-off"), some(l.Rejected, "rejected (queue-excluded only)"))
	unfiltered := view("", s.Unfiltered, false)
	tone := toneOf(s.Verdict)
	if s.Verdict == slo.Met && o.Verdict(s.EndToEnd) == slo.Missed {
		tone = toneWarn
	}
	return objective{
		ID: anchor("objective", o.Name), Name: text.Printable(o.Name), Statement: text.Printable(o.String()),
		Verdict: s.Verdict.String(), Tone: tone,
		Views: []tally{view("End-to-end", s.EndToEnd, !o.ExcludeQueue), view("Queue-excluded", s.QueueExcluded, o.ExcludeQueue)},
		Notes: joined(" ",
			when(leftOut != "", "Left out: "+leftOut+"."),
			when(s.Unfiltered.Total() > 0 && s.Unfiltered != s.Binding(), "Without its exclusions: "+unfiltered.Share+", "+unfiltered.Verdict+"."),
			when(s.NoTokenCount > 0, counted(s.NoTokenCount, "request")+" had no token count."),
			when(s.Verdict == slo.Inconclusive, "A pass takes "+counted(s.Needed(), "more good request")+".")),
		Budget: newErrorBudget(s.ErrorBudget),
	}
}

// attainment spells the share of good requests, if any, with enough digits that it is not rounded
// across the target: 89.96% must not read as 90% beside a missed objective of 90%.
func attainment(t slo.Tally, target float64) string {
	good, ok := t.Attainment()
	s := text.Percent(good)
	for decimals := 1; decimals < 10; decimals++ {
		shown, _ := strconv.ParseFloat(strings.TrimSuffix(s, "%")+"e-2", 64)
		if (shown < target) == (good < target) {
			break
		}
		s = strconv.FormatFloat(good*100, 'f', decimals, 64) + "%"
	}
	return when(ok, s)
}

func newErrorBudget(b slo.ErrorBudget) *errorBudget {
	if b.Period <= 0 {
		return nil
	}
	left := b.Remaining()
	burn, burning := b.BurnRate()
	until, ends := b.Exhaustion()
	e := &errorBudget{
		Name: "Error budget, " + text.Duration(b.Period), Value: text.Percent(left) + " left", Tone: toneGood, Left: part(left, 1),
		Note: joined(", ", when(burning, "1h burn rate "+text.Number(burn)), when(ends && until > 0 && burn > 1, "gone in "+text.Duration(until))),
	}
	switch {
	case b.InPeriod.Total() == 0:
		e.Value, e.Tone = "untouched", toneNone
	case left <= 0:
		e.Value, e.Tone = "spent "+text.Number(1-left)+"×", toneBad
	case burn > 1 || left < 0.25:
		e.Tone = toneWarn
	}
	return e
}

func shareOf(shares []latency.Share, stage string) latency.Share {
	if i := slices.IndexFunc(shares, func(s latency.Share) bool { return s.Stage == stage }); i >= 0 {
		return shares[i]
	}
	return latency.Share{}
}
