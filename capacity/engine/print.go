package engine

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
)

// A printer builds the text of a Model or an answer: a heading, and then labeled rows.
type printer struct{ strings.Builder }

func (p *printer) row(label, format string, args ...any) {
	fmt.Fprintf(p, "\n  %-13s %s", label, fmt.Sprintf(format, args...))
}

// writeTrust writes the rows that say how far to trust a model or an answer.
func (p *printer) writeTrust(m *Model, doubts []Doubt) {
	if m != nil {
		p.row("backtest", "%v", m.Backtest)
	}
	for _, d := range doubts {
		p.row("note", "%s", text.Printable(d.Text))
	}
}

func (p *printer) writeExtrapolation(multiple float64) {
	if multiple > 1.05 {
		p.row("extrapolated", "to %s times the busiest load that was seen", formatMultiple(multiple))
	} else {
		p.row("extrapolated", "no, a load this high was seen")
	}
}

// String describes the engine, with its backtest and its doubts.
func (m *Model) String() string {
	if m == nil {
		return "no engine model"
	}
	var p printer
	s := m.Step
	p.WriteString("Engine")
	if m.seen.Requests > 0 {
		fmt.Fprintf(&p, ", fitted on %s with up to %d at once", text.Count(m.seen.Requests, "request"), m.seen.Sequences)
	}
	p.row("step", "%s + %s a token + %s per 1k tokens of context", text.Duration(s.Base), text.Duration(s.Per1kTokens/1000), text.Duration(s.Per1kContext))
	if s.Per1kPrefill > 0 {
		p.row("prefill", "%s per 1k tokens, or %s tokens a second", text.Duration(s.Per1kPrefill), text.Number(1000/s.Per1kPrefill.Seconds()))
	} else {
		p.row("prefill", "unknown")
	}
	if m.Lookahead {
		p.row("overhead", "%s on each first token, and one step more when the engine is busy", text.Duration(m.Overhead))
	} else {
		p.row("overhead", "%s on each first token", text.Duration(m.Overhead))
	}
	limit := func(n int) string {
		if n == 0 {
			return "unknown"
		}
		return strconv.Itoa(n)
	}
	p.row("limits", "sequences %s, KV tokens %s, tokens in a step %s", limit(m.Limits.Sequences), limit(m.Limits.KVTokens), limit(m.Limits.StepTokens))
	p.writeTrust(m, m.Doubts)
	return p.String()
}

// String gives the whole answer, with its backtest and its doubts.
func (h *Headroom) String() string {
	if h == nil {
		return "no headroom"
	}
	var p printer
	if h.MaxQPS.Likely == 0 {
		fmt.Fprintf(&p, "Headroom: none, since objective %q is predicted to be missed even at the lightest load", h.EndedBy)
		if h.MaxQPS.High > 0 {
			p.row("highest rate", "%s", formatRange(h.MaxQPS, " QPS", text.Number))
		}
		p.writeTrust(h.Model, h.Doubts)
		return p.String()
	}
	multiples := Range[float64]{h.MaxQPS.Low / h.QPS, h.MaxQPS.Likely / h.QPS, h.MaxQPS.High / h.QPS}
	fmt.Fprintf(&p, "Headroom: one engine takes %s times this load of %s QPS", formatRange(multiples, "", formatMultiple), text.Number(h.QPS))
	p.row("highest rate", "%s", formatRange(h.MaxQPS, " QPS", text.Number))
	p.row("ended by", "%s", h.describeBottleneck())
	instances := formatRange(h.Instances, "", func(n int) string {
		if n == unreachableInstances {
			return "no number"
		}
		return strconv.Itoa(n)
	})
	p.row("instances", "%s for %s QPS, with none to spare", instances, text.Number(h.QPS*h.Growth))
	if h.Slots.Likely > 0 {
		p.row("concurrency", "limit each engine to %s", formatRange(h.Slots, " at once", strconv.Itoa))
	}
	p.writeExtrapolation(h.Beyond)
	p.writeTrust(h.Model, h.Doubts)
	return p.String()
}

// describeBottleneck says what ends the highest rate.
func (h *Headroom) describeBottleneck() string {
	cause := "saturation: above that rate, the queue grows without end"
	if h.EndedBy != "" {
		cause = fmt.Sprintf("objective %q", h.EndedBy)
	}
	switch h.Limit {
	case "Sequences":
		cause += ", as requests wait for the limit on sequences"
	case "KVTokens":
		cause += ", as the KV cache fills"
	case "StepTokens":
		cause += ", as prompts wait for room in a step"
	}
	return cause
}

// String gives the whole answer, with its backtest and its doubts.
func (f *Forecast) String() string {
	if f == nil {
		return "no forecast"
	}
	var p printer
	fmt.Fprintf(&p, "Forecast for one engine at %s QPS, %s times this load", text.Number(f.QPS), text.Number(f.Growth))
	if f.Overloaded {
		p.row("overloaded", "the engine falls behind, and the queue grows for as long as the load lasts")
	} else {
		for i, l := range []Latencies{f.TTFT, f.TPOT, f.Total} {
			p.row(measure(i).String(), "p50 %s, p99 %s", formatRange(l.P50, "", formatLatency), formatRange(l.P99, "", formatLatency))
		}
	}
	for _, s := range f.Objectives {
		p.row("objective", "%q %s: %s %s against %s", s.Objective.Name, s.outlook(),
			text.Quantile(s.Objective.Target), formatRange(s.Latency, "", formatLatency), text.Duration(s.Budget))
	}
	p.writeExtrapolation(f.Beyond)
	p.writeTrust(f.Model, f.Doubts)
	return p.String()
}

// outlook says "met" or "missed" only if the whole range agrees.
func (s ObjectiveForecast) outlook() string {
	switch {
	case s.Latency.High <= s.Budget:
		return "is met"
	case s.Latency.Likely <= s.Budget:
		return "may be met"
	case s.Latency.Low <= s.Budget:
		return "is likely missed"
	}
	return "is missed"
}

// formatRange returns a text such as "7.9 QPS (6.1 to 8.6)", without the ends if they read the same.
func formatRange[T int | float64 | time.Duration](r Range[T], unit string, format func(T) string) string {
	low, likely, high := format(r.Low), format(r.Likely), format(r.High)
	if low == high {
		return likely + unit
	}
	return likely + unit + " (" + low + " to " + high + ")"
}

func formatLatency(d time.Duration) string {
	if d == Unbounded {
		return "unbounded"
	}
	return text.Duration(d)
}

// formatMultiple gives a multiple about two digits, since it is not known any better.
func formatMultiple(v float64) string {
	if v >= 10 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 2, 64)
}
