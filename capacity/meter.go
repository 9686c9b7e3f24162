package capacity

import (
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/span"
)

// A Meter is a span.Sink that measures [Rates], in bounded memory. It counts a request as offered when
// it starts, so a server that has stopped answering still shows its load. Calls made inside another
// request are left out.
//
// Make one with [NewMeter]. Any number of goroutines may use it.
type Meter struct {
	created time.Time
	batches *rolling.Batcher[flow] // its lock guards the rest

	traffic  rolling.Stretches[flow] // everything since the start
	seconds  secondCounter
	misdated uint64 // the highest count so far of requests outside the period; see Misdated

	recent    rolling.Ring[flow]
	firstEnd  time.Time // roughly when the earliest request ended
	latest    time.Time // the latest time of any batch
	backdated flow      // arrivals that are held back from recent; see addToWindow
}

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
	m := &Meter{created: time.Now(), recent: rolling.NewWindow[flow](window), seconds: newSecondCounter(window)}
	m.traffic.Join = (*flow).add
	m.batches = rolling.NewBatcher(m.recent.Grid, 8, m.flush)
	m.batches.Narrow = m.secondAround
	return m, nil
}

// Observe counts a whole request, as of its own start and end. [Meter.Recent] counts its arrival at
// its end, since the window could otherwise show no load from requests that outlast it.
func (m *Meter) Observe(rec *span.Record) {
	if rec == nil || rec.Nested {
		return
	}
	start, end := m.batches.Offsets(&rec.Start, rec.Total)
	if rec.Total < time.Second {
		m.countArrival(start, 1)
	} else { // It arrived in an earlier second than it ended in, and a batch covers at most one second.
		m.batches.Backdate(start, end, func(f *flow) { f.arrive(start, 1) })
	}
	m.countEnd(rec, end)
}

// Started counts a request's arrival. It is for a span.Tracer to call; see span.LiveSink.
func (m *Meter) Started(rec *span.Record) {
	if rec != nil && !rec.Nested {
		start, _ := m.batches.Offsets(&rec.Start, 0)
		m.countArrival(start, 0)
	}
}

// Ended counts a request's end. It is for a span.Tracer to call, after [Meter.Started].
func (m *Meter) Ended(rec *span.Record) {
	if rec != nil && !rec.Nested {
		_, end := m.batches.Offsets(&rec.Start, rec.Total)
		m.countEnd(rec, end)
	}
}

// countArrival counts a request that started at an offset.
// observed is 1 if the request has ended already, and otherwise 0.
func (m *Meter) countArrival(start time.Duration, observed uint64) {
	cell := m.batches.Lock(start)
	cell.Value.Data.arrive(start, observed)
	cell.Unlock()
}

// countEnd counts a request that ended at an offset.
func (m *Meter) countEnd(rec *span.Record, end time.Duration) {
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
	f.ends.add(sumOf(end))
	cell.Unlock()
}

// offset returns t as an offset on the Meter's grid.
func (m *Meter) offset(t time.Time) time.Duration {
	at, _ := m.batches.Offsets(&t, 0)
	return at
}

// secondAround returns the second that holds an offset. It keeps each batch within one second.
// Seconds are counted from the first offset that it is given, which is the first arrival.
func (m *Meter) secondAround(at time.Duration) (from, to time.Duration) {
	grid := &m.seconds.grid
	if grid.Width() == 0 {
		// A grid reaches 146 years each way, so it is kept near the present whatever the first date is.
		*grid = rolling.GridAt(m.batches.Time(at%time.Second), time.Second)
	}
	phase := m.offset(grid.Start(0))
	from, to = rolling.Around(at-phase, time.Second)
	return from + phase, to + phase
}

// flush moves a batch into the Meter's totals, its seconds and its recent window.
func (m *Meter) flush(when rolling.When, batch *flow) {
	if batch.arrivals > 0 {
		counted := m.seconds.add(when.Middle, batch.arrivals)
		if !counted {
			batch.late = batch.arrivals
		}
	}
	m.traffic.Add(when.Extent, when.Events).add(batch)
	m.addToWindow(when, batch)
	*batch = flow{}
}

// addToWindow puts a batch in the recent window.
//
// The window must see all arrivals or its load is too low, and those that were heard of after the
// fact may lie before it. So they are held back, and go in with the next batch. For a request that
// was observed or replayed, that is the batch that holds its end.
func (m *Meter) addToWindow(when rolling.When, batch *flow) {
	heardLate := batch.observed > 0 || m.latest.Sub(when.Last) > time.Second
	if when.Last.After(m.latest) {
		m.latest = when.Last
	}
	if heardLate && batch.ended == 0 {
		m.backdated.add(batch)
		return
	}
	if batch.ended > 0 && (m.firstEnd.IsZero() || when.First.Before(m.firstEnd)) {
		m.firstEnd = when.First
	}
	m.placeBackdated(when.Middle)
	if slot := m.recent.At(when.Middle); slot != nil {
		slot.add(batch)
	}
}

