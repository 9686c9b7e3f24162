package diagnose

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// Config describes the service for [WhatIf]. With the zero value, WhatIf predicts for all requests,
// and leaves their queue time as it was.
type Config struct {
	// Op and Model pick the requests whose percentiles are predicted, as in Snapshot.Select.
	// All requests still share the slots, and each objective picks its own.
	Op, Model string

	// Slots is how many requests run at once, behind one first-come-first-served queue. With it the
	// queue time is worked out anew. With 0 it stays as it was, which understates a gain under load.
	Slots int

	// OutsideSlot lists the stages that run without a slot, such as preprocess before the queue.
	// All other time but queue time holds one.
	OutsideSlot []string
}

// A Change is an optimization for [WhatIf] to predict. It has nothing to do with [Changes].
type Change struct {
	Name string `json:"name,omitempty"` // for people; by default it is made from the rest

	// Stages names the stages that become faster. So do the stages inside them, except for a queue.
	// span.Other stands for the time in no stage.
	Stages []string `json:"stages"`

	Speedup float64 `json:"speedup"`        // 2 halves their time, and 0.5 doubles it
	Cost    float64 `json:"cost,omitempty"` // in any unit that all the changes share; 0 means 1
}

// A Prediction is what one Change would do on its own.
type Prediction struct {
	Change Change  `json:"change"`
	Before Outlook `json:"before"` // as measured
	After  Outlook `json:"after"`

	Saved    time.Duration `json:"saved_ns"`           // taken off the mean total; negative for a loss
	Warnings []string      `json:"warnings,omitempty"` // reasons for doubt
}

// An Outlook holds the figures that a Prediction compares.
type Outlook struct {
	Total      Percentiles  `json:"total"`         // of ok requests
	TTFT       Percentiles  `json:"ttft,omitzero"` // zero if nothing was streamed
	Objectives []Attainment `json:"objectives"`    // those that judge some sampled request, in the Snapshot's order
}

// Percentiles sum up one measure.
type Percentiles struct {
	P50  time.Duration `json:"p50_ns"`
	P99  time.Duration `json:"p99_ns"`
	Mean time.Duration `json:"mean_ns"`
}

// An Attainment is the share of requests that meet an objective, with and without their queue time.
type Attainment struct {
	Objective     string  `json:"objective"`
	EndToEnd      float64 `json:"end_to_end"`
	QueueExcluded float64 `json:"queue_excluded"`
}

// WhatIf predicts the effect of each change from the requests in snap's sample, and returns the
// predictions with the most time saved per unit of cost first. The same snap always gives the same
// result. If it has no sampled request to go by, the error wraps quantile.ErrEmpty.
//
// It assumes that the traffic stays the same, that failed and rejected requests remain so, and that
// a stage's time does not depend on the load. Time in which another stage runs too is not saved.
func WhatIf(snap *latency.Snapshot, cfg Config, changes ...Change) ([]Prediction, error) {
	if cfg.Slots < 0 {
		return nil, fmt.Errorf("diagnose: Slots is %d, want 0 for unknown, or more", cfg.Slots)
	}
	if len(changes) == 0 {
		return nil, errors.New("diagnose: there are no changes to predict")
	}
	m, err := newModel(cmp.Or(snap, new(latency.Snapshot)), cfg)
	if err != nil {
		return nil, fmt.Errorf("diagnose: %w", err)
	}
	if err := m.checkStages(cfg.OutsideSlot); err != nil {
		return nil, fmt.Errorf("diagnose: OutsideSlot: %w", err)
	}
	for _, c := range changes {
		if err := m.check(c); err != nil {
			return nil, fmt.Errorf("diagnose: change %q: %w", c.name(), err)
		}
	}
	m.calibrate()
	predictions := make([]Prediction, len(changes))
	for i, c := range changes {
		predictions[i] = m.predict(c)
	}
	slices.SortStableFunc(predictions, func(a, b Prediction) int { return cmp.Compare(b.perCost(), a.perCost()) })
	return predictions, nil
}

func (m *model) check(c Change) error {
	switch {
	case !(c.Speedup >= 0.001):
		return fmt.Errorf("speedup is %v, want 0.001 or more", c.Speedup)
	case !(c.Cost >= 0 && c.Cost <= math.MaxFloat64):
		return fmt.Errorf("cost is %v, want a finite number from 0", c.Cost)
	case len(c.Stages) == 0:
		return errors.New("it names no stage")
	case m.cfg.Slots > 0 && slices.Contains(c.Stages, span.Queue):
		return errors.New("the queue follows from Slots, so it cannot be sped up as well")
	}
	return m.checkStages(c.Stages)
}

func (m *model) checkStages(stages []string) error {
	known := []string{span.Other}
	for _, stage := range m.all.Stages {
		known = append(known, stage.Name)
	}
	for _, name := range stages {
		if !slices.Contains(known, name) {
			return fmt.Errorf("no request has the stage %q, want one of %q", name, known)
		}
	}
	return nil
}

func (c Change) name() string {
	how := text.Number(c.Speedup) + "x faster"
	if c.Speedup > 0 && c.Speedup < 1 {
		how = text.Number(1/c.Speedup) + "x slower"
	}
	return cmp.Or(c.Name, strings.TrimSpace(strings.Join(c.Stages, " and ")+" "+how))
}

func (p Prediction) perCost() float64 { return float64(p.Saved) / cmp.Or(p.Change.Cost, 1) }

func percentiles(s *quantile.Sketch) Percentiles {
	return Percentiles{quantileOf(s, 0.5), quantileOf(s, 0.99), s.Mean()}
}

// String gives the saving, and then each figure before and after, 100 columns wide.
func (p Prediction) String() string {
	head := fmt.Sprintf("%s: saves %s a request", p.Change.name(), text.Duration(p.Saved))
	if p.Saved < 0 {
		head = fmt.Sprintf("%s: adds %s a request", p.Change.name(), text.Duration(-p.Saved))
	} else if p.Change.Cost > 0 {
		head += fmt.Sprintf(", %s per unit of cost", text.Duration(nanos.Round(p.perCost())))
	}
	lines := []string{text.Wrap("", "  ", head)}
	row := func(label string, a, b Percentiles) {
		if a != (Percentiles{}) {
			lines = append(lines, fmt.Sprintf("  %s p50 %s -> %s, p99 %s -> %s", label,
				text.Duration(a.P50), text.Duration(b.P50), text.Duration(a.P99), text.Duration(b.P99)))
		}
	}
	row("total", p.Before.Total, p.After.Total)
	row("TTFT", p.Before.TTFT, p.After.TTFT)
	for i := range min(len(p.Before.Objectives), len(p.After.Objectives)) {
		a, b := p.Before.Objectives[i], p.After.Objectives[i]
		lines = append(lines, text.Wrap("  ", "    ", fmt.Sprintf("SLO %q end-to-end %s -> %s, queue-excluded %s -> %s", a.Objective,
			text.Percent(a.EndToEnd), text.Percent(b.EndToEnd), text.Percent(a.QueueExcluded), text.Percent(b.QueueExcluded))))
	}
	for _, warning := range p.Warnings {
		lines = append(lines, text.Wrap("  warning: ", "    ", warning))
	}
	return strings.Join(lines, "\n")
}
