package latencyui

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

type requestList struct {
	ID, Title, Note, None string
	Requests              []*request
}

// A request is a line of a list, which opens into a waterfall.
type request struct {
	ID, Time, Name, Remark, Tone, Figure string
	Blocks                               []block // its attributed time, in miniature
	Facts                                []fact
	Lanes                                []lane
	Hidden                               string
	Open                                 bool
}

const (
	shownSlowest  = 8
	shownFailures = 8 // but for the latest of each outcome, which is always shown
	shownInFlight = 8
)

// finishedLists lists the requests that keep lets through. Few of one series may be among the
// slowest of all, so the sample adds to them.
func finishedLists(snap *latency.Snapshot, keep func([]*span.Record) []*span.Record, sample []*span.Record) (lists []requestList) {
	slowest := func(id, title string, records []*span.Record, by func(*span.Record) (time.Duration, bool)) {
		value := func(r *span.Record) time.Duration { d, _ := by(r); return d }
		list := requestList{ID: id, Title: title}
		all := len(records)
		if records = keep(records); len(records) < all {
			list.Note = "of those that are kept"
			records = append(records, slices.DeleteFunc(slices.Clone(sample), func(r *span.Record) bool {
				_, ok := by(r)
				return !ok || slices.ContainsFunc(records, func(o *span.Record) bool { return identity(o) == identity(r) })
			})...)
			slices.SortStableFunc(records, func(a, b *span.Record) int { return cmp.Compare(value(b), value(a)) })
		}
		for _, rec := range records[:min(len(records), shownSlowest)] {
			list.add(rec, finishedRequest(rec, snap.Objectives, maxLanes, id == "slowest-ttft"))
		}
		if len(list.Requests) > 0 {
			lists = append(lists, list)
		}
	}
	slowest("slowest-ttft", "Slowest to first token", snap.SlowestTTFT(), (*span.Record).TTFT)
	slowest("slowest", "Slowest in total", snap.Slowest(), func(r *span.Record) (time.Duration, bool) { return r.Total, true })

	failures := requestList{ID: "failures", Title: "Latest failures", None: "None."}
	seen := map[span.Outcome]bool{}
	for _, rec := range keep(snap.Failures()) {
		if len(failures.Requests) < shownFailures || !seen[rec.Outcome] {
			failures.add(rec, finishedRequest(rec, snap.Objectives, maxLanes, false))
		}
		seen[rec.Outcome] = true
	}
	if len(failures.Requests) == 0 && len(keep(snap.Slowest())) < len(snap.Slowest()) {
		failures.None = "None is kept."
	}
	lists = append(lists, failures)
	if snap.Rates.End.IsZero() && len(snap.Timeline) == 0 { // from a log without timestamps
		for _, list := range lists {
			for _, r := range list.Requests {
				r.Time, r.Facts = "", slices.DeleteFunc(r.Facts, func(f fact) bool { return f.Name == "Started" })
			}
		}
	}
	return lists
}

func inFlightList(records []*span.Record, snap *latency.Snapshot) requestList {
	list := requestList{ID: "in-flight", Title: "In flight", None: "None."}
	if snap.Rates.InFlight > uint64(len(records)) {
		list.Note = fmt.Sprintf("the oldest %d of %s, ", len(records), grouped(snap.Rates.InFlight))
	}
	list.Note += "in any series"
	for _, rec := range records {
		list.add(rec, runningRequest(rec, maxLanes))
	}
	return list
}

// identity tells a request from others, and is the same for as long as it runs.
func identity(rec *span.Record) string {
	return fmt.Sprint(rec.Start.UnixNano(), rec.Kind, rec.SpanID)
}

func (l *requestList) add(rec *span.Record, r *request) {
	id := anchor(l.ID, identity(rec))
	for r.ID = id; slices.ContainsFunc(l.Requests, func(o *request) bool { return o.ID == r.ID }); {
		r.ID += "x"
	}
	l.Requests = append(l.Requests, r)
}

// foundRequest is the one that the reader asked for, and so has all its lanes.
func foundRequest(rec *span.Record, running bool, objectives []slo.Status) *request {
	r := finishedRequest(rec, objectives, math.MaxInt, false)
	if running {
		r = runningRequest(rec, math.MaxInt)
	}
	r.ID, r.Open = anchor("found", rec.TraceID.String()), true
	return r
}

