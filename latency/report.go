package latency

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const (
	reportWidth = 100
	labelWidth  = 24
	tail        = 0.99
)

func reportQuantiles() [4]float64 { return [...]float64{0.5, 0.9, 0.95, tail} }

// String returns a report for people, 100 columns wide. It leaves out what was not measured, so a
// caller that knows some figures to be meaningless, such as the Rates of a log without timestamps
// or a Status's ErrorBudget, can zero them.
func (s *Snapshot) String() string {
	var r report
	r.overdue(s)
	r.rates(s)
	r.doubtfulSuccesses(s)
	for _, status := range s.Objectives {
		r.WriteByte('\n')
		r.objective(status)
	}
	for i := range s.Series {
		r.WriteByte('\n')
		r.series(s, &s.Series[i])
	}
	if len(s.Gauges)+len(s.Anomalies) > 0 {
		r.WriteByte('\n')
	}
	r.list("Gauges: ", mapped(s.Gauges, describeGauge))
	r.list("Anomalies: ", mapped(slices.Sorted(maps.Keys(s.Anomalies)), func(a span.Anomaly) string {
		return fmt.Sprintf("%s %d", a, s.Anomalies[a])
	}))
	for _, a := range slices.Sorted(maps.Keys(s.Anomalies)) {
		if advice := a.Advice(); advice != "" {
			r.line("  " + string(a) + ": " + advice)
		}
	}
	return strings.TrimPrefix(r.String(), "\n")
}

type report struct{ strings.Builder }

// line writes a line that may hold users' names, wrapped at the report's width.
func (r *report) line(s string) {
	const hanging = "    "
	indent := s[:len(s)-len(strings.TrimLeft(s, " "))] + hanging
	rest := []rune(text.Printable(s))
	for len(rest) > reportWidth {
		cut, skip := reportWidth, 0
		for i := reportWidth; i > len(indent) && skip == 0; i-- {
			if rest[i] == ' ' {
				cut, skip = i, 1
			}
		}
		r.WriteString(string(rest[:cut]) + "\n")
		rest = append([]rune(indent), rest[cut+skip:]...)
	}
	r.WriteString(string(rest) + "\n")
}

// list writes a line of the items that are not empty, unless all are.
func (r *report) list(prefix string, items []string) {
	items = slices.DeleteFunc(items, func(s string) bool { return s == "" })
	if len(items) > 0 {
		r.line(prefix + strings.Join(items, ", "))
	}
}

