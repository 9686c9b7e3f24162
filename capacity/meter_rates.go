package capacity

import (
	"cmp"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/rolling"
)

// Rates are the counts of some period. A rate over no time is 0.
type Rates struct {
	Start, End time.Time

	Arrivals  uint64 // requests that started
	Ended, OK uint64 // requests that ended, and those of them that ended ok

	InputTokens, OutputTokens uint64 // of the requests that ended

	InFlight uint64  // at the time of reading
	Busy     float64 // the seconds that requests spent in flight, added up

	// Peak and TP99 are the highest and the 99th percentile of the arrivals in each second; their
	// mean is Offered. Both are 0 if unknown: after a merge, or if a replay gave its requests
	// more than 15 minutes out of order.
	Peak, TP99 float64
}

// Period returns the time from Start to End.
func (r Rates) Period() time.Duration { return r.End.Sub(r.Start) }

func (r Rates) perSecond(n float64) float64 {
	if r.Period() <= 0 {
		return 0
	}
	return n / r.Period().Seconds()
}

// QPS returns the requests per second that ended ok.
func (r Rates) QPS() float64 { return r.perSecond(float64(r.OK)) }

// Offered returns the arrivals per second, whatever became of them. Plan with this, not with QPS.
func (r Rates) Offered() float64 { return r.perSecond(float64(r.Arrivals)) }

// TokensPerSecond returns the input and the output tokens per second.
func (r Rates) TokensPerSecond() (input, output float64) {
	return r.perSecond(float64(r.InputTokens)), r.perSecond(float64(r.OutputTokens))
}

// MeanInFlight returns the number of requests in flight, averaged over time.
func (r Rates) MeanInFlight() float64 { return r.perSecond(r.Busy) }

// SuccessRate returns the share of the ended requests that ended ok, if any ended.
func (r Rates) SuccessRate() (float64, bool) {
	return float64(r.OK) / float64(max(r.Ended, 1)), r.Ended > 0
}

// Merge adds the counts of another instance. The period becomes the one that spans both.
func (r *Rates) Merge(other Rates) {
	period := rolling.Extent{First: r.Start, Last: r.End}
	period.Include(rolling.Extent{First: other.Start, Last: other.End})
	if r.Arrivals == 0 {
		r.Peak, r.TP99 = other.Peak, other.TP99
	} else if other.Arrivals > 0 {
		r.Peak, r.TP99 = 0, 0 // the instances' peaks need not coincide
	}
	r.Start, r.End = period.First, period.Last
	r.Arrivals += other.Arrivals
	r.Ended += other.Ended
	r.OK += other.OK
	r.InputTokens += other.InputTokens
	r.OutputTokens += other.OutputTokens
	r.InFlight += other.InFlight
	r.Busy += other.Busy
}

// A Level says how close a load is to a known capacity.
type Level uint8

// The levels.
const (
	Green  Level = iota
	Yellow       // from 60%
	Orange       // from 80%
	Red          // from 100%
)

// LevelOf returns the level of a load, such as [Rates.Offered], against a capacity in the same unit.
func LevelOf(load, capacity float64) (Level, error) {
	if err := cmp.Or(atLeast("load", load, 0), positive("capacity", capacity)); err != nil {
		return Green, err
	}
	fifths := exact.Floor(min(load/capacity, 1) * 5)
	return Level(max(fifths-2, 0)), nil
}

// String returns "green", "yellow", "orange" or "red".
func (l Level) String() string { return [...]string{"green", "yellow", "orange", "red"}[min(l, Red)] }
