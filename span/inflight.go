package span

import (
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	slots       = 2048
	slotProbes  = 8     // how many slots a request tries before it goes to the overflow
	maxOverflow = 16384 // the most requests that the overflow lists
)

// A flightTable lists the requests in flight. The first 2,000 or so each take a slot, which needs no
// lock. A recycled state goes back to the slot that it had, so each core keeps to a few cache lines
// of its own. A request that finds no slot goes to the overflow.
type flightTable struct {
	slots    [slots]atomic.Pointer[Request]
	next     atomic.Uint32
	overflow overflow
}

// nextSlot returns a slot for a state to try, two cache lines on from the last one that it returned.
func (f *flightTable) nextSlot() uint32 { return f.next.Add(17) % slots }

func (f *flightTable) add(r *Request, st *state) {
	// This is set first, because a reader may look at the state as soon as r is in a slot.
	st.hasSlot = true
	for range slotProbes {
		if f.slots[st.slot].CompareAndSwap(nil, r) {
			return
		}
		st.slot = f.nextSlot()
	}
	st.hasSlot = false
	f.overflow.add(r)
}

func (f *flightTable) remove(r *Request, st *state) {
	if st.hasSlot {
		f.slots[st.slot].Store(nil)
		return
	}
	f.overflow.remove(r)
}

// all yields each listed request, with the number of requests that it stands for.
func (f *flightTable) all(yield func(*Request, int) bool) {
	for i := range f.slots {
		r := f.slots[i].Load()
		if r != nil && !yield(r, 1) {
			return
		}
	}
	for _, entry := range f.overflow.list() {
		if !yield(entry.request, entry.weight) {
			return
		}
	}
}

// An overflow lists the requests that found no slot. It keeps them alive, and a program may never end
// them, so past maxOverflow it holds a random sample. A request that is listed with a chance of 1 in
// n has the weight n, which keeps sums over the list right on average.
type overflow struct {
	mu       sync.Mutex
	weights  map[*Request]int
	halvings int // a new request is listed with a chance of one half to this power
}

type weightedRequest struct {
	request *Request
	weight  int
}

func (o *overflow) add(r *Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.weights == nil {
		o.weights = map[*Request]int{}
	}
	if o.halvings > 0 && len(o.weights) < maxOverflow/4 {
		o.halvings--
	}
	for len(o.weights) >= maxOverflow {
		o.thin()
	}
	weight := 1 << o.halvings
	if rand.IntN(weight) == 0 {
		o.weights[r] = weight
	}
}

// thin halves the chance of being listed, also for the requests that already are.
func (o *overflow) thin() {
	o.halvings++
	least := 1 << o.halvings
	for r, weight := range o.weights {
		switch {
		case weight >= least:
		case rand.IntN(least) < weight:
			o.weights[r] = least
		default:
			delete(o.weights, r)
		}
	}
}

func (o *overflow) remove(r *Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.weights, r)
}

func (o *overflow) list() []weightedRequest {
	o.mu.Lock()
	defer o.mu.Unlock()
	list := make([]weightedRequest, 0, len(o.weights))
	for r, weight := range o.weights {
		list = append(list, weightedRequest{r, weight})
	}
	return list
}

// InFlight returns copies of the n oldest requests that have not ended, oldest first, each as
// [Request.Peek] gives it. Of more than about 18,000 at once, only a random sample is listed.
func (t *Tracer) InFlight(n int) []*Record {
	if t == nil {
		return nil
	}
	var requests []*Request
	for r := range t.inFlight.all {
		requests = append(requests, r)
	}
	slices.SortFunc(requests, func(a, b *Request) int { return a.start.Compare(b.start) })
	var records []*Record
	for _, r := range requests {
		if len(records) >= n {
			break
		}
		rec := r.Peek()
		if rec != nil {
			records = append(records, rec)
		}
	}
	return records
}

// AllInFlight yields each request that has not ended, in no order, as if it ended at now. With it comes
// the number of requests that it stands for, which is 1 until about 18,000 are in flight at once.
//
// It is much cheaper than [Tracer.InFlight]: the Record is valid only until the next one, and lacks
// the gaps between chunks, so [Record.AddGapsTo] adds nothing.
//
// It is for adapters; most programs do not need it.
func (t *Tracer) AllInFlight(now time.Time) iter.Seq2[*Record, int] {
	return func(yield func(*Record, int) bool) {
		if t == nil {
			return
		}
		var rec Record
		var scratch sweep
		for r, weight := range t.inFlight.all {
			if !r.copyInto(&rec) {
				continue
			}
			rec.Total = max(now.Sub(r.start), 0)
			(*Tracer)(nil).cleanValues(&rec) // With no Tracer, anomalies are left to be counted at the end.
			scratch.known = 0
			rec.finalize(&scratch)
			if !yield(&rec, weight) {
				return
			}
		}
	}
}

// copyInto makes rec a copy of the request that reuses rec's memory, unless the request has ended.
func (r *Request) copyInto(rec *Record) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == nil {
		return false
	}
	labels, stages, totals, waits := rec.Labels[:0], rec.stages[:0], rec.totals[:0], rec.waits[:0]
	*rec = r.state.Record
	rec.Labels, rec.stages = labels, stages
	rec.Labels = append(rec.Labels, r.state.Labels...)
	rec.stages = append(rec.stages, r.state.stages...)
	rec.lastOutput = r.state.outputAt
	rec.totals, rec.waits = totals, waits
	rec.chunks.gaps, rec.chunks.folded, rec.span = nil, nil, nil
	return true
}
