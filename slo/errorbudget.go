package slo

import (
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/rolling"
)

// An ErrorBudget is the share of bad requests that an objective allows over its rolling period.
// Every good request adds to it, so good days pay for a short overrun. Its tallies are the binding ones.
type ErrorBudget struct {
	Target   float64       `json:"target"`
	Period   time.Duration `json:"period_ns"`
	InPeriod Tally         `json:"in_period"`
	LastHour Tally         `json:"last_hour"`
}

// Remaining returns the share of the budget that is left: 1 if nothing was bad or nothing happened,
// and below 0 once it is overspent.
func (b ErrorBudget) Remaining() float64 {
	burn, _ := b.InPeriod.BurnRate(b.Target)
	return 1 - burn
}

// BurnRate returns the [Tally.BurnRate] of the last hour.
func (b ErrorBudget) BurnRate() (float64, bool) { return b.LastHour.BurnRate(b.Target) }

// Exhaustion returns how long the remaining budget lasts at the last hour's burn rate and steady
// traffic, and 0 if none remains. It reports false if some remains and nothing is burning it.
func (b ErrorBudget) Exhaustion() (time.Duration, bool) {
	burn, _ := b.BurnRate()
	switch left := b.Remaining(); {
	case left <= 0:
		return 0, true
	case burn == 0:
		return 0, false
	default:
		return nanos.Round(left * float64(b.Period) / burn), true
	}
}

const (
	// historyStep is the width of a history's finest slots. Its other widths are multiples of this.
	historyStep = 10 * time.Second

	// maxHistorySlots is the most slots in any ring of a history.
	maxHistorySlots = 720
)

// A history holds an objective's binding tallies in fixed memory, in three rings: the last hour
// in slots of 10 seconds, the last six hours in slots of a minute, and the objective's whole period.
type history [3]rolling.Ring[Tally]

func newHistory(now time.Time, period time.Duration) history {
	ring := func(width time.Duration, n int) rolling.Ring[Tally] {
		return rolling.NewRing[Tally](rolling.GridAround(now, width), n)
	}
	// The period's slots are the narrowest multiple of historyStep that needs no more than maxHistorySlots.
	width := (period + maxHistorySlots*historyStep - 1) / (maxHistorySlots * historyStep) * historyStep
	return history{ring(historyStep, 360), ring(time.Minute, 360), ring(width, int(period/width))}
}

func (h *history) add(at time.Time, t Tally) {
	for i := range h {
		addAt(&h[i], at, t)
	}
}

// addAt adds t to the slot that holds at, unless that slot has left the ring.
func addAt(ring *rolling.Ring[Tally], at time.Time, t Tally) {
	if t.Total() == 0 {
		return
	}
	if slot := ring.At(at); slot != nil {
		slot.add(t)
	}
}

// sum adds up a window from the finest ring that spans it.
func (h *history) sum(window time.Duration, end time.Time) (t Tally) {
	ring := &h[0]
	for i := range h {
		if ring.Length() < window && h[i].Length() > ring.Length() {
			ring = &h[i]
		}
	}
	for _, slot := range ring.Last(window, end) {
		t.add(*slot)
	}
	return t
}

func (h *history) budget(o *Objective, now time.Time) ErrorBudget {
	return ErrorBudget{o.Target, o.period(), h.sum(o.period(), now), h.sum(time.Hour, now)}
}
