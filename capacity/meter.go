package capacity

import (
	"fmt"
	"maps"
	"slices"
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
	batches *rolling.Batcher[flow] // its lock guards the rest

	all     flow
	extent  rolling.Extent
	recent  rolling.Ring[flow]
	seconds rolling.Ring[uint64] // arrivals in each of the latest seconds, counted from the first arrival
	earlier map[uint64]uint64    // how many of the seconds before those had so many arrivals
	missed  bool                 // an arrival came too late to be put in its second
}

// A flow is what happened in some stretch of time.
type flow struct {
	arrivals, ended, ok, inputTokens, outputTokens uint64

	busy float64 // the seconds that the ended requests took

	// Sums of offsets: ends less starts, and the starts of open requests.
	// They wrap around, which cancels out when they are used.
	balance, openStarts time.Duration
}

func (f *flow) add(o *flow) {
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

// MeterConfig sets up a [Meter].
type MeterConfig struct {
	// Window is the length of [Meter.Recent], in whole seconds up to 24 hours. 0 means 5 minutes.
	Window time.Duration
}

// NewMeter returns a Meter, or an error that names what is wrong with cfg.
func NewMeter(cfg MeterConfig) (*Meter, error) {
	window, err := rolling.WindowLength(cfg.Window)
	if err != nil {
		return nil, fmt.Errorf("capacity: %w", err)
	}
	m := &Meter{created: time.Now(), recent: rolling.NewWindow[flow](window), earlier: map[uint64]uint64{}}
	m.seconds = rolling.NewRing[uint64](rolling.Grid{}, int(max(window, 15*time.Minute)/time.Second)+1)
	m.batches = rolling.NewBatcher(m.recent.Grid, 8, m.flush)
	m.batches.Narrow = m.second
	return m, nil
}

// Observe counts a whole request, as of its own start and end.
func (m *Meter) Observe(rec *span.Record) {
	if rec != nil && !rec.Nested {
		start, end := m.batches.Offsets(&rec.Start, rec.Total)
		m.arrive(start)
		m.leave(rec, start, end)
	}
}

// Started is for a span.Tracer to call; see span.LiveSink.
func (m *Meter) Started(rec *span.Record) {
	if rec != nil && !rec.Nested {
		start, _ := m.batches.Offsets(&rec.Start, 0)
		m.arrive(start)
	}
}

// Ended is for a span.Tracer to call, after [Meter.Started].
func (m *Meter) Ended(rec *span.Record) {
	if rec != nil && !rec.Nested {
		start, end := m.batches.Offsets(&rec.Start, rec.Total)
		m.leave(rec, start, end)
	}
}

func (m *Meter) arrive(start time.Duration) {
	cell := m.batches.Lock(start)
	f := &cell.Value.Data
	f.arrivals++
	f.balance -= start
	f.openStarts += start
	cell.Unlock()
}

func (m *Meter) leave(rec *span.Record, start, end time.Duration) {
	cell := m.batches.Lock(end)
	f := &cell.Value.Data
	f.ended++
	if rec.Outcome == span.OK {
		f.ok++
	}
	if !rec.InputEstimated {
		f.inputTokens += uint64(max(rec.InputTokens, 0))
	}
	f.outputTokens += uint64(max(rec.OutputTokens, 0))
	f.busy += float64(end-start) * 1e-9
	f.balance += end
	f.openStarts -= start
	cell.Unlock()
}

func (m *Meter) offset(t time.Time) time.Duration {
	at, _ := m.batches.Offsets(&t, 0)
	return at
}

// second returns the second that holds an offset. The first one to be asked for begins at it.
func (m *Meter) second(at time.Duration) (from, to time.Duration) {
	if m.seconds.Width() == 0 {
		m.seconds.Grid = rolling.GridAt(m.batches.Time(at), time.Second)
	}
	phase := m.offset(m.seconds.Start(0)) % time.Second
	from, to = rolling.Around(at-phase, time.Second)
	return from + phase, to + phase
}

func (m *Meter) flush(when rolling.When, batch *flow) {
	m.all.add(batch)
	m.extent.Include(when.Extent)
	if f := m.recent.At(when.Middle); f != nil {
		f.add(batch)
	}
	if batch.arrivals > 0 {
		if n := m.seconds.Slot(m.seconds.Index(when.Middle), func(n *uint64) { m.earlier[*n]++ }); n != nil {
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
		period := m.extent.Period(m.created, time.Now())
		r = m.rates(&m.all, period)
		r.BusySeconds = m.all.busy + max(time.Duration(m.all.open())*m.offset(period.Last)-m.all.openStarts, 0).Seconds()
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
		period := m.extent.Period(m.created, time.Now()).Window(&m.recent.Grid, m.recent.Length(), t)
		r = m.rates(&sum, period)
		carried := float64(m.all.open()-later.open()-sum.open()) * period.Length().Seconds()
		r.BusySeconds = max(carried+(sum.balance+time.Duration(sum.open())*m.offset(t)).Seconds(), 0)
		r.Peak, r.TP99 = m.perSecond(map[uint64]uint64{}, period)
	})
	return r
}

func (m *Meter) rates(f *flow, period rolling.Extent) Rates {
	start := period.First.UTC()
	end := start.Add(period.Length()) // Last, but for any step that the wall clock has made
	return Rates{
		Start: start, End: end, Arrivals: f.arrivals, Ended: f.ended, OK: f.ok,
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
