package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
)

const (
	stretchSize   = 4096
	busyStretches = 4
	maxNames      = 255
)

// An entry is a Request in 40 bytes.
type entry struct {
	start                 time.Duration // since the history's origin
	first, last, held     float32       // in seconds since start, which is exact to a microsecond in 10 s
	input, cached, output int32

	names                          uint8 // an index into the history's names, plus 1; 0 for none
	shed, unstreamed, firstUnknown bool
}

func (e *entry) end() time.Duration { return e.start + duration(float64(e.last)) }

// A stretch holds requests that were observed one after another.
type stretch struct {
	number  int
	entries []entry

	// Between from and until, the stretch has every request that was in the engine: those observed
	// before it had ended, and those observed after it had not begun.
	from, until time.Duration

	// These are set once it is full.
	end       time.Duration
	tokenRate float64
}

// A history keeps the latest stretches of traffic, and the busiest.
type history struct {
	maxAge    time.Duration
	names     []requestNames
	stretches []stretch // in order; the last two are the latest
}

// add keeps a request whose times count from start.
func (h *history) add(start time.Duration, r *Request) {
	if len(h.stretches) == 0 {
		h.stretches = []stretch{{from: math.MinInt64, until: math.MaxInt64}}
	}
	if len(h.stretches[len(h.stretches)-1].entries) == stretchSize {
		h.rotate()
	}
	current := &h.stretches[len(h.stretches)-1]
	if len(current.entries) == cap(current.entries) {
		grown := make([]entry, 0, min(max(4*len(current.entries), 64), stretchSize))
		current.entries = append(grown, current.entries...)
	}
	current.entries = append(current.entries, entry{
		start:        min(max(start, -maxSpan), maxSpan),
		first:        float32(r.FirstToken.Seconds()),
		last:         float32(r.LastToken.Seconds()),
		held:         float32(r.Held.Seconds()),
		input:        int32(r.InputTokens),
		cached:       int32(r.CachedTokens),
		output:       int32(r.OutputTokens),
		names:        h.indexOf(r.names),
		shed:         r.Shed,
		unstreamed:   r.Unstreamed,
		firstUnknown: r.firstUnknown,
	})
}

func (h *history) indexOf(n requestNames) uint8 {
	i := slices.Index(h.names, n)
	if i < 0 && len(h.names) < maxNames && text.IsName(n.op) && text.IsName(n.model) && text.IsName(n.class) {
		i = len(h.names)
		h.names = append(h.names, requestNames{strings.Clone(n.op), strings.Clone(n.model), strings.Clone(n.class)})
	}
	return uint8(i + 1)
}

// rotate begins a new stretch, and drops the older ones that are too old or the least busy.
func (h *history) rotate() {
	older, full := h.stretches[:len(h.stretches)-1], h.stretches[len(h.stretches)-1]
	var begin time.Duration
	begin, full.end = extent(full.entries)
	full.tokenRate = tokenRate(full.entries)
	if len(older) > 0 {
		older[len(older)-1].until = begin
	}

	older = slices.DeleteFunc(older, func(s stretch) bool { return full.end-s.end > h.maxAge })
	if len(older) > busyStretches {
		quietest := 0
		for i := range older {
			if older[i].tokenRate < older[quietest].tokenRate {
				quietest = i
			}
		}
		older = slices.Delete(older, quietest, quietest+1)
	}
	next := stretch{number: full.number + 1, from: full.end, until: math.MaxInt64}
	h.stretches = slices.Concat(older, []stretch{full, next})
}

// extent returns the earliest start and the latest end of some entries. It passes over the three most
// extreme of each, so that one wild time or one hung request does not decide.
func extent(entries []entry) (begin, end time.Duration) {
	const extremes = 4
	starts := slices.Repeat([]time.Duration{math.MaxInt64}, extremes+1)
	ends := slices.Repeat([]time.Duration{math.MinInt64}, extremes+1)
	for i := range entries {
		e := &entries[i]
		if e.start < starts[extremes-1] {
			starts[extremes] = e.start
			slices.Sort(starts)
		}
		if e.end() > ends[1] {
			ends[0] = e.end()
			slices.Sort(ends)
		}
	}
	return starts[extremes-1], ends[1]
}

