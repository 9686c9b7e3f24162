package engine

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
)

const (
	stretchSize      = 4096 // requests in a full stretch
	maxBusyStretches = 4    // stretches that are kept besides the latest two
	maxNames         = 255  // different requestNames that are kept; an entry has one byte to index them
)

// An entry is a Request in 40 bytes.
type entry struct {
	start                 time.Duration // since the history's origin
	first, last, held     float32       // in seconds since start, which is exact to a microsecond in 10 s
	input, cached, output int32

	names                               uint8 // an index into the history's names, plus 1; 0 for none
	shed, unstreamed, firstTokenUnknown bool
}

func (e *entry) end() time.Duration { return e.start + nanos.FromSeconds(float64(e.last)) }

// A stretch holds up to stretchSize requests that were observed one after another. A history keeps or
// drops whole stretches, since the fit needs to know what ran beside each request.
type stretch struct {
	number  int // consecutive stretches have consecutive numbers
	entries []entry

	// Between from and until, the stretch has every request that was in the engine: those observed
	// before it had ended, and those observed after it had not begun.
	from, until time.Duration

	// The end of its last request and its tokens a second are set once it is full.
	end       time.Duration
	tokenRate float64
}

// A history keeps the latest stretches of traffic, and the busiest.
type history struct {
	maxAge    time.Duration
	names     []requestNames
	stretches []stretch // in order; the last two are the latest
}

// add keeps a request. Its token times count from start, and start counts from the history's origin.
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
		start:             min(max(start, -maxSpan), maxSpan),
		first:             float32(r.FirstToken.Seconds()),
		last:              float32(r.LastToken.Seconds()),
		held:              float32(r.Held.Seconds()),
		input:             int32(r.InputTokens),
		cached:            int32(r.CachedTokens),
		output:            int32(r.OutputTokens),
		names:             h.indexOf(r.names),
		shed:              r.Shed,
		unstreamed:        r.Unstreamed,
		firstTokenUnknown: r.firstTokenUnknown,
	})
}

// indexOf returns the value of entry.names for n, and adds n to the table if there is room.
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
	if len(older) > maxBusyStretches {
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
	// Each slice holds the most extreme values so far in rising order, and one spare place.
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

// tokenRate returns the tokens a second that some entries asked for. Shed requests count as being of
// the mean size, but they can at most double the rate, since they give the fit nothing to learn from.
func tokenRate(entries []entry) float64 {
	var tokens, served float64
	for i := range entries {
		e := &entries[i]
		if !e.shed {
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