func mapped[T any](items []T, f func(T) string) []string {
	out := make([]string, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

// when returns s if ok, and otherwise "".
func when(ok bool, s string) string {
	if !ok {
		return ""
	}
	return s
}

// counted returns a text such as "3 canceled", or "" if n is 0.
func counted(n uint64, what string) string { return when(n > 0, fmt.Sprintf("%d %s", n, what)) }

func (r *report) rates(s *Snapshot) {
	rates := s.Rates
	success, ended := rates.SuccessRate()
	if !ended && len(s.Series) == 0 {
		r.list("", []string{"No requests have ended", counted(rates.InFlight, "in flight")})
	}
	if !ended || rates.Period() <= 0 {
		return
	}
	r.list("", []string{
		text.Count(rates.Ended, "request") + " in " + text.Duration(rates.Period()), text.Percent(success) + " ok",
		text.Number(rates.MeanInFlight()) + " in flight on average", counted(rates.InFlight, "now"),
	})
	r.list("", []string{
		text.Number(rates.QPS()) + " QPS", when(len(s.Objectives) > 0, "goodput "+text.Number(s.Goodput())),
		"offered " + text.Number(rates.Offered()) + describePeak(rates),
	})
	if s.Anomalies[UnevenPeriods] > 0 {
		r.line("These rates are too low: they are a sum of snapshots that cover different times.")
	}
	in, out := rates.TokensPerSecond()
	r.list("Tokens per second: ", []string{when(in > 0, text.Number(in)+" input"), when(out > 0, text.Number(out)+" output")})
}

func describePeak(rates capacity.Rates) string {
	if rates.Peak == 0 {
		return when(rates.Arrivals > 0, " (peak unknown)")
	}
	return fmt.Sprintf(" (TP99 %.0f, peak %.0f)", rates.TP99, rates.Peak)
}

func (r *report) objective(s slo.Status) {
	o, l := s.Objective, s.LeftOut
	r.line(s.String())
	r.line("  " + o.String())
	view := func(name string, t slo.Tally, note string) {
		if share, ok := t.Attainment(); ok {
			r.line(fmt.Sprintf("  %-15s %d of %d good (%s), %s%s", name, t.Good, t.Total(), text.Percent(share), s.VerdictOn(t), note))
		} else if note != "" {
			r.line(fmt.Sprintf("  %-15s no data%s", name, note))
		}
	}
	view("end-to-end", s.EndToEnd, "")
	view("queue-excluded", s.QueueExcluded, when(l.Rejected > 0, fmt.Sprintf("; leaves out %d rejected", l.Rejected)))
	if o.ExcludeColdStarts || o.ExcludeNetwork || o.CutOff != 0 {
		view("unfiltered", s.Unfiltered, "")
	}
	l.Rejected = 0 // The queue-excluded line has given this count.
	r.list("  left out        ", []string{l.String()})
	if s.NoTokenCount > 0 {
		r.line("  no token count  " + text.Count(s.NoTokenCount, "request") + ", which got no time for their tokens")
	}
	if b := s.ErrorBudget; b.Period > 0 && b.InPeriod.Bad > 0 {
		burn, burning := b.BurnRate()
		until, ends := b.Exhaustion()
		r.list("  error budget    ", []string{
			when(b.Remaining() >= 0, text.Percent(b.Remaining())+" left"), when(b.Remaining() < 0, "spent "+text.Number(1-b.Remaining())+" times over"),
			when(burning, "burn rate "+text.Number(burn)+" in the last hour"), when(ends && until > 0, "gone in "+text.Duration(until)),
		})
	}
}

func describeOutcomes(o Outcomes) (items []string) {
	for outcome, n := range o {
		items = append(items, counted(n, span.Outcome(outcome).String()))
	}
	return items
}

func describeGauge(g Gauge) string {
	return g.Name + " " + text.Number(g.Value()) + when(g.Instances > 1,
		fmt.Sprintf(" (mean of %d, %s to %s)", g.Instances, text.Number(g.Min), text.Number(g.Max)))
}

// title names a series in a report.
func (k seriesKey) title() string {
	return cmp.Or(k.op, "(no op)") + when(k.model != "", ", "+k.model) + when(k.kind == span.Called, " (called)")
}

func (r *report) series(snap *Snapshot, s *Series) {
	r.list(s.key().title()+": ", describeOutcomes(s.Outcomes))
	quantiles := reportQuantiles()
	r.row("", slices.Concat([]string{"count"}, mapped(quantiles[:], text.Quantile), []string{"max", "mean"}))
	for _, m := range measures {
		if m.Useful(s) {
			r.sketch(when(m.Base != "", "  ")+m.Label, m.In(s))
		}
	}
	for _, stage := range s.Stages {
		r.sketch("stage "+stage.Name, stage.Time)
	}
	for _, class := range s.Classes {
		if !isEmpty(class.Queue) && class.Queue.Max() > 0 {
			r.sketch("queue of "+class.Name, class.Queue)
		}
	}
	if len(s.Stages) > 0 {
		r.shares("total", s.TotalShares)
		r.shares("TTFT", s.TTFTShares)
	}
	for _, class := range s.Classes {
		r.list("  class "+class.Name+": ", describeOutcomes(class.Outcomes))
	}
	r.list("  ", mapped(counters[:], func(c Counter) string { return when(c.Label != "", counted(c.In(s), c.Label)) }))
	r.inputSizes(snap, s)
	for _, key := range s.GroupKeys() {
		r.groups(snap, key, s.By(key))
	}
}

func (r *report) sketch(label string, s *quantile.Sketch) {
	if isEmpty(s) {
		return
	}
	cells := []string{strconv.FormatUint(s.Count(), 10)}
	for _, q := range reportQuantiles() {
		d, _ := s.Quantile(q)
		cells = append(cells, text.Precise(d))
	}
	r.row(label, append(cells, text.Precise(s.Max()), text.Precise(s.Mean())))
}

func (r *report) row(label string, cells []string) {
	row := fmt.Appendf(nil, "  %-*s %12s", labelWidth, text.Fit(label, labelWidth), cells[0])
	for _, cell := range cells[1:] {
		row = fmt.Appendf(row, " %9s", cell)
	}
	r.line(string(row))
}

// shares writes where all requests and the tail spent a measure, largest stage first.
func (r *report) shares(measure string, between func(from, to float64) ([]Share, error)) {
	for _, part := range []struct {
		name string
		from float64
	}{{"all", 0}, {"from " + text.Quantile(tail), tail}} {
		shares, _ := between(part.from, 1)
		r.list(fmt.Sprintf("  %-*s ", labelWidth+2, "share of "+measure+", "+part.name), mapped(shares, func(s Share) string {
			return when(s.Fraction >= 0.001, s.Stage+" "+text.Percent(s.Fraction))
		}))
	}
}
