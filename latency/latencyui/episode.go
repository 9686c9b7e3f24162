package latencyui

import (
	"math"
	"time"

	"github.com/inferlat/inferlat/internal/stats"
)

// A step counts the good and the bad requests that ended in a short stretch of time.
type step struct {
	from, to   time.Time
	total, bad uint64
}

func (s *step) add(more step) {
	if s.from.IsZero() || more.from.Before(s.from) {
		s.from = more.from
	}
	if more.to.After(s.to) {
		s.to = more.to
	}
	s.total += more.total
	s.bad += more.bad
}

func (s step) badShare() float64 { return float64(fractionOf(s.bad, s.total)) }

func sumOf(steps []step) (sum step) {
	for _, s := range steps {
		sum.add(s)
	}
	return sum
}

// An episode is a stretch of time in which more requests were bad than an objective allows.
type episode struct {
	step
	fromTheStart bool // no calm is known before it, so it may have begun earlier
	state        episodeState
}

// An episodeState says how an episode stands. They are in order, from the best to the worst.
type episodeState int

const (
	over      episodeState = iota // enough good requests have ended since
	unclear                       // the latest requests were good, but they are too few
	continues                     // the latest requests were bad
)

const (
	// shortestCalm is how long all must be well before an episode counts as over.
	shortestCalm = 30 * time.Second

	// missingBad is how many bad requests a calm would have had, at least, if the episode had gone on.
	// Seeing none where 5 are expected happens by chance less than once in 100 times.
	missingBad = 5

	// beyondChance is the p-value below which bad requests are taken for an episode of their own.
	// It is small because the worst of several hundred steps is tested.
	beyondChance = 1e-5
)

// A history is a run of steps, oldest first, and the share of bad requests that is allowed in them.
type history struct {
	steps   []step
	allowed float64
}

// latestEpisode returns the last episode in the history. If the objective is known to be missed in some period,
// missedFrom is when that period begins, and its worst stretch is an episode however slight it is. Otherwise
// missedFrom is zero, and only a stretch that chance cannot explain is an episode.
func (h history) latestEpisode(missedFrom time.Time) (episode, bool) {
	start := 0
	for start < len(h.steps) && !h.steps[start].to.After(missedFrom) {
		start++
	}
	first, last, found := h.worstStretch(0, start)
	if !found || missedFrom.IsZero() && !h.standsOut(sumOf(h.steps[first:last+1]), beyondChance) {
		return episode{}, false
	}
	for {
		nextFirst, nextLast, found := h.worstStretch(last+1, last+1)
		if !found || !h.standsOut(sumOf(h.steps[nextFirst:nextLast+1]), beyondChance) {
			break
		}
		if h.isCalm(sumOf(h.steps[last+1:nextFirst]), sumOf(h.steps[nextFirst:nextLast+1])) {
			first = nextFirst
		}
		last = nextLast
	}

	e := episode{step: sumOf(h.steps[first : last+1])}
	before, after := sumOf(h.steps[:first]), sumOf(h.steps[last+1:])
	e.fromTheStart = before.total == 0
	switch {
	case h.isCalm(after, e.step) && !h.standsOut(after, 0.05):
		e.state = over
	case after.to.Sub(after.from) < shortestCalm/2:
		e.state = continues
	default:
		e.state = unclear
	}
	return e, true
}

// worstStretch finds the step, at index peakFrom or later, that has the most bad requests beyond what is allowed.
// It returns the first and the last index of the troubled steps around that one, going back no further than floor.
func (h history) worstStretch(floor, peakFrom int) (first, last int, found bool) {
	peak, most := 0, 0.0
	for i := peakFrom; i < len(h.steps); i++ {
		excess := float64(h.steps[i].bad) - h.allowed*float64(h.steps[i].total)
		if excess > most {
			peak, most = i, excess
		}
	}
	if most == 0 {
		return 0, 0, false
	}

	// A tenth of the peak keeps the everyday trickle of bad requests out of a large incident.
	threshold := max(h.allowed, h.steps[peak].badShare()/10)
	trouble := h.steps[peak]
	spread := func(direction int) (edge int) {
		edge = peak
		var gap step
		for i := peak + direction; floor <= i && i < len(h.steps) && !h.isCalm(gap, trouble); i += direction {
			gap.add(h.steps[i])
			if h.steps[i].badShare() > threshold {
				trouble.add(gap)
				edge, gap = i, step{}
			}
		}
		return edge
	}
	first = spread(-1)
	last = spread(+1)
	return first, last, true
}

// isCalm reports whether a stretch without trouble is long and busy enough to show that the trouble
// had stopped. A time with no requests shows nothing.
func (h history) isCalm(stretch, trouble step) bool {
	// The trouble's own share is taken at the low end of what its count supports, since it was picked
	// for being high. The square root of a count has a standard deviation of about a half.
	root := max(math.Sqrt(float64(trouble.bad))-1.5, 0)
	share := max(root*root/float64(trouble.total), h.allowed)
	return stretch.to.Sub(stretch.from) >= shortestCalm && share*float64(stretch.total) >= missingBad
}

// standsOut reports whether a stretch has more bad requests than the allowed share explains.
func (h history) standsOut(stretch step, pValue float64) bool {
	return stretch.bad > 1 && stats.BinomialTail(stretch.bad, stretch.total, h.allowed) < pValue
}
