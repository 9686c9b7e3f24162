package latency

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
)

// Tallies says how some of a series' requests did against each objective. Each tally is the one that
// decides the objective's verdict, as slo.Status.Binding is: without queue time if the objective excludes it.
// The zero value is empty.
type Tallies struct {
	// While it takes in requests, the list is in the order of the Recorder's objectives. In a
	// Snapshot it is sorted by name, and leaves out the objectives that judged none of the requests.
	list []namedTally
}

type namedTally struct {
	objective string
	slo.Tally
}

// Of returns the tally of the objective with that name. It is zero if that judged none of the requests.
func (t Tallies) Of(objective string) slo.Tally {
	for _, item := range t.list {
		if item.objective == objective {
			return item.Tally
		}
	}
	return slo.Tally{}
}

// All yields the name and the tally of each objective that judged any of the requests, sorted by name.
func (t Tallies) All() iter.Seq2[string, slo.Tally] {
	return func(yield func(string, slo.Tally) bool) {
		for _, item := range t.list {
			if item.Total() > 0 && !yield(item.objective, item.Tally) {
				return
			}
		}
	}
}

// String lists the tallies, as in "availability: 0 of 80 bad, latency: 3 of 80 bad".
func (t Tallies) String() string {
	var parts []string
	for objective, tally := range t.All() {
		parts = append(parts, fmt.Sprintf("%s: %d of %d bad", text.Printable(objective), tally.Bad, tally.Total()))
	}
	return strings.Join(parts, ", ")
}

// add counts one request, given the names of the Recorder's objectives and its verdict on each.
// Nil verdicts mean that it met them all.
func (t *Tallies) add(objectives []string, verdicts []slo.Verdict) {
	if verdicts == nil {
		t.addGood(objectives, 1)
		return
	}
	t.cover(objectives)
	for i, verdict := range verdicts {
		switch verdict {
		case slo.Met:
			t.list[i].Good++
		case slo.Missed:
			t.list[i].Bad++
		}
	}
}

// addGood counts n requests that met every objective.
func (t *Tallies) addGood(objectives []string, n uint64) {
	t.cover(objectives)
	for i := range t.list {
		t.list[i].Good += n
	}
}

func (t *Tallies) cover(objectives []string) {
	for len(t.list) < len(objectives) {
		t.list = append(t.list, namedTally{objective: objectives[len(t.list)]})
	}
}

func (t *Tallies) reset() { t.list = t.list[:0] }

// merge adds o, which need not be sorted.
func (t *Tallies) merge(o *Tallies) {
	for objective, tally := range o.All() {
		to := find(&t.list, objective, func(item namedTally, name string) int { return strings.Compare(item.objective, name) },
			func() namedTally { return namedTally{objective: objective} })
		to.Good += tally.Good
		to.Bad += tally.Bad
	}
}

func (e *encoder) tallies(t *Tallies) {
	judged := slices.DeleteFunc(slices.Clone(t.list), func(item namedTally) bool { return item.Total() == 0 })
	e.len(len(judged))
	for _, item := range judged {
		e.name(item.objective)
		e.counts(&item.Good, &item.Bad)
	}
}

func (d *decoder) tallies(t *Tallies) {
	d.each(200, func() {
		item := namedTally{objective: d.Name()}
		d.counts(&item.Good, &item.Bad)
		t.list = append(t.list, item)
	})
	unique(d, t.list, func(a, b namedTally) int { return strings.Compare(a.objective, b.objective) })
}
