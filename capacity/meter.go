package capacity

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/span"
)

// A Meter is a span.Sink that measures [Rates], in fixed memory. It counts a request as offered when
// it starts, so a server that has stopped answering still shows its load. Calls made inside another
// request are left out.
//
// Make one with [NewMeter]. Any number of goroutines may use it.
type Meter struct {
	created time.Time
	clock   atomic.Pointer[rolling.Grid] // seconds, from the first arrival
	batches *rolling.Batcher[flow]       // its lock guards the rest

	all     flow
	recent  rolling.Ring[flow]
	seconds rolling.Ring[uint64] // arrivals in each of the latest seconds
	earlier map[uint64]uint64    // how many of the seconds before those had so many arrivals
	missed  bool                 // an arrival came too late to be put in its second
}

// A flow is what happened in some stretch of time.
type flow struct {
	at     time.Time // some instant in it
	extent rolling.Extent

	arrivals, ended, ok, inputTokens, outputTokens uint64

	busy float64 // the seconds that the ended requests took

	// Sums of times since the Meter was made: ends less starts, and the starts of open requests.
	// They wrap around, which cancels out when they are used.
	balance, openStarts time.Duration
}

func (f *flow) add(o *flow) {
	f.extent.Include(o.extent)
	f.arrivals += o.arrivals
	f.ended += o.ended
	f.ok += o.ok
	f.inputTokens += o.inputTokens
	f.outputTokens += o.outputTokens
	f.busy += o.busy
	f.balance += o.balance
	f.openStarts += o.openStarts
}

func (f *flow) open() int64 { return int64(f.arrivals - f.ended) }

// NewMeter returns a Meter whose [Meter.Recent] covers window, in whole seconds. 0 means 5 minutes.
func NewMeter(window time.Duration) (*Meter, error) {
	window, err := rolling.WindowLength(window)
	if err != nil {
		return nil, fmt.Errorf("capacity: %w", err)
	}
	m := &Meter{created: time.Now(), recent: rolling.NewWindow[flow](window), earlier: map[uint64]uint64{}}
	m.seconds = rolling.NewRing[uint64](rolling.Grid{}, int(max(window, 15*time.Minute)/time.Second)+1)
	m.batches = rolling.NewBatcher(8, m.flush)
	return m, nil
}

// Observe counts a whole request, as of its own start and end.
func (m *Meter) Observe(rec *span.Record) {
	if rec == nil || rec.Nested {
		return
	}
	end := rec.End()
	start := end.Add(-max(rec.Total, 0))
	m.arrive(start)
	m.leave(rec, start, end)
}

// Started is for a span.Tracer to call; see span.LiveSink.
func (m *Meter) Started(rec *span.Record) {
	if !rec.Nested {
		m.arrive(rec.Start)
	}
}

// Ended is for a span.Tracer to call, after [Meter.Started].
func (m *Meter) Ended(rec *span.Record) {
	if !rec.Nested {
		m.leave(rec, rec.Start, rec.End())
	}
}

// slot numbers the stretches in which neither the second nor the window's slot changes.
func (m *Meter) slot(t time.Time) int64 {
	clock := m.clock.Load()
	if clock == nil {
		m.clock.CompareAndSwap(nil, new(rolling.GridAt(t, time.Second)))
		clock = m.clock.Load()
	}
	return clock.Index(t) + m.recent.Index(t)
}

func (m *Meter) arrive(start time.Time) {
	since := start.Sub(m.created)
	cell := m.batches.Lock(m.slot(start))
	f := &cell.Value.Data
	f.at = start
	f.arrivals++
	f.balance -= since
	f.openStarts += since
	f.extent.IncludeRequest(start, start)
	cell.Unlock()
}