func finishedRequest(rec *span.Record, objectives []slo.Status, lanes int, untilFirstChunk bool) *request {
	r := newRequest(rec, lanes)
	whole, attributed := rec.Total, func(s span.StageTotal) time.Duration { return s.Attributed }
	if untilFirstChunk {
		whole, _ = rec.TTFT()
		attributed = func(s span.StageTotal) time.Duration { return s.AttributedTTFT }
	}
	r.Figure, r.Blocks = text.Duration(whole), miniature(rec, whole, attributed)
	if rec.Outcome != span.OK {
		r.Remark, r.Tone = rec.Outcome.String(), toneBad
	} else if stages := rec.StageTotals(); len(stages) > 0 {
		largest := slices.MaxFunc(stages, func(a, b span.StageTotal) int { return cmp.Compare(attributed(a), attributed(b)) })
		r.Remark = text.Printable(largest.Name) + " " + share(float64(part(attributed(largest), whole)))
	}
	r.Facts = slices.Insert(r.Facts, 0, fact{"Outcome", rec.Outcome.String()}, fact{"Total", text.Duration(rec.Total)})
	for _, status := range objectives {
		if f, ok := overBudget(status.Objective, rec); ok {
			r.Facts = append(r.Facts, f)
		}
	}
	return r
}

// overBudget says by how much a request missed an objective: in the binding view, or else end to end,
// which is what its caller felt.
func overBudget(o slo.Objective, rec *span.Record) (fact, bool) {
	over := func(name string) (fact, bool) {
		j := o.Judge(rec)
		return fact{name, text.Printable(o.Name) + ": " + text.Duration(j.Measured) + " against " + text.Duration(j.Budget)},
			j.Verdict == slo.Missed && j.Measured > j.Budget
	}
	if f, ok := over("Over budget"); ok || !o.ExcludeQueue {
		return f, ok
	}
	o.ExcludeQueue, o.ExcludeNetwork = false, false
	return over("Over budget end-to-end")
}

func runningRequest(rec *span.Record, lanes int) *request {
	r := newRequest(rec, lanes)
	r.Figure, r.Blocks = text.Duration(rec.Total), miniature(rec, rec.Total, func(s span.StageTotal) time.Duration { return s.Attributed })
	current := span.StageRun{Name: "no stage"}
	for _, in := range rec.Stages() {
		if in.Open && in.Start >= current.Start {
			current = in
		}
	}
	r.Remark = "in " + text.Printable(current.Name)
	if last, ok := rec.LastChunk(); ok {
		r.Remark += ", last chunk " + text.Duration(rec.Total-last) + " ago"
	}
	r.Facts = slices.Insert(r.Facts, 0, fact{"In flight for", r.Figure}, fact{"Now", r.Remark})
	return r
}

func newRequest(rec *span.Record, lanes int) *request {
	r := &request{Time: rec.Start.UTC().Format(time.TimeOnly), Name: seriesID{rec.Op, rec.Model, rec.Kind.String()}.String()}
	var hidden int
	r.Lanes, hidden = waterfall(rec, lanes)
	r.Hidden = when(hidden > 0, counted(hidden, "more stage"))
	r.Facts = slices.DeleteFunc([]fact{
		{"TTFT", known(rec.TTFT())}, {"TPOT", known(rec.TPOT())}, {"Longest gap", known(rec.LongestGap())},
		{"Tokens", joined(", ", some(rec.InputTokens, "in"), some(rec.OutputTokens, "out"))},
		{"Class", text.Printable(rec.Class)}, {"Code", when(rec.Code != 0, strconv.Itoa(rec.Code))}, {"Cold start", when(rec.Cold, "yes")},
		{"Round trip", known(rec.RTT, rec.RTT > 0)}, {"Retransmissions", when(rec.Retransmits > 0, grouped(rec.Retransmits))},
		{"Started", rec.Start.UTC().Format("2006-01-02 15:04:05.000")}, {"Trace", when(rec.TraceID.IsValid(), rec.TraceID.String())},
	}, func(f fact) bool { return f.Value == "" })
	return r
}

// miniature stacks the stages that took at least 1% of whole.
func miniature(rec *span.Record, whole time.Duration, attributed func(span.StageTotal) time.Duration) (blocks []block) {
	var x frac
	for _, s := range rec.StageTotals() {
		width := part(attributed(s), whole)
		if width >= 0.01 {
			blocks = append(blocks, block{X: x, Width: width, Color: color(s.Name)})
		}
		x += width
	}
	return blocks
}
