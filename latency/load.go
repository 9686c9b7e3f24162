package latency

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferlat/inferlat/span"
)

// A Load is what ran beside a request, averaged over some of its time. On an engine that batches,
// a request's pace depends on all three figures.
type Load struct {
	Requests    float64 // the other requests that were running
	InputTokens float64 // the inputs of those requests, added up
	PrefillRate float64 // the uncached input tokens a second that other requests had processed
}

// LoadBeside returns the load on the series between two offsets from the start of one of its
// requests. A request is taken to queue first and then run to its end.
//
// Only requests that have ended are known, and time is kept in up to 256 steps. It reports false if
// some of the series was read from a release that did not keep its load.
//
// It is for package diagnose; most programs do not need it.
func (s *Series) LoadBeside(rec *span.Record, from, to time.Duration) (Load, bool) {
	h := &s.load
	if len(h.steps) == 0 || h.requests != s.Outcomes.Total() {
		return Load{}, false
	}
	var own run
	own.read(rec)
	first := rec.Start.UnixMicro() + from.Microseconds()
	last := max(rec.Start.UnixMicro()+to.Microseconds(), first+1)

	var sum Load    // over the time from first to covered, in microseconds
	var open amount // what runs from one step into the next
	covered := first
	// No request starts or ends between two steps, so the load is constant there.
	coverGap := func(until int64) {
		length, itself := float64(max(until-covered, 0)), float64(overlap(own.start, own.end, covered, until))
		sum.Requests += float64(open.requests)*length - itself
		sum.InputTokens += float64(open.tokens)*length - itself*float64(own.input)
	}
	for _, step := range h.steps {
		begin := step.index << h.shift()
		end := begin + h.width()
		if begin >= last {
			break
		}
		if end > first {
			coverGap(begin)
			others := step.busy.plus(open, h.width()).plus(own.amount(), -overlap(own.start, own.end, begin, end))
			prefilled := step.prefilled
			if begin <= own.prefillEnd && own.prefillEnd < end {
				prefilled -= own.uncached
			}
			part := float64(overlap(first, last, begin, end)) / float64(h.width())
			sum.Requests += part * float64(others.requests)
			sum.InputTokens += part * float64(others.tokens)
			sum.PrefillRate += part * float64(prefilled) * 1e6
			covered = end
		}
		open = open.plus(step.opened, 1)
	}
	coverGap(last)
	mean := func(sum float64) float64 { return max(sum/float64(last-first), 0) }
	return Load{mean(sum.Requests), mean(sum.InputTokens), mean(sum.PrefillRate)}, true
}

func overlap(from1, to1, from2, to2 int64) int64 { return max(min(to1, to2)-max(from1, from2), 0) }

// A run is a request's part in the load. Its times are in Unix microseconds.
type run struct {
	start, prefillEnd, end int64 // start is when the request left the queue
	input, uncached        int64 // tokens
}

// read sets r to the run of a request.
func (r *run) read(rec *span.Record) {
	arrival := rec.Start.UnixMicro()
	r.start = arrival + rec.Waited(span.QueueTime).Microseconds()
	r.end = arrival + rec.Total.Microseconds()
	r.prefillEnd = r.start
	if ttft, streamed := rec.TTFT(); streamed {
		r.prefillEnd = arrival + ttft.Microseconds()
	}
	if rec.InputTokens > 0 && reachedModel(rec) {
		r.input = int64(rec.InputTokens)
		r.uncached = int64(max(rec.InputTokens-rec.CachedTokens, 0))
	}
}

// reachedModel reports whether a request did any of the work that it asked for.
func reachedModel(rec *span.Record) bool {
	return rec.Outcome != span.Rejected && rec.Outcome != span.Invalid
}

func (r *run) amount() amount { return amount{1, r.input} }

// An amount is a number of requests and their input tokens, or both multiplied by microseconds.
type amount struct{ requests, tokens int64 }

// plus returns a + times x b.
func (a amount) plus(b amount, times int64) amount {
	return amount{a.requests + times*b.requests, a.tokens + times*b.tokens}
}

const (
	maxLoadSteps  = 256
	shortestShift = 10 // a step is at least 1,024 microseconds
	maxDoublings  = 45
)

// A loadHistory records what was running over time. It holds only the steps in which something
// happened, and doubles their width when there are too many. So idle time and a misdated request
// cost no resolution, and parts add up to the same in any order. The zero value is empty.
type loadHistory struct {
	requests  uint64
	doublings int
	steps     []loadStep // in the order of time
}

type loadStep struct {
	index     int64  // it begins at index x width, in Unix microseconds
	opened    amount // what started in it, less what ended in it
	prefilled int64  // the uncached input tokens of the requests whose prefill ended in it

	// busy is what ran in this step times how long, less what it would be if all that ran into the
	// step had run right through it and nothing else had started.
	busy amount
}

