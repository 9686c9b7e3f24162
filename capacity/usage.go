package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
)

// Live holds figures from a running service, all over the same period.
type Live struct {
	Capacity float64 `json:"capacity"` // the QPS that the service holds, from a load test or a plan
	Offered  float64 `json:"offered"`  // arrivals per second

	// These two are checked against Little's law, unless either is 0.
	MeanLatency time.Duration `json:"mean_latency_ns"` // of all requests, whatever their outcome
	InFlight    float64       `json:"in_flight"`       // the mean number of requests in flight, measured on its own

	History []Reading `json:"history"` // for the trend; at least 8 readings, in any order
}

// A Reading is the offered load at some time.
type Reading struct {
	At  time.Time `json:"at"`
	QPS float64   `json:"qps"`
}

// Usage says how much of its capacity a service uses, and for how long that will do.
type Usage struct {
	Live
	Utilization float64 `json:"utilization"`        // Offered / Capacity
	Headroom    float64 `json:"headroom"`           // Capacity - Offered, in QPS; negative in an overload
	Expected    float64 `json:"expected_in_flight"` // the requests in flight by Little's law: Offered x MeanLatency

	Level Level `json:"level"` // of Offered against Capacity

	// Trend is the change of the offered load in QPS per hour, as a Theil-Sen slope. It is 0
	// unless a Mann-Kendall test finds a trend with 99% confidence.
	Trend float64 `json:"trend"`

	// Warnings are reasons to doubt the figures, in whole sentences whose wording may change.
	Warnings []string `json:"warnings,omitempty"`

	reached float64 // the QPS of the trend line at the last reading
}

// littleTolerance is the gap from Little's law that goes unremarked. It allows for the requests that
// straddle the ends of the period.
const littleTolerance = 0.1

// Assess compares a running service's load with its capacity, checks it against Little's law, and
// looks for a trend in its history.
func Assess(live Live) (Usage, error) {
	expected, err := Concurrency(live.Offered, live.MeanLatency)
	err = cmp.Or(positive("capacity", live.Capacity), atLeast("requests in flight", live.InFlight, 0), err)
	if err != nil {
		return Usage{}, err
	}
	live.History = slices.Clone(live.History)
	slices.SortStableFunc(live.History, func(a, b Reading) int { return a.At.Compare(b.At) })
	points := make([]stats.Point, len(live.History))
	for i, r := range live.History {
		if err := atLeast("QPS", r.QPS, 0); err != nil {
			return Usage{}, fmt.Errorf("%w (reading at %v)", err, r.At)
		}
		points[i] = stats.Point{X: r.At.Sub(live.History[0].At).Hours(), Y: r.QPS}
	}
	u := Usage{Live: live, Utilization: live.Offered / live.Capacity, Headroom: live.Capacity - live.Offered, Expected: expected}
	u.Level, _ = LevelOf(live.Offered, live.Capacity) // both were checked
	u.Trend, u.reached = fitTrend(points)
	return u, nil
}

// minReadings is the fewest readings that can show a trend.
const minReadings = 8

// fitTrend returns the slope of the line through points that are in order of X, and its value at the
// last of them. Both are 0 unless the points rise or fall with 99% confidence.
func fitTrend(points []stats.Point) (slope, atLast float64) {
	// The points are averaged in at most 20 blocks. Blocks drops a remainder, so their number is
	// chosen to leave a small one.
	size := max(1, (len(points)+19)/20)
	blocks := stats.Blocks(points, len(points)/size, stats.Mean)
	if len(blocks) < minReadings {
		return 0, 0
	}
	rise, fall := stats.MannKendall(blocks)
	significant := min(rise, fall) <= 0.005
	if !significant {
		return 0, 0
	}
	slope, intercept := stats.TheilSen(blocks)
	return slope, intercept + slope*points[len(points)-1].X
}

// LittleGap returns how far the measured requests in flight lie above Little's law, as a share
// of Expected. Well above 0, requests are piling up, never end, or are not timed; well below,
// a backlog is draining or the measurement misses some. It reports false if a figure is missing.
func (u Usage) LittleGap() (float64, bool) {
	if u.InFlight == 0 || u.Expected == 0 {
		return 0, false
	}
	return u.InFlight/u.Expected - 1, true
}

// UntilFull returns how long the headroom lasts if the trend goes on in a straight line, and 0 if
// there is none left. It counts from the end of the trend line if that is above Offered, which is a
// mean and so lags a rising load. It reports false if there is headroom and the load is not rising.
func (u Usage) UntilFull() (time.Duration, bool) {
	switch {
	case u.Headroom <= 0:
		return 0, u.Capacity > 0
	case u.Trend <= 0:
		return 0, false
	}
	return nanos.Round(max(0, min(u.Headroom, u.Capacity-u.reached)) / u.Trend * float64(time.Hour)), true
}

// String gives a line each to the load, Little's law and the trend, where they are known.
func (u Usage) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "load:      %s of %s QPS (%s), ", text.Number(u.Offered), text.Number(u.Capacity), text.Percent(u.Utilization))
	if u.Headroom < 0 {
		fmt.Fprintf(&b, "%s QPS over capacity", text.Number(-u.Headroom))
	} else {
		fmt.Fprintf(&b, "headroom %s QPS", text.Number(u.Headroom))
	}
	if gap, ok := u.LittleGap(); ok {
		fmt.Fprintf(&b, "\nin flight: %s measured, %s by Little's law", text.Number(u.InFlight), text.Number(u.Expected))
		if math.Abs(gap) > littleTolerance {
			b.WriteString(": not a steady state, or not the same requests")
		}
	}
	if len(u.History) >= minReadings {
		b.WriteString("\ntrend:     " + u.trend())
	}
	return b.String() + warningLines(u.Warnings)
}

func (u Usage) trend() string {
	over := text.Duration(u.History[len(u.History)-1].At.Sub(u.History[0].At))
	left, _ := u.UntilFull()
	switch {
	case u.Trend == 0:
		return "none over " + over
	case u.Trend < 0:
		return fmt.Sprintf("down %s QPS an hour over %s", text.Number(-u.Trend), over)
	case left == 0:
		return fmt.Sprintf("up %s QPS an hour over %s; now at capacity", text.Number(u.Trend), over)
	default:
		return fmt.Sprintf("up %s QPS an hour over %s; at that pace, full in %s", text.Number(u.Trend), over, text.Duration(left))
	}
}
