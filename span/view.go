package span

import (
	"cmp"
	"slices"
	"time"
)

// A Wait is a set of kinds of waiting. An instant is queue time if every open stage with no open
// stage inside it is a [Queue] stage or inside one: waiting beside real work does not count.
// Network time is defined likewise.
type Wait uint8

// The kinds of waiting. Combine them with |.
const (
	QueueTime Wait = 1 << iota
	NetworkTime

	anyWait = QueueTime | NetworkTime
)

// A wait is a stretch of waiting. Those of a Record are in order and do not overlap.
type wait struct {
	from, to time.Duration
	kinds    Wait
}

// waitTotals holds, for each set of kinds, the time in which a request was in any of them.
type waitTotals [anyWait + 1]time.Duration

// addWait adds a wait that begins no earlier than the last one ended.
func (r *Record) addWait(w wait) {
	r.waited[anyWait] += w.to - w.from
	if w.kinds&QueueTime != 0 {
		r.waited[QueueTime] += w.to - w.from
	}
	if w.kinds&NetworkTime != 0 {
		r.waited[NetworkTime] += w.to - w.from
	}
	if n := len(r.waits); n > 0 && r.waits[n-1].to == w.from && r.waits[n-1].kinds == w.kinds {
		r.waits[n-1].to = w.to
	} else if w.from < w.to {
		r.waits = append(r.waits, w)
	}
}

// A View gives a request's measures with some of its waiting taken out. From each measure it
// subtracts the waiting that falls inside that measure. Get one from [Record.Excluding].
type View struct {
	record  *Record
	without Wait
}

// Excluding returns the view of r without the given kinds of waiting; 0 leaves everything in.
func (r *Record) Excluding(w Wait) View { return View{r, w} }

// Between returns the time between two offsets from the request's start.
func (v View) Between(from, to time.Duration) time.Duration {
	d := max(to-from, 0)
	if v.without == 0 {
		return d
	}
	waits := v.record.waits
	if from > 0 {
		i, _ := slices.BinarySearchFunc(waits, from, func(w wait, t time.Duration) int { return cmp.Compare(w.to, t) })
		waits = waits[i:]
	}
	for _, w := range waits {
		if w.from >= to {
			break
		}
		if w.kinds&v.without != 0 {
			d -= max(min(w.to, to)-max(w.from, from), 0)
		}
	}
	return d
}

// Total is the Record's Total in this view.
func (v View) Total() time.Duration { return max(v.record.Total-v.record.Waited(v.without), 0) }

// TTFT is [Record.TTFT] in this view.
func (v View) TTFT() (time.Duration, bool) {
	ttft, ok := v.record.TTFT()
	return v.Between(0, ttft), ok
}

// ResponseTime is [Record.ResponseTime] in this view.
func (v View) ResponseTime() (time.Duration, bool) {
	if v.record.Streamed && !v.record.Empty {
		return v.TTFT()
	}
	return v.Total(), true
}

// TPOT is [Record.TPOT] in this view.
func (v View) TPOT() (time.Duration, bool) {
	r := v.record
	if !r.chunks.begun || r.Chunks < 2 {
		return 0, false
	}
	tokens := max(r.OutputTokens-r.HiddenTokens, r.Chunks)
	if r.Choices > 1 {
		tokens = (tokens-1)/r.Choices + 1
	}
	if tokens < 2 {
		return 0, false
	}
	return v.Between(r.chunks.first, r.chunks.last) / time.Duration(tokens-1), true
}

// LongestGap is [Record.LongestGap] in this view. It is exact unless waiting falls into all of the
// four longest gaps, and then it errs on the long side.
func (v View) LongestGap() (time.Duration, bool) {
	c := &v.record.chunks
	var longest time.Duration
	for _, g := range c.longest[:c.kept] {
		longest = max(longest, v.Between(g.from, g.from+g.length))
	}
	if v.record.Chunks-1 > c.kept { // A gap that was not kept may be as long as the shortest that was.
		longest = max(longest, c.longest[len(c.longest)-1].length)
	}
	if !c.begun || v.record.Outcome == OK {
		return longest, c.kept > 0
	}
	// The silence before a failed end is a gap. If it is longer than all the chunks took together,
	// it is the longest even where the other gaps are not known.
	silence := v.Between(c.last, v.record.Total)
	return max(longest, silence), c.kept > 0 || silence > c.last-c.first
}

// StageTime is [Record.StageTime] in this view.
func (v View) StageTime(name string) (time.Duration, bool) {
	r := v.record
	i := slices.IndexFunc(r.totals, func(t StageTotal) bool { return t.Name == name })
	if i < 0 {
		return 0, false
	}
	if v.without == 0 || len(r.waits) == 0 {
		return r.totals[i].Time, true
	}
	runs := make([]gap, 0, 8)
	for i := range r.stages {
		if run := &r.stages[i]; run.Name == name {
			runs = append(runs, gap{run.Start, run.End - run.Start})
		}
	}
	slices.SortFunc(runs, func(a, b gap) int { return cmp.Compare(a.from, b.from) })
	var d, covered time.Duration
	for _, run := range runs {
		d += v.Between(max(run.from, covered), run.from+run.length)
		covered = max(covered, run.from+run.length)
	}
	return d, true
}
