package capacity

import (
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/text"
)

// Waits is the queueing that [Erlang.Waits] or [Trace.Waits] predicts for a number of slots.
// It is safe for concurrent use. The zero value has no quantiles.
type Waits struct {
	Slots       int           `json:"slots"`
	Utilization float64       `json:"utilization"` // the mean share of slots in use
	Queued      float64       `json:"queued"`      // the share of requests that wait at all
	Mean        time.Duration `json:"mean_ns"`     // of the wait, over all requests

	wait, response quantileFunc
}

// A quantileFunc returns a quantile of some distribution. It is nil in a zero Waits.
type quantileFunc func(q float64) (time.Duration, error)

func (f quantileFunc) at(q float64) (time.Duration, error) {
	if f == nil {
		return 0, fmt.Errorf("capacity: no quantile %v in a zero Waits", q)
	}
	return f(q)
}

// Quantile returns a quantile of the wait for a slot. It is exact for a replay.
// The Erlang model has no longest wait, so there q must be below 1.
func (w Waits) Quantile(q float64) (time.Duration, error) { return w.wait.at(q) }

// ResponseQuantile returns a quantile of wait plus service time.
func (w Waits) ResponseQuantile(q float64) (time.Duration, error) { return w.response.at(q) }

// String summarizes the prediction in one line.
func (w Waits) String() string {
	p99, err := w.Quantile(0.99)
	if err != nil {
		return "no prediction"
	}
	return fmt.Sprintf("%s, %s busy: %s of requests wait, mean %s, p99 %s", text.Count(w.Slots, "slot"),
		text.Percent(w.Utilization), text.Percent(w.Queued), text.Duration(w.Mean), text.Duration(p99))
}
