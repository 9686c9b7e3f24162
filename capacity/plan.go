package capacity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/queueing"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
)

// PlanConfig holds what is known about a load. Give PeakQPS or a Trace; each further field lets
// the plan say more.
type PlanConfig struct {
	PeakQPS float64 // the highest offered load so far; by default the Trace's busiest second
	Growth  float64 // the multiple of that load to plan for; 1 by default

	// For the number of instances.
	InstanceQPS float64 // what one instance served in a load test while it met its objectives
	Derating    float64 // the share of InstanceQPS that production loses, such as 0.2; none by default
	Margin      float64 // DefaultMargin by default
	Spares      int     // instances on top, for failures and rollouts

	// SustainedQPS is the highest offered load that lasted for SustainedFor. If it is set, instances are
	// counted from it: one busy second says little about requests that take ten. With a Trace and no
	// PeakQPS, it is by default the Trace's highest rate over twice the mean service time, if that comes
	// to 5 seconds or more.
	SustainedQPS float64
	SustainedFor time.Duration

	// For the number of slots. The first three describe the time that a request holds a slot,
	// and by default come from the Trace.
	MeanService time.Duration // for Erlang C
	Variability float64       // for Allen-Cunneen; see Erlang
	P99Service  time.Duration // for the rule in Slots
	Trace       *Trace        // for replay

	MaxWait      time.Duration // the wait for a slot to stay within; 500 ms by default
	WaitQuantile float64       // the share of requests that must; 0.99 by default
}

// A Method is a way to find the number of slots.
type Method string

// The methods, in the order that a [Plan] lists them.
const (
	PeakRule     Method = "peak_rule"     // Slots
	ErlangC      Method = "erlang_c"      // Erlang.Slots
	AllenCunneen Method = "allen_cunneen" // Erlang.Slots with a Variability
	Replay       Method = "replay"        // Trace.Slots
)

// String returns the name that reports use, such as "Erlang C".
func (m Method) String() string {
	return cmp.Or(map[Method]string{PeakRule: "peak x p99", ErlangC: "Erlang C", AllenCunneen: "Allen-Cunneen"}[m], string(m))
}

// An Estimate is one method's answer.
type Estimate struct {
	Method Method `json:"method"`
	Slots  int    `json:"slots"`
	Basis  string `json:"basis"` // the inputs, in words

	// Replayed is the WaitQuantile of the wait when the Trace runs through that many slots.
	// It is 0 without a Trace.
	Replayed time.Duration `json:"replayed_wait_ns"`
}

// A Plan says how many instances and slots a load needs, and how each figure came about.
type Plan struct {
	TargetQPS float64 `json:"target_qps"` // PeakQPS x Growth
	Instances int     `json:"instances"`  // spares included; 0 without an InstanceQPS

	// SustainedQPS is the load that Instances was counted for, if that is not TargetQPS: the config's
	// SustainedQPS x Growth. InstancesAtPeak is then the count for TargetQPS. Otherwise both are 0.
	SustainedQPS    float64 `json:"sustained_qps,omitempty"`
	InstancesAtPeak int     `json:"instances_at_peak,omitempty"`

	// Slots is the number to provide over all instances, with no margin: that of the replay if
	// there is one, and otherwise the largest estimate. It is 0 if there are no estimates.
	Slots     int        `json:"slots"`
	Method    Method     `json:"method,omitempty"` // the one behind Slots
	Estimates []Estimate `json:"estimates,omitempty"`
	Disagree  bool       `json:"disagree"` // estimates differ by over 25%, and by more than one slot

	// Warnings are reasons to doubt the figures, in whole sentences whose wording may change.
	Warnings []string `json:"warnings,omitempty"`

	cfg PlanConfig // with the defaults filled in
}

// NewPlan runs every method for which cfg has the inputs.
//
// The queue models take the Trace's mean rate if there is a Trace, so that they describe the
// same traffic as the replay, and PeakQPS otherwise.
func NewPlan(cfg PlanConfig) (*Plan, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	model := cfg.fill()
	p := &Plan{TargetQPS: cfg.PeakQPS * cfg.Growth, cfg: cfg}
	if err := cmp.Or(positive("PeakQPS x Growth", p.TargetQPS), p.countInstances(), p.countSlots(model)); err != nil {
		return nil, err
	}
	if p.Instances == 0 && len(p.Estimates) == 0 {
		return nil, errors.New("capacity: nothing to plan from, want an InstanceQPS, a service time or a Trace")
	}
	p.warnAboutTrace(cfg.Trace)
	p.warnIfInstancesContradictSlots(model)
	return p, nil
}

