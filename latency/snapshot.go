package latency

import (
	"slices"
	"strings"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A Snapshot is what a [Recorder] had seen at some moment. It shares nothing with the Recorder, and
// any number of goroutines may read it. The zero value is empty, and ready to merge others into.
//
// A copy made by assignment shares its parts with the original. To merge into a copy, use [Snapshot.Clone].
//
// Print it for a report. json.Marshal gives the same report as JSON, and [Snapshot.MarshalBinary]
// the Snapshot itself.
type Snapshot struct {
	Series     []Series     // sorted by op, model and kind
	Objectives []slo.Status // in the Config's order
	Good       uint64       // requests that ended ok and missed none of their objectives
	Rates      capacity.Rates
	Timeline   []Point // up to 120 equal steps that cover the period of Rates
	Gauges     []Gauge // sorted by name

	// Overdue has the requests that were stuck in flight, largest group first. No other figure has them
	// until they end. [Snapshot.Stuck] sums them up.
	Overdue []Overdue

	// Anomalies counts what was clamped, dropped, folded or left unread.
	Anomalies map[span.Anomaly]uint64

	fallbacksInFlight uint64 // the requests that arrived within the period and are still with the fallback

	kept keptRequests
}

// Select returns the sum of the served series with that op and model, where "" stands for any.
// If the process has served no such op, as a client has not, it takes the called series instead.
// The result is never nil, but may be empty:
//
//	p99, err := snap.Select("chat", "").TTFT.Quantile(0.99)
func (s *Snapshot) Select(op, model string) *Series {
	has := func(kind span.Kind) bool {
		return slices.ContainsFunc(s.Series, func(one Series) bool { return one.Kind == kind && (op == "" || one.Op == op) })
	}
	if !has(span.Served) && has(span.Called) {
		return s.SelectCalls(op, model)
	}
	return s.sum(seriesKey{op, model, span.Served})
}

// SelectCalls is [Snapshot.Select] for the requests that this process sent.
func (s *Snapshot) SelectCalls(op, model string) *Series {
	return s.sum(seriesKey{op, model, span.Called})
}

func (s *Snapshot) sum(want seriesKey) *Series {
	sum := newSeries(want)
	for i := range s.Series {
		if one := &s.Series[i]; one.Kind == want.kind && (want.op == "" || one.Op == want.op) && (want.model == "" || one.Model == want.model) {
			sum.merge(one)
		}
	}
	return sum
}

// Status returns the standing of the objective with that name, if there is one.
func (s *Snapshot) Status(objective string) (slo.Status, bool) {
	if i := indexOfStatus(s.Objectives, objective); i >= 0 {
		return s.Objectives[i], true
	}
	return slo.Status{}, false
}

// Met reports whether there are objectives, the verdict on each is slo.Met, and no request is overdue.
// The default latency objective leaves queue time out, so it can be met while requests wait long in a
// queue. To judge what clients see, use an objective without ExcludeQueue.
func (s *Snapshot) Met() bool {
	if len(s.Overdue) > 0 {
		return false
	}
	return len(s.Objectives) > 0 && !slices.ContainsFunc(s.Objectives, func(s slo.Status) bool { return s.Verdict != slo.Met })
}

func indexOfStatus(list []slo.Status, name string) int {
	return slices.IndexFunc(list, func(s slo.Status) bool { return s.Objective.Name == name })
}

// Gauge returns the [Gauge.Value] of the gauge with that name, if there is one.
func (s *Snapshot) Gauge(name string) (float64, bool) {
	if i := slices.IndexFunc(s.Gauges, func(g Gauge) bool { return g.Name == name }); i >= 0 {
		return s.Gauges[i].Value(), true
	}
	return 0, false
}

// Goodput returns the requests per second that ended ok and missed none of their objectives.
func (s *Snapshot) Goodput() float64 {
	return slo.Results{Good: s.Good, Period: s.Rates.Period()}.Goodput()
}

// Clone returns a copy of s that shares nothing with it, or nil if s is nil.
func (s *Snapshot) Clone() *Snapshot {
	if s == nil {
		return nil
	}
	clone := &Snapshot{Objectives: slices.Clone(s.Objectives)}
	clone.mergeFigures(s)
	return clone
}

// Merge adds the Snapshot of another instance, as if one Recorder had seen the requests of both.
// other may be nil, and is left as it was. If two objectives share a name but differ, Merge
// returns an error and leaves s unchanged.
//
// Merge changes the parts of s in place, and so also those of any copy that was made by assignment
// rather than by [Snapshot.Clone]. If the two cover different times, it counts [UnevenPeriods].
func (s *Snapshot) Merge(other *Snapshot) error {
	if other == nil {
		return nil
	}
	objectives := slices.Clone(s.Objectives)
	for _, status := range other.Objectives {
		i := indexOfStatus(objectives, status.Objective.Name)
		if i < 0 {
			objectives = append(objectives, status)
			continue
		}
		if err := objectives[i].Merge(status); err != nil {
			return err
		}
	}
	s.Objectives = objectives
	if unevenPeriods(s.Rates, other.Rates) {
		s.note(UnevenPeriods, 1)
	}
	s.mergeFigures(other)
	return nil
}

// mergeFigures adds all of other but its objectives.
func (s *Snapshot) mergeFigures(other *Snapshot) {
	for i := range other.Series {
		key := other.Series[i].key()
		find(&s.Series, key, func(s Series, k seriesKey) int { return s.key().compare(k) },
			func() Series { return *newSeries(key) }).merge(&other.Series[i])
	}
	for _, g := range other.Gauges {
		find(&s.Gauges, g.Name, func(g Gauge, name string) int { return strings.Compare(g.Name, name) },
			func() Gauge { return Gauge{} }).merge(&g)
	}
	for anomaly, n := range other.Anomalies {
		s.note(anomaly, n)
	}
	s.Good += other.Good
	s.fallbacksInFlight += other.fallbacksInFlight
	s.Overdue = mergeOverdue(s.Overdue, other.Overdue)
	s.Rates.Merge(other.Rates)
	s.Timeline = mergeTimelines(s.Timeline, other.Timeline)
	s.kept.merge(&other.kept)
}

func (s *Snapshot) note(a span.Anomaly, n uint64) {
	if n == 0 {
		return
	}
	if s.Anomalies == nil {
		s.Anomalies = map[span.Anomaly]uint64{}
	}
	s.Anomalies[a] += n
}

// find returns the item of a sorted list that has the key, which it first inserts if need be.
func find[T, K any](list *[]T, key K, compare func(T, K) int, create func() T) *T {
	i, found := slices.BinarySearchFunc(*list, key, compare)
	if !found {
		*list = slices.Insert(*list, i, create())
	}
	return &(*list)[i]
}
