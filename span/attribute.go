package span

import (
	"cmp"
	"slices"
	"time"
)

const fewStages = 16

// A sweep is the working memory for walking through a request's stages in time.
type sweep struct {
	order   []int           // all stages, by start
	ending  []int           // those that last any time, by end
	begun   []int           // by start: the open ones, and some that have ended under them
	nodes   []node          // the request, then each stage
	covered []time.Duration // by name: the latest end so far

	// What a recycled state remembers of its first stages, until one gets another name: that the
	// names differ, that its totals have them, and which are waits.
	known int
	kinds [fewStages]Wait
}

// settle works out all that follows from the stages, chunks and Total.
func (r *Record) settle(w *sweep) {
	if r.chunks.begun {
		r.chunks.settle(r.Total)
	}
	if len(r.stages) == 0 || r.settleInTurn(w) {
		return
	}
	w.known = 0
	for i := range r.stages {
		in := &r.stages[i]
		in.Attributed, in.AttributedTTFT = 0, 0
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
// do. For any others it reports false, part-way through.
func (r *Record) settleInTurn(w *sweep) bool {
	stages := r.stages
	if len(stages) > w.known && !w.learn(r) {
		return false
	}
	totals, kinds, firstChunk := r.totals[:len(stages)], w.kinds[:len(stages)], r.chunks.first
	var last time.Duration
	for i := range stages {
		in, t := &stages[i], &totals[i]
		if in.Open || in.Parent != noStage || in.Start < last {
			return false
		}
		last = in.End
		all, early := last-in.Start, max(min(last, firstChunk)-in.Start, 0)
		in.Attributed, in.AttributedTTFT, t.Time, t.Attributed, t.AttributedTTFT = all, early, all, all, early
	}
	if last > r.Total {
		return false
	}
	for i, kind := range kinds {
		if kind != 0 {
			r.addWait(wait{stages[i].Start, stages[i].End, kind})
		}
	}
	r.totals = r.totals[:len(stages)]
	return true
}

// learn makes all of r's stages known, unless there are many or a name repeats.
func (w *sweep) learn(r *Record) bool {
	if len(r.stages) > fewStages {
		return false
	}
	totals := slices.Grow(r.totals[:w.known], len(r.stages)-w.known)
	for r.totals = totals[:0]; w.known < len(r.stages); w.known++ {
		name := r.stages[w.known].Name
		if slices.ContainsFunc(totals, func(t StageTotal) bool { return t.Name == name }) {
			return false
		}
		totals, w.kinds[w.known] = append(totals, StageTotal{Name: name}), waitOf(name)
	}
	return true
}

func (w *sweep) sort(stages []StageRun) {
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
	w.ending, w.begun = w.ending[:0], w.begun[:0]
	for _, i := range w.order {
		if r.stages[i].Start < r.stages[i].End {
			w.ending = append(w.ending, i)
		}
	}
	slices.SortFunc(w.ending, func(a, b int) int { return cmp.Compare(r.stages[a].End, r.stages[b].End) })
	w.nodes = slices.Grow(w.nodes[:0], len(r.stages)+1)[:len(r.stages)+1]
	clear(w.nodes)

	var now time.Duration
	for starts, ends := w.order, w.ending; len(ends) > 0; {
		next, starting := r.stages[ends[0]].End, false
		if len(starts) > 0 && r.stages[starts[0]].Start < next {
			next, starting = r.stages[starts[0]].Start, true
		}
		if request := w.nodes[0].inherited(); next > now && request&active != 0 {
			r.credit(&r.stages[w.latestLeaf()], now, next, anyWait&^request)
		}
		now = next
		if !starting {
			w.set(r.stages, ends[0], false)
			ends = ends[1:]
			continue
		}
		if i := starts[0]; r.stages[i].End > now {
			w.begun = append(w.begun, i)
			w.set(r.stages, i, true)
		}
		starts = starts[1:]
	}
}

// A node is a stage at some instant. Its marks are active, if it or a stage inside it is open, and
// each kind of waiting that some open leaf there is not in. Only a change of marks travels up,
// so an event takes a step or two however deep the stages nest.
type node struct {
	open     bool
	marks    Wait
	children [3]int16 // how many have each mark
}

const active = anyWait + 1

func (n *node) inherited() (marks Wait) {
	for bit, count := range n.children {
		if count > 0 {
			marks |= 1 << bit
		}
	}
	return marks
}

func (w *sweep) set(stages []StageRun, stage int, open bool) {
	w.nodes[stage+1].open = open
	for i := stage; i != noStage; i = stages[i].Parent {
		n, parent := &w.nodes[i+1], &w.nodes[stages[i].Parent+1]
		marks := n.inherited()
		if n.open {
			marks = cmp.Or(marks, active|anyWait) &^ waitOf(stages[i].Name)
		}
		if marks == n.marks {
			return
		}
		for bit := range parent.children {
			parent.children[bit] += int16(marks>>bit&1) - int16(n.marks>>bit&1)
		}
		n.marks = marks
	}
}

// latestLeaf returns the latest-started open stage with no open stage inside it. There must be one.
func (w *sweep) latestLeaf() int {
	for !w.nodes[w.begun[len(w.begun)-1]+1].open {
		w.begun = w.begun[:len(w.begun)-1]
	}
	for at := len(w.begun) - 1; ; at-- {
		if n := &w.nodes[w.begun[at]+1]; n.open && n.inherited() == 0 {
			return w.begun[at]
		}
	}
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

func (r *Record) credit(owner *StageRun, from, to time.Duration, kinds Wait) {
	owner.Attributed += to - from
	owner.AttributedTTFT += max(min(to, r.chunks.first)-from, 0)
	if kinds != 0 {
		r.addWait(wait{from, to, kinds})
	}
}

// sumByName fills in the totals. The sweep has been sorted.
func (r *Record) sumByName(w *sweep) {
	const few = fewStages // names that are quicker to search than to hash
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
func (r *Record) reparent(in *StageRun) {
	for in.Parent != noStage {
		p := &r.stages[in.Parent]
		if overlaps := in.Start < p.End && p.Start < in.End; overlaps || p.Start <= in.Start && in.End <= p.End {
			return
		}
		in.Parent = p.Parent
	}
}