func (c *PlanConfig) validate() error {
	load := positive("PeakQPS", c.PeakQPS)
	if c.Trace != nil {
		load = cmp.Or(c.Trace.usable(), atLeast("PeakQPS", c.PeakQPS, 0))
	}
	return cmp.Or(load, atLeast("Growth", cmp.Or(c.Growth, 1), 0.001), atLeast("InstanceQPS", c.InstanceQPS, 0),
		fraction("Derating", c.Derating), atLeast("Margin", cmp.Or(c.Margin, 1), 1), atLeast("Spares", c.Spares, 0),
		atLeast("MeanService", c.MeanService, 0), atLeast("Variability", c.Variability, 0),
		atLeast("P99Service", c.P99Service, 0), atLeast("MaxWait", c.MaxWait, 0),
		atLeast("SustainedQPS", c.SustainedQPS, 0), atLeast("SustainedFor", c.SustainedFor, 0),
		fraction("WaitQuantile", c.WaitQuantile))
}

// fill sets the defaults, and returns the queue model of the grown load.
func (c *PlanConfig) fill() Erlang {
	c.Growth = cmp.Or(c.Growth, 1)
	c.Margin = cmp.Or(c.Margin, DefaultMargin)
	c.MaxWait = cmp.Or(c.MaxWait, 500*time.Millisecond)
	c.WaitQuantile = cmp.Or(c.WaitQuantile, 0.99)
	measured := Erlang{QPS: c.PeakQPS}
	if c.Trace != nil {
		measured = c.Trace.model()
		if c.PeakQPS == 0 && c.SustainedQPS == 0 {
			c.takeSustainedFromTrace(cmp.Or(c.MeanService, measured.MeanService))
		}
		p99, _ := quantile.Exact(c.Trace.service, 0.99) // a Trace is never empty
		c.PeakQPS, c.P99Service = cmp.Or(c.PeakQPS, c.Trace.peak()), cmp.Or(c.P99Service, p99)
	}
	return Erlang{
		QPS:         measured.QPS * c.Growth,
		MeanService: cmp.Or(c.MeanService, measured.MeanService),
		Variability: cmp.Or(c.Variability, measured.Variability),
	}
}

func (c *PlanConfig) takeSustainedFromTrace(meanService time.Duration) {
	window, ok := queueing.PeakWindow(meanService)
	if !ok {
		return
	}
	qps, over := c.Trace.sustained(window)
	if over > time.Second && qps < c.Trace.peak() {
		c.SustainedQPS, c.SustainedFor = qps, over
	}
}

func (p *Plan) countInstances() (err error) {
	c := &p.cfg
	if c.InstanceQPS == 0 {
		return nil
	}
	p.Instances, err = c.instancesFor(p.TargetQPS)
	if err != nil || c.SustainedQPS == 0 {
		return err
	}
	p.SustainedQPS, p.InstancesAtPeak = c.SustainedQPS*c.Growth, p.Instances
	p.Instances, err = c.instancesFor(p.SustainedQPS)
	return err
}

func (c *PlanConfig) instancesFor(qps float64) (int, error) {
	serving, err := Instances(qps, c.InstanceQPS*exact.Complement(c.Derating), c.Margin)
	if err != nil {
		return 0, err
	}
	return roundUp("instances", float64(serving)+float64(c.Spares))
}

func (p *Plan) countSlots(model Erlang) error {
	c := &p.cfg
	var trace *Trace
	if c.Trace != nil {
		trace = c.Trace.faster(c.Growth)
	}
	plain := Erlang{QPS: model.QPS, MeanService: model.MeanService}
	for _, m := range []struct {
		method Method
		known  bool
		slots  func(q float64, maxWait time.Duration) (int, error)
		basis  string
	}{
		{PeakRule, c.P99Service > 0,
			func(float64, time.Duration) (int, error) { return Slots(p.TargetQPS, c.P99Service) },
			fmt.Sprintf("%s QPS x %s x %v, a rule of thumb", text.Number(p.TargetQPS), text.Duration(c.P99Service), slotMargin)},
		{ErlangC, model.MeanService > 0, plain.Slots,
			fmt.Sprintf("a smooth %s QPS, mean service %s", text.Number(model.QPS), text.Duration(model.MeanService))},
		{AllenCunneen, model.MeanService > 0 && model.Variability > 0, model.Slots,
			fmt.Sprintf("Erlang C with variability %.2f", model.Variability)},
		{Replay, trace != nil, trace.Slots, "the recorded arrivals, bursts included"},
	} {
		if !m.known {
			continue
		}
		slots, err := m.slots(c.WaitQuantile, c.MaxWait)
		if err != nil {
			return err
		}
		e := Estimate{Method: m.method, Slots: slots, Basis: m.basis}
		if waits, err := trace.Waits(slots); err == nil {
			e.Replayed, _ = waits.Quantile(c.WaitQuantile) // validated
		}
		p.Estimates = append(p.Estimates, e)
		if m.method == Replay || slots > p.Slots {
			p.Slots, p.Method = slots, m.method
		}
	}
	if len(p.Estimates) > 0 {
		lo, hi := p.extremes()
		p.Disagree = hi.Slots-lo.Slots > max(1, lo.Slots/4)
	}
	return nil
}

func (p *Plan) extremes() (lo, hi Estimate) {
	bySlots := func(a, b Estimate) int { return cmp.Compare(a.Slots, b.Slots) }
	return slices.MinFunc(p.Estimates, bySlots), slices.MaxFunc(p.Estimates, bySlots)
}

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
