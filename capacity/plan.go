package capacity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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

	// These fields give the number of instances.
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

	// These fields give the number of slots. The first three describe the time that a request holds
	// a slot, and by default come from the Trace.
	MeanService time.Duration // for Erlang C
	Variability float64       // for Allen-Cunneen; see Erlang
	P99Service  time.Duration // for the rule in Slots
	Trace       *Trace        // for replay

	MaxWait      time.Duration // the longest acceptable wait for a slot; 500 ms by default
	WaitQuantile float64       // the share of requests that must wait no longer than that; 0.99 by default
}

// A Method is a way to find the number of slots.
type Method string

// The methods, in the order that a [Plan] lists them.
const (
	PeakRule     Method = "peak_rule"     // the rule of thumb in the function Slots
	ErlangC      Method = "erlang_c"      // Erlang.Slots
	AllenCunneen Method = "allen_cunneen" // Erlang.Slots with a Variability
	Replay       Method = "replay"        // Trace.Slots
)

// String returns the name that reports use, such as "Erlang C".
func (m Method) String() string {
	return cmp.Or(map[Method]string{PeakRule: "peak x p99", ErlangC: "Erlang C", AllenCunneen: "Allen-Cunneen"}[m], string(m))
}

// An Estimate is the number of slots that one [Method] asks for.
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
	Method    Method     `json:"method,omitempty"` // the method that gave Slots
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
	model := cfg.fillDefaults()
	p := &Plan{TargetQPS: cfg.PeakQPS * cfg.Growth, cfg: cfg}
	if err := positive("PeakQPS x Growth", p.TargetQPS); err != nil {
		return nil, err
	}
	if err := p.countInstances(); err != nil {
		return nil, err
	}
	if err := p.countSlots(model); err != nil {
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

// fillDefaults sets the defaults, and returns the queue model of the grown load.
func (c *PlanConfig) fillDefaults() Erlang {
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
		c.P99Service = cmp.Or(c.P99Service, p99)
		c.PeakQPS = cmp.Or(c.PeakQPS, c.Trace.peak())
	}
	return Erlang{
		QPS:         measured.QPS * c.Growth,
		MeanService: cmp.Or(c.MeanService, measured.MeanService),
		Variability: cmp.Or(c.Variability, measured.Variability),
	}
}

// takeSustainedFromTrace sets SustainedQPS and SustainedFor, if the requests are so long that the
// busiest second overstates the load.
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
	p.InstancesAtPeak = p.Instances
	p.SustainedQPS = c.SustainedQPS * c.Growth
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

// countSlots adds an Estimate for each method that has its inputs, and picks the plan's Slots from them.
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
		if trace != nil && slots > 0 {
			waits, _ := trace.Waits(slots) // the trace and the quantile have been validated
			e.Replayed, _ = waits.Quantile(c.WaitQuantile)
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

// extremes returns the estimates with the fewest and the most slots. There must be at least one.
func (p *Plan) extremes() (lo, hi Estimate) {
	bySlots := func(a, b Estimate) int { return cmp.Compare(a.Slots, b.Slots) }
	return slices.MinFunc(p.Estimates, bySlots), slices.MaxFunc(p.Estimates, bySlots)
}
