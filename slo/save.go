package slo

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/wire"
)

func budgetsFormat() wire.Format {
	return wire.Format{Name: "set of error budgets", Magic: "ILeb", Version: 1}
}

// SaveBudgets encodes the error budgets with a version and a checksum, for the next process to
// restore. Store it so that a crash cannot leave half of it: write a new file, then rename that.
func (e *Evaluator) SaveBudgets() (saved []byte) {
	e.batches.Flushed(func() { saved = budgetsFormat().Append(nil, e.appendBudgets) })
	return saved
}

func (e *Evaluator) appendBudgets(b []byte) []byte {
	b = wire.AppendLen(b, len(e.objectives))
	for i, o := range e.objectives {
		b = wire.AppendBytes(b, o.jsonText())
		for r := range e.histories[i] {
			ring := &e.histories[i][r]
			slots := maps.Collect(ring.All())
			b = wire.AppendLen(b, len(slots))
			for _, slot := range slices.Sorted(maps.Keys(slots)) {
				b = wire.AppendTime(b, ring.Middle(slot).Round(time.Second))
				b = wire.AppendUint(wire.AppendUint(b, slots[slot].Good), slots[slot].Bad)
			}
		}
	}
	return b
}

// A savedBudget is one objective's history as SaveBudgets stored it.
type savedBudget struct {
	objective Objective
	rings     [len(history{})][]savedSlot
}

type savedSlot struct {
	at    time.Time
	tally Tally
}

// RestoreBudgets adds saved error budgets to those of e, once. Only the error budgets and the
// alerts that read them carry over; a Status's other counts start afresh.
//
// An objective's Target, Confidence and Period may have changed. If anything else has, or it is
// gone, its old counts mean something else, and its name is returned in dropped. If saved is
// damaged, cut short or from a newer release, the result is an error and nothing changes.
func (e *Evaluator) RestoreBudgets(saved []byte) (dropped []string, err error) {
	var budgets []savedBudget
	if err := budgetsFormat().Read(saved, func(r *wire.Reader) { budgets = readBudgets(r) }); err != nil {
		return nil, fmt.Errorf("slo: %w", err)
	}
	e.batches.Flushed(func() {
		if e.restored {
			err = errors.New("slo: error budgets were already restored, and would count twice")
			return
		}
		e.restored = true
		for _, b := range budgets {
			kept := e.restore(&b)
			if !kept {
				dropped = append(dropped, b.objective.Name)
			}
		}
	})
	return dropped, err
}

// restore adds b to the history of its objective. It reports false if that objective is gone or has changed.
func (e *Evaluator) restore(b *savedBudget) bool {
	i := e.index(b.objective.Name)
	if i < 0 {
		return false
	}
	was, is := b.objective, e.objectives[i]
	was.Target, was.Confidence, was.Period = is.Target, is.Confidence, is.Period
	if was != is {
		return false
	}
	for r, slots := range b.rings {
		for _, s := range slots {
			addAt(&e.histories[i][r], s.at, s.tally)
		}
	}
	return true
}

func readBudgets(r *wire.Reader) (budgets []savedBudget) {
	var objectives []Objective
	for n := r.Len(1); n > 0 && r.OK(); n-- {
		var b savedBudget
		r.Fail(b.objective.UnmarshalJSON(r.Bytes()))
		for i := range b.rings {
			slots := r.Len(4)
			r.Require(slots <= maxHistorySlots, "too many slots")
			for ; slots > 0 && r.OK(); slots-- {
				b.rings[i] = append(b.rings[i], savedSlot{r.Time(), Tally{r.Count(), r.Count()}})
			}
		}
		budgets = append(budgets, b)
		objectives = append(objectives, b.objective)
	}
	r.Fail(validate(objectives))
	return budgets
}
