package latency

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// Overdue sums up the requests of one series that were stuck in the same place when a Snapshot was taken.
// [slo.Evaluator.Overdue] says when a request counts. Calls made inside another request are left out,
// since that request is stuck too.
type Overdue struct {
	Op, Model string // as far as they were known by then
	Kind      span.Kind
	Stage     string // the one that they are in, or "other"
	MidStream bool   // they are streams that have gone silent; otherwise they have produced nothing yet

	Requests    uint64
	Estimated   bool          // so many requests were in flight that Requests comes from a random sample
	Oldest      time.Duration // the age of the oldest
	LongestWait time.Duration // the longest that any has gone without output
}

// maxOverdueGroups bounds a Recorder's list, since the names of requests in flight have passed no limit yet.
const maxOverdueGroups = 64

// Stuck sums up s.Overdue, and reports whether any request is overdue. The count and the times are those
// of all of them. The series, Stage and MidStream are those of the largest group.
func (s *Snapshot) Stuck() (Overdue, bool) {
	if len(s.Overdue) == 0 {
		return Overdue{}, false
	}
	all := s.Overdue[0]
	for _, group := range s.Overdue[1:] {
		all.add(group)
	}
	return all, true
}

// String describes the requests without their series, as in
// `12 requests with no output for up to 4m10s, in stage "queue"`.
func (o Overdue) String() string {
	what := text.Count(o.Requests, "request") + " with no output for up to " + text.Duration(o.LongestWait)
	if o.MidStream {
		what = fmt.Sprintf("%s silent for up to %s, the oldest %s old",
			text.Count(o.Requests, "stream"), text.Duration(o.LongestWait), text.Duration(o.Oldest))
	}
	if o.Estimated {
		what = "about " + what
	}
	if o.Stage == span.Other {
		return what + ", in no stage"
	}
	return fmt.Sprintf("%s, in stage %q", what, o.Stage)
}

func (o *Overdue) add(other Overdue) {
	o.Requests += other.Requests
	o.Estimated = o.Estimated || other.Estimated
	o.Oldest = max(o.Oldest, other.Oldest)
	o.LongestWait = max(o.LongestWait, other.LongestWait)
}

// place returns o without its figures.
func (o Overdue) place() Overdue {
	return Overdue{Op: o.Op, Model: o.Model, Kind: o.Kind, Stage: o.Stage, MidStream: o.MidStream}
}

func compareOverduePlaces(a, b Overdue) int {
	order := cmp.Or(seriesKey{a.Op, a.Model, a.Kind}.compare(seriesKey{b.Op, b.Model, b.Kind}), strings.Compare(a.Stage, b.Stage))
	switch {
	case order != 0 || a.MidStream == b.MidStream:
		return order
	case a.MidStream:
		return 1
	}
	return -1
}

// overdueGroups adds up overdue requests by their place.
type overdueGroups map[Overdue]Overdue

func (g overdueGroups) add(more Overdue) {
	sum := more.place()
	sum.add(g[more.place()])
	sum.add(more)
	g[more.place()] = sum
}

func (g overdueGroups) largestFirst() (list []Overdue) {
	for _, group := range g {
		list = append(list, group)
	}
	slices.SortFunc(list, func(a, b Overdue) int { return cmp.Or(cmp.Compare(b.Requests, a.Requests), compareOverduePlaces(a, b)) })
	return list
}

func mergeOverdue(a, b []Overdue) []Overdue {
	groups := overdueGroups{}
	for _, group := range slices.Concat(a, b) {
		groups.add(group)
	}
	return groups.largestFirst()
}

