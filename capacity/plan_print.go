package capacity

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/inferlat/inferlat/internal/text"
)

// String lays the plan out for people, within 100 columns.
func (p *Plan) String() string {
	c := &p.cfg
	var b strings.Builder
	fmt.Fprintf(&b, "Capacity plan for %s QPS", text.Number(p.TargetQPS))
	if c.Growth == 0 { // decoded or built by hand: the inputs are gone
		return b.String() + fmt.Sprintf(": %s, %s", text.Count(p.Instances, "instance"), text.Count(p.Slots, "slot")) +
			warningLines(p.Warnings)
	}
	if c.Growth != 1 {
		fmt.Fprintf(&b, " (peak %s x growth %v)", text.Number(c.PeakQPS), c.Growth)
	}
	if p.Instances > 0 {
		fmt.Fprintf(&b, "\n  %s: %s", text.Count(p.Instances, "instance"), p.instanceBasis())
	}
	if p.SustainedQPS > 0 {
		lasting := "that lasted"
		if c.SustainedFor > 0 {
			lasting += " " + text.Duration(c.SustainedFor)
		}
		fmt.Fprintf(&b, "\n    That is for the highest load %s. The busiest second would ask for %s.",
			lasting, text.Count(p.InstancesAtPeak, "instance"))
	}
	if len(p.Estimates) > 0 {
		fmt.Fprintf(&b, "\n  %s in all, by %s, for a %s wait within %s\n", text.Count(p.Slots, "slot"), p.Method,
			text.Quantile(c.WaitQuantile), text.Duration(c.MaxWait))
		p.writeEstimates(&b)
	}
	return strings.TrimSuffix(b.String(), "\n") + warningLines(p.Warnings)
}

// warningLines returns each warning on new lines of its own.
func warningLines(warnings []string) string {
	var lines strings.Builder
	for _, warning := range warnings {
		lines.WriteString("\n" + text.Wrap("  warning: ", "    ", warning))
	}
	return lines.String()
}

// instanceBasis writes out the arithmetic behind the count of instances.
func (p *Plan) instanceBasis() string {
	c := &p.cfg
	each := text.Number(c.InstanceQPS) + " QPS each"
	if c.Derating > 0 {
		each = fmt.Sprintf("(%s, less %s)", each, text.Target(c.Derating))
	}
	basis := fmt.Sprintf("%s QPS / %s x margin %v, rounded up", text.Number(cmp.Or(p.SustainedQPS, p.TargetQPS)), each, c.Margin)
	if c.Spares > 0 {
		basis += ", + " + text.Count(c.Spares, "spare")
	}
	return basis
}

func (p *Plan) writeEstimates(b *strings.Builder) {
	w := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	row := func(method, slots, wait, basis string) {
		if p.cfg.Trace != nil {
			slots += fmt.Sprintf("\t%13s", wait)
		}
		fmt.Fprintf(w, "    %s\t%s\t%s\n", method, slots, basis)
	}
	row("method", "slots", "replayed wait", "from")
	for _, e := range p.Estimates {
		row(e.Method.String(), fmt.Sprintf("%5d", e.Slots), text.Duration(e.Replayed), e.Basis)
	}
	w.Flush()
	if !p.Disagree {
		return
	}
	lo, hi := p.extremes()
	advice := "Replay a trace to settle it."
	if p.Method == Replay {
		advice = "Only the replay sees the real bursts."
	}
	fmt.Fprintf(b, "  The methods disagree, from %d to %d slots. %s", lo.Slots, hi.Slots, advice)
}
