package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
)

// A historyCopy is a Sink's history at one moment, which later requests do not change.
type historyCopy struct {
	names     []requestNames
	stretches []stretch

	inFlight     bool          // some requests have not ended, and so are missing from the latest stretch
	now          time.Duration // when the copy was made, since the history's origin
	waitingSince time.Duration // see Sink.waitingSince
}

// checkAnswering returns an error if the engine seems frozen: requests are in flight, and it has
// answered none for a minute and for five times the p99 of its totals.
func (h historyCopy) checkAnswering() error {
	silence := h.now - h.waitingSince
	if !h.inFlight || silence < time.Minute {
		return nil
	}
	var answered []entry
	for _, s := range h.stretches {
		answered = append(answered, s.entries...)
	}
	answered = slices.DeleteFunc(answered, func(e entry) bool { return e.shed })
	if len(answered) > 0 && silence/5 < p99Total(answered) {
		return nil
	}
	return fmt.Errorf("%w: requests are in flight, and the engine has answered none for %s. It may be frozen",
		ErrTooLittle, text.Duration(silence))
}

// p99Total returns the p99 of the time from start to last token. There must be at least one entry.
func p99Total(entries []entry) time.Duration {
	lengths := make([]float32, len(entries))
	for i := range lengths {
		lengths[i] = entries[i].last
	}
	slices.Sort(lengths)
	return nanos.FromSeconds(float64(lengths[len(lengths)*99/100]))
}

// all returns every request. It sets neighborsUnknown on those that ran beside requests that are not kept.
func (h historyCopy) all() []Request {
	var requests []Request
	for _, s := range h.joined(h.stretches) {
		for _, r := range h.requests(s) {
			r.neighborsUnknown = r.Start < s.from || r.LastToken > s.until
			requests = append(requests, r)
		}
	}
	return withoutMisdated(requests)
}

// recent returns the latest arrivals, in order.
func (h historyCopy) recent() []Request {
	const window, fewest = 15 * time.Minute, 1000
	latest := h.joined(h.stretches[max(len(h.stretches)-2, 0):])
	if len(latest) == 0 {
		return nil
	}
	requests := h.arrivals(latest[0])
	from := max(len(requests)-fewest, 0)
	for from > 0 && requests[len(requests)-1].Start-requests[from-1].Start <= window {
		from--
	}
	return requests[from:]
}

// busiest returns the arrivals of the busiest stretch, in order. Until one has been dropped, the
// stretches are one recording, and it returns all of that.
func (h historyCopy) busiest() []Request {
	joined := h.joined(h.stretches)
	if len(joined) == 0 {
		return nil
	}
	busiest := slices.MaxFunc(joined, func(a, b stretch) int { return cmp.Compare(a.tokenRate, b.tokenRate) })
	return h.arrivals(busiest)
}

// joined returns the stretches with each run of consecutive ones made into one, which has the
// highest token rate among them.
func (h historyCopy) joined(stretches []stretch) []stretch {
	var joined []stretch
	for _, s := range stretches {
		if len(joined) == 0 || joined[len(joined)-1].number != s.number-1 {
			joined = append(joined, s)
			continue
		}
		last := &joined[len(joined)-1]
		last.entries = slices.Concat(last.entries, s.entries)
		last.number, last.until, last.tokenRate = s.number, s.until, max(last.tokenRate, s.tokenRate)
	}
	if h.inFlight && len(joined) > 0 {
		// The requests in flight are missing. They are taken to have begun within the last p99 total.
		latest := &joined[len(joined)-1]
		latest.until = h.now - p99Total(latest.entries)
	}
	return joined
}

// arrivals returns the requests that began between a stretch's from and until, in order.
func (h historyCopy) arrivals(s stretch) []Request {
	requests := slices.DeleteFunc(h.requests(s), func(r Request) bool { return r.Start < s.from || r.Start > s.until })
	slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Compare(a.Start, b.Start) })
	return withoutMisdated(requests)
}

// requests turns a stretch's entries back into Requests.
func (h historyCopy) requests(s stretch) []Request {
	requests := make([]Request, len(s.entries))
	for i, e := range s.entries {
		var n requestNames
		if e.names > 0 {
			n = h.names[e.names-1]
		}
		requests[i] = Request{
			Start: e.start, FirstToken: e.start + nanos.FromSeconds(float64(e.first)), LastToken: e.end(), Held: nanos.FromSeconds(float64(e.held)),
			InputTokens: int(e.input), CachedTokens: int(e.cached), OutputTokens: int(e.output),
			Shed: e.shed, Unstreamed: e.unstreamed, names: n, firstTokenUnknown: e.firstTokenUnknown,
		}
	}
	return requests
}

// withoutMisdated drops the requests that are dated over a year from the median one.
func withoutMisdated(requests []Request) []Request {
	if len(requests) == 0 {
		return nil
	}
	starts := make([]time.Duration, len(requests))
	for i := range requests {
		starts[i] = requests[i].Start
	}
	slices.Sort(starts)
	const year = 365 * 24 * time.Hour
	middle := starts[len(starts)/2]
	return slices.DeleteFunc(requests, func(r Request) bool { return r.Start < middle-year || r.LastToken > middle+year })
}