// addInFlight adds to s what is known at now of the requests that have not ended. It looks at them each
// time, so the answer is right even if nothing has ended or been asked for in hours.
func (r *Recorder) addInFlight(s *Snapshot, now time.Time) {
	groups := overdueGroups{}
	for rec, n := range r.tracer.AllInFlight(now) {
		if !rec.Nested && !rec.Start.Before(s.Rates.Start) && slo.Fallback.Judge(rec) == slo.Missed {
			s.fallbacksInFlight += uint64(n)
		}
		if !r.evaluator.Overdue(rec) {
			continue
		}
		for i := range s.Objectives {
			s.Objectives[i].HoldBack(rec, uint64(n))
		}
		if rec.Nested {
			continue
		}
		_, begun := rec.TTFT()
		groups.add(Overdue{
			Op: rec.Op, Model: rec.Model, Kind: rec.Kind, Stage: rec.OpenStage(), MidStream: begun,
			Requests: uint64(n), Estimated: n > 1, Oldest: rec.Total, LongestWait: rec.Silence(),
		})
	}
	s.Overdue = groups.largestFirst()
	if len(s.Overdue) <= maxOverdueGroups {
		return
	}
	for i := maxOverdueGroups; i < len(s.Overdue); i++ {
		small := &s.Overdue[i]
		small.Op, small.Model, small.Stage = span.Other, span.Other, span.Other
	}
	s.Overdue = mergeOverdue(s.Overdue, nil)
}

// overdue writes the report's lines on requests that are stuck.
func (r *report) overdue(s *Snapshot) {
	all, stuck := s.Stuck()
	if !stuck {
		return
	}
	r.line("OVERDUE: " + when(all.Estimated, "about ") + text.Count(all.Requests, "request") + " in flight, not yet in any figure below")
	for _, group := range s.Overdue {
		name := seriesKey{group.Op, group.Model, group.Kind}.title()
		r.line("  " + name + ": " + group.String())
	}
}

type jsonOverdue struct {
	Op          string    `json:"op"`
	Model       string    `json:"model"`
	Kind        span.Kind `json:"kind"`
	Stage       string    `json:"stage"`
	MidStream   bool      `json:"mid_stream"`
	Requests    uint64    `json:"requests"`
	Estimated   bool      `json:"estimated,omitempty"`
	Oldest      float64   `json:"oldest_ms"`
	LongestWait float64   `json:"longest_wait_ms"`
}

func overdueJSON(groups []Overdue) (list []jsonOverdue) {
	for _, o := range groups {
		list = append(list, jsonOverdue{
			Op: o.Op, Model: o.Model, Kind: o.Kind, Stage: o.Stage, MidStream: o.MidStream,
			Requests: o.Requests, Estimated: o.Estimated,
			Oldest: o.Oldest.Seconds() * 1000, LongestWait: o.LongestWait.Seconds() * 1000,
		})
	}
	return list
}

// The bits of a stored group's flags.
const (
	overdueMidStream = 1 << iota
	overdueEstimated
)

// overdue writes the groups, each objective's count of overdue requests, and the fallbacks in flight.
func (e *encoder) overdue(s *Snapshot) {
	found := len(s.Overdue) > 0 || s.fallbacksInFlight > 0
	for i := range s.Objectives {
		found = found || s.Objectives[i].Overdue > 0
	}
	if !found {
		return
	}
	e.len(len(s.Overdue))
	for _, o := range s.Overdue {
		var flags int64
		if o.MidStream {
			flags |= overdueMidStream
		}
		if o.Estimated {
			flags |= overdueEstimated
		}
		e.name(o.Op)
		e.name(o.Model)
		e.int(int64(o.Kind))
		e.name(o.Stage)
		e.int(flags)
		e.counts(&o.Requests)
		e.int(int64(o.Oldest))
		e.int(int64(o.LongestWait))
	}
	for i := range s.Objectives {
		e.counts(&s.Objectives[i].Overdue)
	}
	e.counts(&s.fallbacksInFlight)
}

func (d *decoder) overdue(s *Snapshot) {
	d.each(1000, func() {
		o := Overdue{Op: d.Name(), Model: d.Name(), Kind: span.Kind(d.Int(0, int(span.Called))), Stage: d.Name()}
		flags := d.Int(0, math.MaxInt32)
		o.MidStream, o.Estimated = flags&overdueMidStream != 0, flags&overdueEstimated != 0
		o.Requests, o.Oldest, o.LongestWait = d.Count(), d.Duration(), d.Duration()
		d.Require(o.Requests > 0, "an empty group of overdue requests")
		s.Overdue = append(s.Overdue, o)
	})
	unique(d, s.Overdue, compareOverduePlaces)
	s.Overdue = mergeOverdue(s.Overdue, nil)
	for i := range s.Objectives {
		status := &s.Objectives[i]
		status.Overdue = d.Count()
		status.Verdict = status.VerdictOn(status.Binding())
	}
	s.fallbacksInFlight = d.Count()
}