func (m *Meter) leave(rec *span.Record, start, end time.Time) {
	since, total := start.Sub(m.created), max(rec.Total, 0)
	cell := m.batches.Lock(m.slot(end))
	f := &cell.Value.Data
	f.at = end
	f.ended++
	if rec.Outcome == span.OK {
		f.ok++
	}
	f.inputTokens += uint64(max(rec.InputTokens, 0))
	f.outputTokens += uint64(max(rec.OutputTokens, 0))
	f.busy += float64(total) * 1e-9
	f.balance += since + total
	f.openStarts -= since
	f.extent.IncludeRequest(end, end)
	cell.Unlock()
}

func (m *Meter) flush(_ int64, batch *flow) {
	m.all.add(batch)
	if f := m.recent.At(batch.at); f != nil {
		f.add(batch)
	}
	if batch.arrivals > 0 {
		m.seconds.Grid = *m.clock.Load()
		if n := m.seconds.Slot(m.seconds.Index(batch.at), func(n *uint64) { m.earlier[*n]++ }); n != nil {
			*n += batch.arrivals
		} else {
			m.missed = true
		}
	}
	*batch = flow{}
}

// Rates returns the rates since the Meter was made, or over the time that replayed requests span.
func (m *Meter) Rates() (r Rates) {
	m.batches.Flushed(func() {
		period := m.all.extent.Period(m.created, time.Now())
		r = m.rates(&m.all, period)
		r.Busy = m.all.busy + max(time.Duration(m.all.open())*period.Last.Sub(m.created)-m.all.openStarts, 0).Seconds()
		if !m.missed {
			r.Peak, r.TP99 = m.perSecond(maps.Clone(m.earlier), period)
		}
	})
	return r
}

// Recent returns the rates over the window that ends now, which moves a tenth of its length at a time.
func (m *Meter) Recent() Rates { return m.RecentAt(time.Now()) }

// RecentAt is [Meter.Recent] for a replay that has reached t.
func (m *Meter) RecentAt(t time.Time) (r Rates) {
	m.batches.Flushed(func() {
		var sum, later flow
		for slot, f := range m.recent.All() {
			if behind := m.recent.Index(t) - slot; behind < 0 {
				later.add(f)
			} else if behind < m.recent.Len() {
				sum.add(f)
			}
		}
		period := m.all.extent.Period(m.created, time.Now()).Window(&m.recent.Grid, m.recent.Length(), t)
		r = m.rates(&sum, period)
		carried := float64(m.all.open()-later.open()-sum.open()) * period.Length().Seconds()
		r.Busy = max(carried+(sum.balance+time.Duration(sum.open())*t.Sub(m.created)).Seconds(), 0)
		r.Peak, r.TP99 = m.perSecond(map[uint64]uint64{}, period)
	})
	return r
}

func (m *Meter) rates(f *flow, period rolling.Extent) Rates {
	end := period.First.Add(period.Length()) // Last, but for any step that the wall clock has made
	return Rates{
		Start: period.First, End: end, Arrivals: f.arrivals, Ended: f.ended, OK: f.ok,
		InputTokens: f.inputTokens, OutputTokens: f.outputTokens, InFlight: uint64(max(m.all.open(), 0)),
	}
}

// perSecond adds the period's seconds to a count of seconds by their arrivals, and reads it.
func (m *Meter) perSecond(seconds map[uint64]uint64, period rolling.Extent) (peak, tp99 float64) {
	if m.all.arrivals == 0 {
		return 0, 0
	}
	first, last := m.seconds.Index(period.First), m.seconds.Index(period.Last)
	for second, n := range m.seconds.All() {
		if first <= second && second <= last {
			seconds[*n]++
		}
	}
	total := uint64(last-first) + 1
	above := total - exact.Rank(0.99, total)
	for _, arrivals := range slices.Backward(slices.Sorted(maps.Keys(seconds))) {
		if peak = max(peak, float64(arrivals)); seconds[arrivals] > above {
			return peak, float64(arrivals)
		}
		above -= seconds[arrivals]
	}
	return peak, 0
}
