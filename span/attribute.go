package span

import (
	"cmp"
	"slices"
	"time"
)

// fewStages is the number of stage names up to which a search is quicker than a map.
const fewStages = 16

// A sweep is the working memory for walking through a request's stages in the order of time.
type sweep struct {
	order   []int           // the indexes of all stages, sorted by start
	ending  []int           // the indexes of the stages that last any time, sorted by end
	begun   []int           // the open stages in the order of their starts, among some that have since ended
	nodes   []node          // one for the request, then one for each stage
	covered []time.Duration // for each stage name, the latest end so far

	// A recycled state remembers the names of its first stages, until one of them gets another name.
	// For the first known stages, the names all differ, the Record's totals have them in the same
	// order, and kinds says which of them are waits.
	known int
	kinds [fewStages]Wait
}

// finalize works out all that follows from the stages, the chunks and Total.
func (r *Record) finalize(w *sweep) {
	if r.chunks.begun {
		r.chunks.finalize(r.Total)
	}
	if len(r.stages) == 0 || r.finalizeSequential(w) {
		return
	}
	w.known = 0
	for i := range r.stages {
		run := &r.stages[i]
		run.Attributed, run.AttributedTTFT = 0, 0
		if run.Open {
			run.End = r.Total
		}
		run.Start, run.End = min(max(run.Start, 0), r.Total), min(max(run.End, 0), r.Total)
	}
	w.sort(r.stages)
	r.attribute(w)
	r.sumByName(w)
	for i := range r.stages {
		r.reparent(&r.stages[i])
	}
}

// finalizeSequential is a shortcut for a few stages with different names that follow each other, as
// most do. It saves 40% of the instructions of a request with five stages. For any other stages it reports
// false, and the caller overwrites what it has done so far.
func (r *Record) finalizeSequential(w *sweep) bool {
	stages := r.stages
	if len(stages) > w.known && !w.rememberNames(r) {
		return false
	}
	totals, kinds, firstChunk := r.totals[:len(stages)], w.kinds[:len(stages)], r.chunks.first
	var lastEnd time.Duration
	for i := range stages {
		run, t := &stages[i], &totals[i]
		if run.Open || run.Parent != noStage || run.Start < lastEnd {
			return false
		}
		lastEnd = run.End
		length, beforeFirstChunk := lastEnd-run.Start, max(min(lastEnd, firstChunk)-run.Start, 0)
		run.Attributed, run.AttributedTTFT = length, beforeFirstChunk
		t.Time, t.Attributed, t.AttributedTTFT = length, length, beforeFirstChunk
	}
	if lastEnd > r.Total {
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

// rememberNames makes all of r's stages known. It reports false if there are many, or a name repeats.
func (w *sweep) rememberNames(r *Record) bool {
	if len(r.stages) > fewStages {
		return false
	}
	totals := slices.Grow(r.totals[:w.known], len(r.stages)-w.known)
	r.totals = totals[:0] // The entries wait past the length until finalizeSequential has filled them in.
	for ; w.known < len(r.stages); w.known++ {
		name := r.stages[w.known].Name
		if slices.ContainsFunc(totals, func(t StageTotal) bool { return t.Name == name }) {
			return false
		}
		totals = append(totals, StageTotal{Name: name})
		w.kinds[w.known] = waitOf(name)
	}
	return true
}

// sort fills in w.order.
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

// attribute gives each instant to the latest-started open stage that has no open stage inside it, and
// notes which instants were waiting. It steps from each start or end of a stage to the next.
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
		marks := w.nodes[0].childMarks()
		if next > now && marks&active != 0 {
			r.credit(&r.stages[w.latestLeaf()], now, next, anyWait&^marks)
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

// A node is the state of a stage at some instant of the sweep. Its marks are three bits:
//
//   - active: the stage, or one inside it, is open.
//   - QueueTime: some open leaf in the stage is doing something other than queueing.
//   - NetworkTime: some open leaf in the stage is doing something other than waiting for the network.
//
// So an instant is queue time if the request is active and lacks the mark QueueTime. Only a change of
// marks travels up to the parent, so a start or an end takes a step or two however deep the stages nest.
type node struct {
	open     bool
	marks    Wait
	children [3]int16 // for each mark, how many of the stage's children have it
}

const active = anyWait + 1

// childMarks returns the marks that any child of the node has.
func (n *node) childMarks() (marks Wait) {
	for bit, count := range n.children {
		if count > 0 {
			marks |= 1 << bit
		}
	}
	return marks
}

// set opens or closes a stage, and updates the marks of the stages around it.
func (w *sweep) set(stages []StageRun, stage int, open bool) {
	w.nodes[stage+1].open = open
	for i := stage; i != noStage; i = stages[i].Parent {
		n, parent := &w.nodes[i+1], &w.nodes[stages[i].Parent+1]
		marks := n.childMarks()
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
		if n := &w.nodes[w.begun[at]+1]; n.open && n.childMarks() == 0 {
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

// credit attributes a stretch of time to a stage. kinds are the kinds of waiting that it was, if any.
func (r *Record) credit(owner *StageRun, from, to time.Duration, kinds Wait) {
	owner.Attributed += to - from
	owner.AttributedTTFT += max(min(to, r.chunks.first)-from, 0)
	if kinds != 0 {
		r.addWait(wait{from, to, kinds})
	}
}

// sumByName fills in the totals. The caller must have called w.sort.
func (r *Record) sumByName(w *sweep) {
	var index map[string]int
	w.covered = w.covered[:0]
	for _, i := range w.order {
		run, at := &r.stages[i], 0
		for at < min(len(r.totals), fewStages) && r.totals[at].Name != run.Name {
			at++
		}
		if at == fewStages {
			if index == nil {
				index = map[string]int{}
			}
			at = cmp.Or(index[run.Name], len(r.totals))
			index[run.Name] = at
		}
		if at == len(r.totals) {
			r.totals = append(r.totals, StageTotal{Name: run.Name})
			w.covered = append(w.covered, 0)
		}
		t := &r.totals[at]
		t.Time += max(run.End-max(run.Start, w.covered[at]), 0)
		t.Attributed += run.Attributed
		t.AttributedTTFT += run.AttributedTTFT
		w.covered[at] = max(w.covered[at], run.End)
	}
}

// reparent moves a stage with explicit times out of any parent that was never open with it.
func (r *Record) reparent(run *StageRun) {
	for run.Parent != noStage {
		p := &r.stages[run.Parent]
		overlaps := run.Start < p.End && p.Start < run.End
		if overlaps || p.Start <= run.Start && run.End <= p.End {
			return
		}
		run.Parent = p.Parent
	}
}
