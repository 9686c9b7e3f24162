package admit

import (
	"math"
	"slices"
	"time"
)

const (
	minSamples = 20
	maxSamples = 500
	minRound   = time.Second

	toleratedWhenFull = 0.03
	toleratedWithRoom = 0.25

	maxPatience = 16
)

type sample struct {
	reading
	granted     time.Time
	concurrency float64
}

type limiter struct {
	limit, ceiling float64

	start                   time.Time
	samples                 []sample
	arrived, full, released int

	cutAt      time.Time
	calmRounds int
	tooMany    float64
	patience   int

	beforeCuts summary
	stretch    float64
}

func newLimiter(ceiling int) limiter {
	return limiter{limit: float64(ceiling), ceiling: float64(ceiling), stretch: 1, tooMany: math.Inf(1)}
}

func (l *limiter) slots() int { return int(l.limit) }

// setCeiling changes the most slots. A limit that was at the old ceiling moves to the new one.
func (l *limiter) setCeiling(slots int) {
	if l.limit == l.ceiling || l.limit > float64(slots) {
		l.limit = float64(slots)
	}
	l.ceiling = float64(slots)
}

func (l *limiter) arrive(full bool, now time.Time) {
	if l.start.IsZero() {
		l.start = now
	}
	l.arrived++
	if full {
		l.full++
	}
}

func (l *limiter) add(s sample, hold time.Duration, now time.Time) {
	if s.granted.Before(l.cutAt) {
		return
	}
	if len(l.samples) == maxSamples {
		l.samples = slices.Delete(l.samples, 0, maxSamples/2)
	}
	l.samples = append(l.samples, s)
	elapsed := now.Sub(l.start)
	if elapsed < minRound {
		return
	}
	latest := l.samples[max(len(l.samples)-minSamples, 0):]
	late := 0
	for _, s := range latest {
		if s.usage() > l.stretch {
			late++
		}
	}
	switch {
	case late >= minSamples/2 || late >= 4 && late*2 >= len(latest) && l.isFull():
		l.endRound(latest, now)
	case len(l.samples) >= minSamples && elapsed >= hold:
		l.endRound(l.samples, now)
	}
}

func (l *limiter) isFull() bool { return l.full*10 >= l.arrived }

type summary struct {
	concurrency  float64
	median, high float64
	late         float64
	count        int
	cutTo, room  float64
}

func (l *limiter) summarize(samples []sample, rate float64) summary {
	var sum summary
	usages := make([]float64, len(samples))
	for i, s := range samples {
		usages[i] = s.usage()
		sum.concurrency += s.concurrency / float64(len(samples))
	}
	sum.median, sum.high = quantileOf(usages, 0.5), quantileOf(usages, 0.9)
	var lateFits, rooms []float64
	for _, s := range samples {
		usage := s.usage() / l.stretch
		fit := s.concurrency / max(usage, 0.01)
		if s.untilFirst {
			fit = s.concurrency + rate*(s.budget.Seconds()*l.stretch-s.measured.Seconds())
		}
		switch {
		case usage <= 1:
			rooms = append(rooms, fit-s.concurrency)
		case sum.median > l.stretch || usage <= 1+sum.median/l.stretch/2:
			lateFits = append(lateFits, max(fit, s.concurrency/3))
		}
	}
	sum.count = len(lateFits)
	sum.late = float64(len(lateFits)) / float64(len(samples))
	sum.cutTo, sum.room = quantileOf(lateFits, 0.25), quantileOf(rooms, 0.1)
	return sum
}

func quantileOf(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}

func (l *limiter) endRound(samples []sample, now time.Time) {
	full := l.isFull()
	r := l.summarize(samples, float64(l.released)/now.Sub(l.start).Seconds())
	tolerated := toleratedWithRoom
	if full {
		tolerated = toleratedWhenFull
	}
	switch {
	case r.late > tolerated && r.count >= 2:
		l.cut(r, now)
	case !full:
		l.limit += max(l.limit/10, 1)
		l.beforeCuts = summary{}
	case r.late <= tolerated/2:
		l.raise(r)
	}
	if full {
		l.stretch *= 0.98
	}
	l.stretch = max(min(l.stretch, 1.25*r.high), 1)
	l.limit = min(max(l.limit, 1), l.ceiling)
	l.start, l.samples, l.arrived, l.full, l.released = now, l.samples[:0], 0, 0, 0
}

func (l *limiter) cut(r summary, now time.Time) {
	l.calmRounds = 0
	before := l.beforeCuts
	if r.median > 1.1*before.median {
		l.beforeCuts = r
	} else if r.concurrency <= max(before.concurrency/2, 1) && r.median > 0.85*before.median && r.late > 0.7*before.late {
		l.stretch, l.limit = 1.25*r.high, max(l.limit, 2*before.concurrency)
		l.beforeCuts, l.tooMany = summary{}, math.Inf(1)
		return
	}
	level := min(math.Floor(l.limit), max(r.concurrency, r.cutTo))
	if math.Abs(level-l.tooMany) <= level/10 {
		l.patience = min(2*l.patience, maxPatience)
	} else {
		l.patience = 2
	}
	l.tooMany = level
	l.limit = min(r.cutTo, level*(1-r.late/5), level-0.5)
	l.cutAt = now
}

func (l *limiter) raise(r summary) {
	l.calmRounds++
	l.beforeCuts = summary{}
	safe := r.concurrency + r.room
	bold := l.limit + min(r.room*math.Pow(2, float64(min(l.calmRounds, 10)-2)), max(l.limit/2, 1))
	if l.limit < l.tooMany {
		if l.calmRounds <= l.patience {
			bold = min(bold, l.tooMany*0.97)
		} else if bold >= l.tooMany {
			bold, l.calmRounds = l.tooMany, 0
		}
	}
	l.limit = max(l.limit, min(safe, 2*l.limit), bold)
}
