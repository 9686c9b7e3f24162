package engine

import "time"

// Load returns a signal for an autoscaler: the demand of the last minute, as a number of engines. At 1,
// this engine is at h.MaxQPS.Likely. The signal adds up across instances, weighs each request by its
// tokens, and counts requests that were shed or are still waiting, so it keeps rising past saturation.
//
// Load fits nothing and is cheap. h may come from another instance of the same engine, through JSON.
// Load reports false if the demand is unknown:
//
//   - h is nil, or its MaxQPS.Likely is 0.
//   - Requests have arrived, and none has yet ended to show their size.
//   - Requests are in flight, and none has arrived in that minute. Clients that wait for a hung engine
//     send no more, which must not read as an idle engine.
func (s *Sink) Load(h *Headroom) (float64, bool) {
	if h == nil || h.Model == nil || !(h.MaxWork > 0 && h.MaxQPS.Likely > 0) {
		return 0, false
	}
	now := time.Since(s.created)
	s.mu.Lock()
	recent, ever := s.demand.sums(now)
	idle := s.inFlight == 0
	s.mu.Unlock()
	if recent.started == 0 {
		return 0, idle
	}

	// A request shows its engine and its size only at its end, so the arrivals are taken to be like the
	// requests that ended in the last minute. If a hang leaves too few of those, all ended requests stand in.
	ended := recent
	if recent.picked == 0 && recent.ended < recent.started/2 || recent.ended == 0 {
		ended = ever
	}
	if ended.ended == 0 {
		return 0, false
	}
	arrivals := recent.started * ended.picked / ended.ended
	work := h.MaxWork / h.MaxQPS.Likely
	if ended.sized > 0 {
		work = h.Model.Step.costs().work(ended.sizes) / ended.sized
	}
	seconds := min(now, (periods-1)*periodLength+now%periodLength)
	return arrivals * work / max(seconds, periodLength).Seconds() / h.MaxWork, true
}

const (
	periodLength = 5 * time.Second
	periods      = 13 // the current one, and a minute before it
)

// demand counts requests by the period in which they began or ended.
type demand struct {
	periods [periods]period
	earlier period // the sum of the periods that have left the array
}

// A period counts the requests of a few seconds.
type period struct {
	number         int64       // how many periods came before it
	started, ended float64     // requests, whichever engine they were for
	picked         float64     // ended requests that were for this engine
	sized          float64     // picked requests whose token counts are known
	sizes          tokenCounts // the sum over the sized requests
}

// at returns the period that holds a time since the Sink was made.
func (d *demand) at(now time.Duration) *period {
	number := int64(max(now, 0) / periodLength)
	p := &d.periods[number%periods]
	if p.number < number {
		d.earlier.merge(p)
		*p = period{number: number}
	}
	return p
}

// sums returns the sum of the periods of the last minute, and that of all.
func (d *demand) sums(now time.Duration) (recent, ever period) {
	ever = d.earlier
	for i := range d.periods {
		p := &d.periods[i]
		ever.merge(p)
		if p.number > int64(now/periodLength)-periods {
			recent.merge(p)
		}
	}
	return recent, ever
}

func (p *period) add(r *Request) {
	p.picked++
	if r.InputTokens > 0 && r.OutputTokens > 0 {
		p.sized++
		p.sizes = p.sizes.plus(countTokens(r.InputTokens, r.CachedTokens, r.OutputTokens))
	}
}

func (p *period) merge(other *period) {
	p.started += other.started
	p.ended += other.ended
	p.picked += other.picked
	p.sized += other.sized
	p.sizes = p.sizes.plus(other.sizes)
}