// shift is the power of two of a step's width. The mask tells the compiler that it is in range.
func (h *loadHistory) shift() int   { return (shortestShift + h.doublings) & 63 }
func (h *loadHistory) width() int64 { return 1 << h.shift() }

func (h *loadHistory) add(rec *span.Record) {
	h.requests++
	var r run
	r.read(rec)
	last := h.stepAt(r.end)
	if r.start>>h.shift() == last.index && r.prefillEnd>>h.shift() == last.index {
		// The request lies within one step, so its start and its end cancel out in opened.
		last.busy = last.busy.plus(r.amount(), r.end-r.start)
		last.prefilled += r.uncached
	} else {
		h.change(r.end, r.amount(), -1)
		h.change(r.start, r.amount(), +1)
		if r.uncached > 0 {
			h.stepAt(r.prefillEnd).prefilled += r.uncached
		}
	}
	if len(h.steps) > maxLoadSteps {
		h.tidy()
	}
}

// change notes that a request started, if sign is +1, or that it ended, if sign is -1.
func (h *loadHistory) change(at int64, request amount, sign int64) {
	step := h.stepAt(at)
	step.opened = step.opened.plus(request, sign)
	step.busy = step.busy.plus(request, sign*((step.index+1)<<h.shift()-at))
}

// stepAt returns the step that holds a time, which it first adds if need be.
func (h *loadHistory) stepAt(at int64) *loadStep {
	index := at >> h.shift()
	if n := len(h.steps); n > 0 && h.steps[n-1].index == index {
		return &h.steps[n-1]
	}
	return find(&h.steps, index, func(s loadStep, index int64) int { return cmp.Compare(s.index, index) },
		func() loadStep { return loadStep{index: index} })
}

// widened returns a step of the given shift as a part of the wider step that holds it.
func (s loadStep) widened(shift, doublings int) loadStep {
	index := s.index >> doublings
	rest := (index+1)<<(shift+doublings) - (s.index+1)<<shift
	return loadStep{index, s.opened, s.prefilled, s.busy.plus(s.opened, rest)}
}

func (h *loadHistory) widen(doublings int) {
	for i, step := range h.steps {
		h.steps[i] = step.widened(h.shift(), doublings)
	}
	h.doublings += doublings
}

// tidy joins neighbors with the same index, and widens the steps until there are few enough.
func (h *loadHistory) tidy() {
	for {
		joined := h.steps[:0]
		for _, step := range h.steps {
			if len(joined) == 0 || joined[len(joined)-1].index != step.index {
				joined = append(joined, step)
				continue
			}
			to := &joined[len(joined)-1]
			to.opened, to.busy = to.opened.plus(step.opened, 1), to.busy.plus(step.busy, 1)
			to.prefilled += step.prefilled
		}
		h.steps = joined
		if len(h.steps) <= maxLoadSteps {
			return
		}
		h.widen(1)
	}
}

func (h *loadHistory) merge(other *loadHistory) {
	if len(other.steps) == 0 {
		return
	}
	from := *other // other may be h
	h.requests += from.requests
	if from.doublings > h.doublings {
		h.widen(from.doublings - h.doublings)
	}
	for _, step := range from.steps {
		h.steps = append(h.steps, step.widened(from.shift(), h.doublings-from.doublings))
	}
	slices.SortFunc(h.steps, func(a, b loadStep) int { return cmp.Compare(a.index, b.index) })
	h.tidy()
}

func (h *loadHistory) reset() { *h = loadHistory{steps: h.steps[:0]} }

func (e *encoder) load(s *Series) {
	h := &s.load
	if len(h.steps) == 0 {
		return
	}
	e.counts(&h.requests)
	e.int(int64(h.doublings))
	e.len(len(h.steps))
	var previous int64
	for _, step := range h.steps {
		for _, n := range [...]int64{step.index - previous, step.opened.requests, step.opened.tokens, step.prefilled, step.busy.requests, step.busy.tokens} {
			e.int(n)
		}
		previous = step.index
	}
}

func (d *decoder) load(s *Series) {
	h := &s.load
	h.requests, h.doublings = d.Count(), d.Int(0, maxDoublings)
	n := d.Len(6)
	d.Require(n <= maxLoadSteps, "too many steps of load")
	d.spend(48 * float64(n))
	if !d.OK() {
		return
	}
	// Within this range of times, no merge can need wider steps than the widest that is read.
	farthest := int64(1) << (59 - h.shift())
	h.steps = make([]loadStep, n)
	var index int64
	for i := range h.steps {
		gap := d.Int64()
		index += gap
		d.Require((i == 0 || gap > 0) && -farthest <= index && index <= farthest, "a step of load out of order or range")
		h.steps[i] = loadStep{index, amount{d.Int64(), d.Int64()}, d.Int64(), amount{d.Int64(), d.Int64()}}
	}
}
