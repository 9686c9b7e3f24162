package admit

import (
	"math"
	"time"
)

// The shares of late requests that decide a round.
const (
	// toleratedWhenFull is the share that a gate puts up with while it holds requests back.
	toleratedWhenFull = 0.03

	// toleratedWithRoom is the share at which a gate that lets everything in starts to shed. Shedding
	// for a few late requests would lose more than it saves.
	toleratedWithRoom = 0.25

	// neverTolerated is a share that is cut for, however little earlier cuts have helped.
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

	cutAt      time.Time // requests from before the last cut say nothing about the new limit
	tooMany    float64   // the concurrency at which requests were late then
	justCut    bool      // the current round is the first since
	calmRounds int       // those in which the limit was raised since

	// background is the share of requests that are late even just after a cut. Cutting for those
	// again would lose throughput and gain nothing.
	background float64

	// If deep cuts do not speed requests up, then the budget cannot be met at any load. lateAbove, which
	// is otherwise 1, is then raised to above the usual usage, so that the gate sheds only if things get
	// worse still. worst is the worst round of the current run of cuts, to compare the later ones with.
	lateAbove float64
	worst     summary
}

func newLimiter() limiter { return limiter{limit: maxSlots, lateAbove: 1} }

// arrive counts a new request. hold is how long requests have lately held their slots.
func (l *limiter) arrive(full bool, hold time.Duration, now time.Time) {
	r := &l.round
	if r.start.IsZero() {
		r.start = now
	}
	// An objective whose requests have stopped coming must not hold the others to its old limit.
	if age := now.Sub(r.start); age > time.Minute && age/10 > hold {
		if len(r.samples) == 0 || summarize(r.samples, l.lateAbove, 0).late == 0 {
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
func (l *limiter) add(s sample, hold time.Duration, now time.Time) {
	if s.granted.Before(l.cutAt) {
		return
	}
	l.round.add(s)
	age := now.Sub(l.round.start)
	if age < minRound {
		return
	}
	if latest := l.round.alarming(l.lateAbove); latest != nil {
		l.endRound(latest, now)
	} else if len(l.round.samples) >= minSamples && age >= hold {
		l.endRound(l.round.samples, now)
	}
}

func (l *limiter) startRound(now time.Time) {
	l.round = round{start: now, samples: l.round.samples[:0]}
}

// endRound sets the limit by some of the round's samples.
func (l *limiter) endRound(samples []sample, now time.Time) {
	sum := summarize(samples, l.lateAbove, float64(l.round.released)/now.Sub(l.round.start).Seconds())
	full, tolerated := l.round.isFull(), toleratedWithRoom
	if full {
		l.learnBackground(sum)
		chance := 2 * math.Sqrt(l.background/float64(sum.samples))
		tolerated = min(toleratedWhenFull+l.background+chance, neverTolerated)
	}
	l.justCut = false

	switch {
	case sum.lateShare > tolerated && sum.late > 1:
		l.cut(sum, now)
	case full:
		l.raise(sum, samples[0].untilFirst)
	default:
		// The limit drifts up and out of the way, so that it does not turn a later burst away.
		l.limit += max(l.limit/10, 1)
		l.worst = summary{}
	}
	l.limit = min(max(l.limit, 1), maxSlots)

	// The real budget comes back as the server recovers, and is tried again while the gate sheds anyway.
	if full {
		l.lateAbove *= 0.98
	}
	l.lateAbove = max(min(l.lateAbove, 1.25*sum.p90), 1)
	l.startRound(now)
}

func (l *limiter) learnBackground(sum summary) {
	switch {
	case l.justCut && sum.lateShare < neverTolerated:
		l.background += (sum.lateShare - l.background) / 2
	case sum.lateShare < l.background:
		l.background += (sum.lateShare - l.background) / 10
	}
}

// cut lowers the limit to between 5% and 30% below where requests were late: the more of them, the further.
func (l *limiter) cut(sum summary, now time.Time) {
	l.calmRounds = 0
	if sum.median > 1.1*l.worst.median {
		l.worst = sum
	} else if l.cutsWereFutile(sum) {
		l.limit = max(l.limit, 2*l.worst.concurrency)
		l.lateAbove, l.worst = 1.25*sum.p90, summary{}
		return
	}
	l.tooMany = min(math.Floor(l.limit), sum.tooMany)
	l.limit = l.tooMany * (0.95 - (sum.lateShare-l.background)/4)
	l.cutAt, l.justCut = now, true
}

// cutsWereFutile reports whether requests are about as slow as they were at three times the concurrency.
func (l *limiter) cutsWereFutile(now summary) bool {
	return now.concurrency <= max(l.worst.concurrency/3, 1) &&
		now.median > 0.85*l.worst.median && now.lateShare > 0.7*l.worst.lateShare
}

// raise lifts the limit by 0.5% after a cut, and by a quarter more with each calm round. It goes
// further at once where the samples show that to be safe.
func (l *limiter) raise(sum summary, untilFirst bool) {
	l.worst = summary{}
	step := min(0.005*math.Pow(1.25, float64(l.calmRounds)), 0.25)
	l.calmRounds++

	// A queue for first chunks can build up with no warning, as when the KV cache fills, so quick
	// samples do not outweigh the last cut unless they point far beyond it. Other measures rise
	// gradually, and the limit follows them in part.
	safe := min(sum.safe, 2*l.limit)
	if safe < 1.3*l.tooMany {
		trusted := 0.85 * l.tooMany
		if !untilFirst {
			trusted = max(trusted, l.limit+(safe-l.limit)/4)
		}
		safe = min(safe, trusted)
	}
	l.limit = max(l.limit*(1+step), safe)
}