// tokenRate returns the tokens a second that some entries asked for. The shed ones are taken to be
// of the usual size, but a stretch in which most were shed has too little to fit, and counts for less.
func tokenRate(entries []entry) float64 {
	var tokens, served float64
	for i := range entries {
		if e := &entries[i]; !e.shed {
			tokens += float64(e.input-e.cached) + float64(e.output)
			served++
		}
	}
	begin, end := extent(entries)
	if served == 0 || end <= begin {
		return 0
	}
	return tokens * min(float64(len(entries))/served, 2) / (end - begin).Seconds()
}

// kept is a copy of a history, which later requests do not change.
type kept struct {
	names     []requestNames
	stretches []stretch

	// If requests are in flight, now is the present. They are missing from the latest stretch.
	inFlight bool
	now      time.Duration

	waitingSince time.Duration // as in the Sink
}

// checkAnswering returns an error if the engine seems frozen.
func (k kept) checkAnswering() error {
	silence := k.now - k.waitingSince
	if !k.inFlight || silence < time.Minute {
		return nil
	}
	var answered []entry
	for _, s := range k.stretches {
		answered = append(answered, s.entries...)
	}
	answered = slices.DeleteFunc(answered, func(e entry) bool { return e.shed })
	if len(answered) > 0 && silence/5 < longLength(answered) {
		return nil
	}
	return fmt.Errorf("%w: requests are in flight, and the engine has answered none for %s. It may be frozen",
		ErrTooLittle, text.Duration(silence))
}

// longLength returns the time within which 99% of some entries ended. There must be at least one.
func longLength(entries []entry) time.Duration {
	lengths := make([]float32, len(entries))
	for i := range lengths {
		lengths[i] = entries[i].last
	}
	slices.Sort(lengths)
	return duration(float64(lengths[len(lengths)*99/100]))
}

// all returns every request, with those marked beside which others may be missing.
func (k kept) all() []Request {
	var requests []Request
	for _, s := range k.joined(k.stretches) {
		for _, r := range k.requests(s) {
			r.neighborsUnknown = r.Start < s.from || r.LastToken > s.until
			requests = append(requests, r)
		}
	}
	return withoutStrays(requests)
}

// recent returns the latest arrivals, in order.
func (k kept) recent() []Request {
	const window, fewest = 15 * time.Minute, 1000
	latest := k.joined(k.stretches[max(len(k.stretches)-2, 0):])
	if len(latest) == 0 {
		return nil
	}
	requests := k.arrivals(latest[0])
	from := max(len(requests)-fewest, 0)
	for from > 0 && requests[len(requests)-1].Start-requests[from-1].Start <= window {
		from--
	}
	return requests[from:]
}

// busiest returns the arrivals of the busiest stretch, in order. Until one has been dropped, the
// stretches are one recording, and it returns all of that.
func (k kept) busiest() []Request {
	joined := k.joined(k.stretches)
	if len(joined) == 0 {
		return nil
	}
	busiest := slices.MaxFunc(joined, func(a, b stretch) int { return cmp.Compare(a.tokenRate, b.tokenRate) })
	return k.arrivals(busiest)
}

// joined returns the stretches with each run of consecutive ones made into one, which has the
// highest token rate among them.
func (k kept) joined(stretches []stretch) []stretch {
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
	if k.inFlight && len(joined) > 0 {
		// Those in flight are taken to be no older than all but the longest of the ended ones got.
		latest := &joined[len(joined)-1]
		latest.until = k.now - longLength(latest.entries)
	}
	return joined
}

// arrivals returns the requests that began while the stretch was complete, in order.
func (k kept) arrivals(s stretch) []Request {
	requests := slices.DeleteFunc(k.requests(s), func(r Request) bool { return r.Start < s.from || r.Start > s.until })
	slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Compare(a.Start, b.Start) })
	return withoutStrays(requests)
}

func (k kept) requests(s stretch) []Request {
	requests := make([]Request, len(s.entries))
	for i, e := range s.entries {
		var n requestNames
		if e.names > 0 {
			n = k.names[e.names-1]
		}
		requests[i] = Request{
			Start: e.start, FirstToken: e.start + duration(float64(e.first)), LastToken: e.end(), Held: duration(float64(e.held)),
			InputTokens: int(e.input), CachedTokens: int(e.cached), OutputTokens: int(e.output),
			Shed: e.shed, Unstreamed: e.unstreamed, names: n, firstUnknown: e.firstUnknown,
		}
	}
	return requests
}

// withoutStrays drops the requests whose times are years from those of the others.
func withoutStrays(requests []Request) []Request {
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