// placeBackdated puts the arrivals that were held back in the slot that holds t.
func (m *Meter) placeBackdated(t time.Time) {
	held := m.backdated
	if held.arrivals == 0 {
		return
	}
	m.backdated = flow{}
	// All the time of such a request counts in the window, so one with a wild start is kept out.
	const longestRequest = 24 * time.Hour
	meanAge := m.offset(t).Seconds() - held.starts.seconds()/float64(held.arrivals)
	if meanAge > longestRequest.Seconds() {
		return
	}
	if slot := m.recent.At(t); slot != nil {
		slot.add(&held)
	}
}

// Rates returns the rates since the Meter was made, or over the time that replayed requests span.
// A few requests that are dated far from all the others are counted, but do not stretch the period.
func (m *Meter) Rates() (r Rates) {
	m.batches.Flushed(func() {
		period := m.traffic.Period(m.created, time.Now())
		all, inside, before := m.flows(period)
		r = rates(&all, all.inFlightChange(), period)
		r.BusySeconds = inside.busySeconds(before.inFlightChange(), m.offset(period.First), m.offset(period.Last))
		peak, tp99 := m.seconds.peaks(period, true)
		// Each arrival that missed its second could have raised the peak by one.
		if float64(inside.late) <= max(1, peak/20) {
			r.Peak, r.TP99 = peak, tp99
		}
	})
	return r
}

// flows returns all that has happened, and the parts of it inside a period and before that.
// It also brings m.misdated up to date.
func (m *Meter) flows(period rolling.Extent) (all, inside, before flow) {
	for _, stretch := range m.traffic.All() {
		all.add(&stretch.Data)
		if stretch.Overlaps(period) {
			inside.add(&stretch.Data)
		} else if stretch.Last.Before(period.First) {
			before.add(&stretch.Data)
		}
	}
	m.misdated = max(m.misdated, all.arrivals-inside.arrivals, all.ended-inside.ended)
	return all, inside, before
}

// Misdated returns how many requests were dated so far from the others that they were left outside
// the period of the rates. It never goes down.
func (m *Meter) Misdated() (n uint64) {
	m.batches.Flushed(func() {
		m.flows(m.traffic.Period(m.created, time.Now()))
		n = m.misdated
	})
	return n
}

// Recent returns the rates over the window that ends now, which moves a tenth of its length at a time.
func (m *Meter) Recent() Rates { return m.RecentAt(time.Now()) }

// RecentAt is [Meter.Recent] for a replay that has reached t.
func (m *Meter) RecentAt(t time.Time) (r Rates) {
	m.batches.Flushed(func() {
		m.placeBackdated(m.latest)
		var sum, later flow // what is in the window, and what came after t
		for slot, f := range m.recent.All() {
			behind := m.recent.Index(t) - slot
			if behind < 0 {
				later.add(f)
			} else if behind < m.recent.Len() {
				sum.add(f)
			}
		}
		whole := m.traffic.Period(m.created, time.Now())
		all, _, _ := m.flows(whole)
		period := m.window(whole, t)
		r = rates(&sum, all.inFlightChange(), period)
		// Work back from the requests in flight now to those in flight when the window began.
		carried := all.inFlightChange() - later.inFlightChange() - sum.inFlightChange()
		r.BusySeconds = sum.busySeconds(carried, m.offset(period.First), m.offset(t))
		peak, tp99 := m.seconds.peaks(period, false)
		// If the window holds more arrivals than its peak can explain, many were moved here from before
		// the window. The counts of its own seconds are then too low, so the peak stays unknown.
		if peak*(period.Length().Seconds()+2) >= float64(sum.arrivals) {
			r.Peak, r.TP99 = peak, tp99
		}
	})
	return r
}

// window returns the part of the whole period that the window which ends at t covers.
func (m *Meter) window(whole rolling.Extent, t time.Time) rolling.Extent {
	period := whole.Window(&m.recent.Grid, m.recent.Length(), t)
	// A new Meter may observe requests that began long before it was made. It has not seen the
	// others of that time, which ended too early, so that time is not part of the window.
	slot := m.recent.Width()
	if !m.firstEnd.Before(m.created) && m.created.Sub(period.First) > slot && t.Sub(m.created) > slot {
		period.First = m.created
	}
	return period
}

func rates(f *flow, inFlight int64, period rolling.Extent) Rates {
	start := period.First.UTC()
	end := start.Add(period.Length()) // This is period.Last, unless the wall clock was stepped.
	return Rates{
		Start: start, End: end, Arrivals: f.arrivals, Ended: f.ended, OK: f.ok,
		InputTokens: f.inputTokens, OutputTokens: f.outputTokens, InFlight: uint64(max(inFlight, 0)),
	}
}
