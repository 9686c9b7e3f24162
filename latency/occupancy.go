package latency

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferlat/inferlat/span"
)

// RunningBeside returns how many other requests of the series were running, on average, between two
// offsets from the start of one of its requests. A request runs from its start, moved on by its
// queue time, to its end. On an engine that batches, this is what a request's pace depends on.
//
// Only requests that have ended are known, and time is kept in up to 512 steps. It reports false if
// some of the series was read from a release that did not keep this.
func (s *Series) RunningBeside(rec *span.Record, from, to time.Duration) (float64, bool) {
	o := &s.occupancy
	if len(o.steps) == 0 || o.requests != s.Outcomes.Total() {
		return 0, false
	}
	ownStart, ownEnd := runningTime(rec)
	first := rec.Start.UnixMicro() + from.Microseconds()
	last := max(rec.Start.UnixMicro()+to.Microseconds(), first+1)

	var weighted float64
	var open int64   // the requests that run across the beginning of the next step
	covered := first // up to where the sum has got
	for _, step := range o.steps {
		begin := step.index << o.shift()
		end := begin + o.width()
		if begin >= last {
			break
		}
		if end > first {
			// No request starts or ends between two steps, so the number is constant there.
			own := overlap(ownStart, ownEnd, covered, begin)
			weighted += float64(open)*float64(max(begin-covered, 0)) - float64(own)

			busy := float64(open)*float64(o.width()) + float64(step.busy) - float64(overlap(ownStart, ownEnd, begin, end))
			weighted += busy * float64(overlap(first, last, begin, end)) / float64(o.width())
			covered = end
		}
		open += step.opened
	}
	weighted += float64(open)*float64(max(last-covered, 0)) - float64(overlap(ownStart, ownEnd, covered, last))
	return max(weighted/float64(last-first), 0), true
}

func overlap(from1, to1, from2, to2 int64) int64 { return max(min(to1, to2)-max(from1, from2), 0) }

// runningTime returns when a request ran, in Unix microseconds.
func runningTime(rec *span.Record) (start, end int64) {
	arrival := rec.Start.UnixMicro()
	return arrival + rec.Waited(span.QueueTime).Microseconds(), arrival + rec.Total.Microseconds()
}

const (
	maxOccupancySteps = 512
	shortestShift     = 10 // a step is at least 1,024 microseconds
	maxDoublings      = 45
)

// An occupancy records how many requests were running over time. It holds only the steps in which a
// request started or ended, and doubles their width when there are too many. So idle time and a
// misdated request cost no resolution, and parts add up to the same in any order.
// The zero value is empty.
type occupancy struct {
	requests  uint64
	doublings int
	steps     []occupancyStep // in the order of time
}

type occupancyStep struct {
	index  int64 // it begins at index x width, in Unix microseconds
	opened int64 // the requests that started in it, less those that ended in it

	// busy is the running time in this step, in microseconds, less what it would be if the requests
	// that ran into it had run right through and no others had started.
	busy int64
}

func (o *occupancy) shift() int   { return shortestShift + o.doublings }
func (o *occupancy) width() int64 { return 1 << o.shift() }

func (o *occupancy) add(rec *span.Record) {
	o.requests++
	start, end := runningTime(rec)
	if start>>o.shift() == end>>o.shift() {
		o.stepAt(end).busy += end - start
	} else {
		o.change(start, +1)
		o.change(end, -1)
	}
	if len(o.steps) > maxOccupancySteps {
		o.tidy()
	}
}

// change notes that the number of running requests went up or down at some time.
func (o *occupancy) change(at, by int64) {
	step := o.stepAt(at)
	step.opened += by
	step.busy += by * ((step.index+1)<<o.shift() - at)
}

func (o *occupancy) stepAt(at int64) *occupancyStep {
	index := at >> o.shift()
	if n := len(o.steps); n > 0 && o.steps[n-1].index == index {
		return &o.steps[n-1]
	}
	return find(&o.steps, index, func(s occupancyStep, index int64) int { return cmp.Compare(s.index, index) },
		func() occupancyStep { return occupancyStep{index: index} })
}

// widened returns a step of the given shift as a part of the wider step that holds it.
func (s occupancyStep) widened(shift, doublings int) occupancyStep {
	index := s.index >> doublings
	rest := (index+1)<<(shift+doublings) - (s.index+1)<<shift
	return occupancyStep{index, s.opened, s.busy + s.opened*rest}
}

func (o *occupancy) widen(doublings int) {
	for i, step := range o.steps {
		o.steps[i] = step.widened(o.shift(), doublings)
	}
	o.doublings += doublings
}

// tidy joins neighbors with the same index, and widens the steps until there are few enough.
func (o *occupancy) tidy() {
	for {
		joined := o.steps[:0]
		for _, step := range o.steps {
			if last := len(joined) - 1; last >= 0 && joined[last].index == step.index {
				joined[last].opened += step.opened
				joined[last].busy += step.busy
			} else {
				joined = append(joined, step)
			}
		}
		o.steps = joined
		if len(o.steps) <= maxOccupancySteps {
			return
		}
		o.widen(1)
	}
}

func (o *occupancy) merge(other *occupancy) {
	if len(other.steps) == 0 {
		return
	}
	from := *other // other may be o
	o.requests += from.requests
	if from.doublings > o.doublings {
		o.widen(from.doublings - o.doublings)
	}
	for _, step := range from.steps {
		o.steps = append(o.steps, step.widened(from.shift(), o.doublings-from.doublings))
	}
	slices.SortFunc(o.steps, func(a, b occupancyStep) int { return cmp.Compare(a.index, b.index) })
	o.tidy()
}

func (o *occupancy) reset() { *o = occupancy{steps: o.steps[:0]} }

func (e *encoder) occupancy(s *Series) {
	o := &s.occupancy
	if len(o.steps) == 0 {
		return
	}
	e.counts(&o.requests)
	e.int(int64(o.doublings))
	e.len(len(o.steps))
	var previous int64
	for _, step := range o.steps {
		e.int(step.index - previous)
		e.int(step.opened)
		e.int(step.busy)
		previous = step.index
	}
}

func (d *decoder) occupancy(s *Series) {
	o := &s.occupancy
	o.requests, o.doublings = d.Count(), d.Int(0, maxDoublings)
	n := d.Len(3)
	d.Require(n <= maxOccupancySteps, "too many steps of running requests")
	d.spend(24 * float64(n))
	if !d.OK() {
		return
	}
	// Within this range of times, no merge can need wider steps than the widest that is read.
	farthest := int64(1) << (60 - o.shift())
	o.steps = make([]occupancyStep, n)
	var index int64
	for i := range o.steps {
		gap := d.Int64()
		index += gap
		d.Require((i == 0 || gap > 0) && -farthest <= index && index <= farthest, "a step of running requests out of order or range")
		o.steps[i] = occupancyStep{index, d.Int64(), d.Int64()}
	}
}
