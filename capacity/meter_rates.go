package capacity

import (
	"time"

	"github.com/inferlat/inferlat/internal/rolling"
)

// Rates are the counts of some period. A rate over no time is 0.
type Rates struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`

	Arrivals uint64 `json:"arrivals"` // requests that started
	Ended    uint64 `json:"ended"`
	OK       uint64 `json:"ok"`

	InputTokens  uint64 `json:"input_tokens"` // of the requests that ended
	OutputTokens uint64 `json:"output_tokens"`

	InFlight    uint64  `json:"in_flight"`    // at the time of reading
	BusySeconds float64 `json:"busy_seconds"` // the time that requests spent in flight, added up

	// Peak and TP99 are the highest and the 99th percentile of the arrivals in each second; their
	// mean is Offered. Both are 0 if unknown: after a merge, if a replay gave many of its requests
	// more than two hours out of order, or in a window whose requests began before it.
	Peak float64 `json:"peak"`
	TP99 float64 `json:"tp99"`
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
func (r Rates) MeanInFlight() float64 { return r.perSecond(r.BusySeconds) }

// SuccessRate returns the share of the ended requests that ended ok, if any ended.
func (r Rates) SuccessRate() (float64, bool) {
	return float64(r.OK) / float64(max(r.Ended, 1)), r.Ended > 0
}

// Merge adds the counts of another instance. The period becomes the one that spans both, so
// if the two cover different times, each one's requests are spread over time that it did not see.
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
	r.BusySeconds += other.BusySeconds
}
