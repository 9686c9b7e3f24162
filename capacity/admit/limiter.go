package admit

import (
	"math"
	"time"
)

// These are the shares of late requests in a round above which a limiter cuts its limit.
const (
	// toleratedWhenFull applies while the gate holds requests back.
	toleratedWhenFull = 0.03

	// toleratedWithRoom applies while the gate lets everything in. It is higher, since shedding
	// for a few late requests would lose more than it saves.
	toleratedWithRoom = 0.25

	// neverTolerated caps the tolerance, however high the baseline of late requests is.
	neverTolerated = 0.4
)

// A limiter finds the number of slots that gets the most requests within one objective's budget.
//
// Near that number a server's throughput hardly grows, while the share of late requests rises
// steeply. Too low a limit therefore costs little and too high a one much. So, as TCP's congestion
// control does, it cuts to well below where requests were late, and climbs back slowly at first
// and then ever faster. It assumes nothing about how the server's times depend on its load.
type limiter struct {
	limit float64 // its fraction carries small raises over from round to round
	round round

	// These describe the last cut.
	cutAt           time.Time // requests that got their slots before it say nothing about the new limit
	lateConcurrency float64   // the concurrency at which requests were late
	justCut         bool      // the current round is the first after it
	calmRounds      int       // how many rounds have raised the limit since

	// baselineLate is the share of requests that are late even just after a cut. Cutting for those
	// again would lose throughput and gain nothing.
	baselineLate float64

	// lateThreshold is the share of its budget above which a request counts as late, and is normally 1.
	// If deep cuts do not speed requests up, the budget cannot be met at any load. The threshold then
	// rises above what requests usually take, so that the gate sheds only if things get worse still.
	lateThreshold float64

	// worst is the slowest round of the current series of cuts. Later rounds are compared with it to
	// tell whether the cuts help.
	worst summary
}

func newLimiter() limiter { return limiter{limit: maxSlots, lateThreshold: 1} }

// arrive counts a new request. meanHold is how long requests have lately held their slots.
func (l *limiter) arrive(full bool, meanHold time.Duration, now time.Time) {
	r := &l.round
	if r.start.IsZero() {
		r.start = now
	}
	// An objective whose requests have stopped coming must not hold the others to its old limit.
	age := now.Sub(r.start)
	if age > time.Minute && age/10 > meanHold {
		if len(r.samples) == 0 || summarize(r.samples, l.lateThreshold, 0).late == 0 {
			l.limit = min(2*l.limit, maxSlots)
			l.startRound(now)
		}
	}
	r.arrived++
	if full {
		r.foundFull++
	}
}

// add takes a sample, and ends the round if that is due.
func (l *limiter) add(s sample, meanHold time.Duration, now time.Time) {
	if s.granted.Before(l.cutAt) {
		return
	}
	l.round.add(s)
	age := now.Sub(l.round.start)
	if age < minRound {
		return
	}
	urgent := l.round.urgentSamples(l.lateThreshold)
	if urgent != nil {
		l.endRound(urgent, now)
	} else if len(l.round.samples) >= minSamples && age >= meanHold {
		l.endRound(l.round.samples, now)
	}
}

func (l *limiter) startRound(now time.Time) {
	l.round = round{start: now, samples: l.round.samples[:0]}
}

// endRound cuts or raises the limit by the given samples of the current round, and starts the next.
func (l *limiter) endRound(samples []sample, now time.Time) {
	sum := summarize(samples, l.lateThreshold, float64(l.round.released)/now.Sub(l.round.start).Seconds())
	full := l.round.isFull()
	tolerated := toleratedWithRoom
	if full {
		l.learnBaseline(sum)
		noise := 2 * math.Sqrt(l.baselineLate/float64(sum.samples)) // two standard errors
		tolerated = min(toleratedWhenFull+l.baselineLate+noise, neverTolerated)
	}
	l.justCut = false

	switch {
	case sum.lateShare > tolerated && sum.late > 1:
		l.cut(sum, now)
	case full:
		l.raise(sum, samples[0].endsAtFirstChunk)
	default:
		// The limit drifts up and out of the way, so that it does not turn a later burst away.
		l.limit += max(l.limit/10, 1)
		l.worst = summary{}
	}
	l.limit = min(max(l.limit, 1), maxSlots)

	// A raised threshold falls back toward 1 as requests get faster. It also sinks slowly while the gate
	// is shedding anyway, so that the real budget is tried again.
	if full {
		l.lateThreshold *= 0.98
	}
	l.lateThreshold = max(min(l.lateThreshold, 1.25*sum.p90), 1)
	l.startRound(now)
}

// learnBaseline moves baselineLate toward a round's late share: quickly just after a cut, and otherwise
// slowly and only downward.
func (l *limiter) learnBaseline(sum summary) {
	switch {
	case l.justCut && sum.lateShare < neverTolerated:
		l.baselineLate += (sum.lateShare - l.baselineLate) / 2
	case sum.lateShare < l.baselineLate:
		l.baselineLate += (sum.lateShare - l.baselineLate) / 10
	}
}

// cut lowers the limit to between 5% and 30% below the concurrency at which requests were late, and the
// more were late, the further. If cuts have proved futile, it lifts the limit and lateThreshold instead.
func (l *limiter) cut(sum summary, now time.Time) {
	l.calmRounds = 0
	if sum.median > 1.1*l.worst.median {
		l.worst = sum
	} else if l.cutsWereFutile(sum) {
		l.limit = max(l.limit, 2*l.worst.concurrency)
		l.lateThreshold = 1.25 * sum.p90
		l.worst = summary{}
		return
	}
	l.lateConcurrency = min(math.Floor(l.limit), sum.lateConcurrency)
	l.limit = l.lateConcurrency * (0.95 - (sum.lateShare-l.baselineLate)/4)
	l.cutAt = now
	l.justCut = true
}

// cutsWereFutile reports whether requests are about as slow as they were at three times the concurrency.
func (l *limiter) cutsWereFutile(latest summary) bool {
	return latest.concurrency <= max(l.worst.concurrency/3, 1) &&
		latest.median > 0.85*l.worst.median && latest.lateShare > 0.7*l.worst.lateShare
}

// raise lifts the limit by a step that is 0.5% just after a cut, and grows by a quarter with each calm
// round. It jumps further where the samples show that to be safe.
func (l *limiter) raise(sum summary, endsAtFirstChunk bool) {
	l.worst = summary{}
	step := min(0.005*math.Pow(1.25, float64(l.calmRounds)), 0.25)
	l.calmRounds++

	// Unless the samples point far beyond the concurrency of the last cut, they are trusted only up to 85%
	// of it, since a queue for first chunks can build up with no warning, as when the KV cache fills.
	// Other measures rise gradually, so for those the limit also moves a quarter of the way to safe.
	safe := min(sum.safeConcurrency, 2*l.limit)
	if safe < 1.3*l.lateConcurrency {
		trusted := 0.85 * l.lateConcurrency
		if !endsAtFirstChunk {
			trusted = max(trusted, l.limit+(safe-l.limit)/4)
		}
		safe = min(safe, trusted)
	}
	l.limit = max(l.limit*(1+step), safe)
}
