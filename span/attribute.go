package span

import (
	"cmp"
	"slices"
	"time"
)

// A sweep is the working memory for walking through a request's stages in time.
type sweep struct {
	order   []int           // all stages, by start
	open    []int           // the open ones, by start
	below   []int           // by stage: how many open stages are inside it
	covered []time.Duration // by name: the latest end so far
}

// settle works out all that follows from the stages, chunks and Total.
func (r *Record) settle(w *sweep) {
	if r.chunks.begun {
		r.chunks.settle(r.Total)
	}
	if len(r.stages) == 0 || r.settleInTurn() {
		return
	}
	for i := range r.stages {
		in := &r.stages[i]
		if in.Open {
			in.End = r.Total
		}
		in.Start, in.End = min(max(in.Start, 0), r.Total), min(max(in.End, 0), r.Total)
	}
	w.sort(r.stages)
	r.attribute(w)
	r.sumByName(w)
	for i := range r.stages {
		r.reparent(&r.stages[i])
	}
}

// settleInTurn is a shortcut for a few stages with different names that follow each other, as most
// do. For any others it reports false, and changes nothing.
func (r *Record) settleInTurn() bool {
	const few = 16
	stages := r.stages
	if len(stages) > few {
		return false
	}
	var last time.Duration
	var seen uint64 // a bit for each name so far, by its length and its ends
	for i := range stages {
		in := &stages[i]
		if in.Open || in.Parent != noStage || in.Start < last || in.Name == "" {
			return false
		}
		bit := uint64(1) << ((uint(len(in.Name)) + uint(in.Name[0])*3 + uint(in.Name[len(in.Name)-1])*5) % 64)
		if seen&bit != 0 && slices.ContainsFunc(stages[:i], func(o Interval) bool { return o.Name == in.Name }) {
			return false
		}
		last, seen = in.End, seen|bit
	}
	if last > r.Total {
		return false
	}
	totals := slices.Grow(r.totals, len(stages))[:len(stages)]
	for i := range stages {
		in, t := &stages[i], &totals[i]
		r.credit(in, in.Start, in.End, waitOf(in.Name))
		t.Name, t.Time, t.Attributed, t.AttributedTTFT = in.Name, in.Attributed, in.Attributed, in.AttributedTTFT
	}
	r.totals = totals
	return true
}

func (w *sweep) sort(stages []Interval) {
	w.order = w.order[:0]
	sorted := true
	for i := range stages {
		w.order = append(w.order, i)
		sorted = sorted && (i == 0 || stages[i-1].Start <= stages[i].Start)
	}
	if !sorted {
		slices.SortStableFunc(w.order, func(a, b int) int { return cmp.Compare(stages[a].Start, stages[b].Start) })
	}
}

// attribute gives each instant to the latest-started open leaf, and notes the waiting.
func (r *Record) attribute(w *sweep) {
	w.open, w.below = w.open[:0], w.below[:0]
	var now time.Duration
	for todo := w.order; len(todo) > 0 || len(w.open) > 0; {
		if len(w.open) == 0 {
			in := &r.stages[todo[0]]
			if len(todo) == 1 || in.End <= r.stages[todo[1]].Start { // the usual case: it ran alone
				r.credit(in, in.Start, in.End, waitOf(in.Name))
				todo = todo[1:]
				continue
			}
			if now = in.Start; len(w.below) == 0 {
				w.below = slices.Grow(w.below, len(r.stages))[:len(r.stages)]
				clear(w.below)
			}
		}
		for ; len(todo) > 0 && r.stages[todo[0]].Start == now; todo = todo[1:] {
			w.open = append(w.open, todo[0])
			r.countInAncestors(w, todo[0], 1)
		}
		until := r.Total
		if len(todo) > 0 {
			until = r.stages[todo[0]].Start
		}
		for _, i := range w.open {
			until = min(until, r.stages[i].End)
		}
		if until > now {
			owner, kinds := r.leaves(w, now)
			r.credit(owner, now, until, kinds)
		}
		now = until
		still := w.open[:0]
		for _, i := range w.open {
			if r.stages[i].End > now {
				still = append(still, i)
			} else {
				r.countInAncestors(w, i, -1)
			}
		}
		w.open = still
	}
}

func (r *Record) countInAncestors(w *sweep, stage, n int) {
	for i := r.stages[stage].Parent; i != noStage; i = r.stages[i].Parent {
		w.below[i] += n
	}
}

// leaves returns the latest-started open leaf, and the kinds of waiting that all open leaves are in.
func (r *Record) leaves(w *sweep, now time.Duration) (owner *Interval, kinds Wait) {
	kinds = QueueTime | NetworkTime
	for _, leaf := range slices.Backward(w.open) {
		if w.below[leaf] > 0 {
			continue
		}
		if owner == nil {
			owner = &r.stages[leaf]
		}
		var inside Wait
		for i := leaf; i != noStage; i = r.stages[i].Parent {
			if in := &r.stages[i]; in.Start <= now && now < in.End {
				inside |= waitOf(in.Name)
			}
		}
		if kinds &= inside; kinds == 0 {
			break
		}
	}
	return owner, kinds
}

func waitOf(stage string) Wait {
	switch stage {
	case Queue:
		return QueueTime
	case Network:
		return NetworkTime
	}
	return 0
}

func (r *Record) credit(owner *Interval, from, to time.Duration, kinds Wait) {
	owner.Attributed += to - from
	owner.AttributedTTFT += max(min(to, r.chunks.first)-from, 0)
	if kinds != 0 {
		r.addWait(wait{from, to, kinds})
	}
}

// sumByName fills in the totals. The sweep has been sorted.
func (r *Record) sumByName(w *sweep) {
	const few = 16 // names that are quicker to search than to hash
	var index map[string]int
	w.covered = w.covered[:0]
	for _, i := range w.order {
		in, at := &r.stages[i], 0
		for at < min(len(r.totals), few) && r.totals[at].Name != in.Name {
			at++
		}
		if at == few {
			if index == nil {
				index = map[string]int{}
			}
			at = cmp.Or(index[in.Name], len(r.totals))
			index[in.Name] = at
		}
		if at == len(r.totals) {
			r.totals, w.covered = append(r.totals, StageTotal{Name: in.Name}), append(w.covered, 0)
		}
		t := &r.totals[at]
		t.Time += max(in.End-max(in.Start, w.covered[at]), 0)
		t.Attributed += in.Attributed
		t.AttributedTTFT += in.AttributedTTFT
		w.covered[at] = max(w.covered[at], in.End)
	}
}

// reparent moves a stage with explicit times out of any parent that was never open with it.
func (r *Record) reparent(in *Interval) {
	for in.Parent != noStage {
		p := &r.stages[in.Parent]
		if overlaps := in.Start < p.End && p.Start < in.End; overlaps || p.Start <= in.Start && in.End <= p.End {
			return
		}
		in.Parent = p.Parent
	}
}
