package latencyui

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferlat/inferlat/span"
)

// A requestList is a section that lists whole requests. None is the text to show if it has none.
type requestList struct {
	ID, Title, Note, None string
	Requests              []*request
}

// add appends r with an id that is the same on each refresh, so that a request that the reader opened stays open.
func (l *requestList) add(rec *span.Record, r *request) {
	r.ID = l.ID + "-" + requestKey(rec)
	for slices.ContainsFunc(l.Requests, func(other *request) bool { return other.ID == r.ID }) {
		r.ID += "x"
	}
	l.Requests = append(l.Requests, r)
}

// listLength is how many requests a list shows. The latest failure of each outcome is shown beyond it.
const listLength = 8

// A lister makes the lists of the picked requests.
type lister struct {
	source
	picked *pick
	links  view // nil on a saved page
}

func newLister(src source, picked *pick, links view) *lister { return &lister{src, picked, links} }

// finished lists the slowest and the failed requests. sample is that of the pick.
func (l *lister) finished(sample []*span.Record) (lists []requestList) {
	byTTFT := l.slowest("slowest-ttft", "Slowest to first token", l.snap.SlowestTTFT(), sample, true)
	byTotal := l.slowest("slowest", "Slowest in total", l.snap.Slowest(), sample, false)
	for _, list := range []requestList{byTTFT, byTotal} {
		if len(list.Requests) > 0 {
			lists = append(lists, list)
		}
	}
	return append(lists, l.failures())
}

// slowest lists the picked requests among the slowest of the whole process. If the pick leaves some of those out,
// the slowest of the sample fill up the list.
func (l *lister) slowest(id, title string, slowestOfAll, sample []*span.Record, untilFirstChunk bool) requestList {
	measure := func(rec *span.Record) (time.Duration, bool) {
		if untilFirstChunk {
			return rec.TTFT()
		}
		return rec.Total, true
	}
	list := requestList{ID: id, Title: title}
	records := l.picked.keep(slices.Clone(slowestOfAll))
	if len(records) < len(slowestOfAll) {
		list.Note = "of those that are kept"
		for _, rec := range sample {
			_, measured := measure(rec)
			if measured && !containsRequest(slowestOfAll, rec) {
				records = append(records, rec)
			}
		}
		slices.SortStableFunc(records, func(a, b *span.Record) int {
			first, _ := measure(a)
			second, _ := measure(b)
			return cmp.Compare(second, first)
		})
	}
	for _, rec := range records[:min(len(records), listLength)] {
		list.add(rec, l.finishedRequest(rec, maxLanes, untilFirstChunk))
	}
	return list
}

func (l *lister) failures() requestList {
	list := requestList{ID: "failures", Title: "Latest failures", None: "None."}
	if failedShare(l.picked.narrowest().Outcomes) > 0 {
		list.None = "None is kept."
	}
	seen := map[span.Outcome]bool{}
	for _, rec := range l.picked.keep(l.snap.Failures()) {
		if len(list.Requests) < listLength || !seen[rec.Outcome] {
			list.add(rec, l.finishedRequest(rec, maxLanes, false))
		}
		seen[rec.Outcome] = true
	}
	return list
}

// inFlight lists the picked requests that have not ended: those that are stuck, and then the oldest.
func (l *lister) inFlight() requestList {
	list := requestList{ID: "in-flight", Title: "In flight", None: "None."}
	records := l.oldestInFlight()
	if len(records) > listLength {
		list.Note = "the oldest " + withCommas(listLength) + when(!l.picked.active, " of "+withCommas(l.snap.Rates.InFlight))
	}
	if len(records) > listLength && len(l.snap.Overdue) > 0 {
		list.Note += ", stuck ones first"
	}
	var stuck, running []*span.Record
	for _, rec := range records {
		if l.rec.Evaluator().Overdue(rec) {
			stuck = append(stuck, rec)
		} else {
			running = append(running, rec)
		}
	}
	for _, rec := range slices.Concat(stuck, running)[:min(len(records), listLength)] {
		list.add(rec, l.runningRequest(rec, maxLanes))
	}
	return list
}

// oldestInFlight returns the oldest picked requests in flight: more than a list shows if there are that many, and
// a stuck one if there is any. Copying a request has a cost, so it asks for more only while it must.
func (l *lister) oldestInFlight() []*span.Record {
	const furthest = 4096
	lookingForStuck := len(l.snap.Overdue) > 0
	for n := 4 * listLength; ; n *= 8 {
		all := l.rec.InFlight(n)
		records := l.withoutNestedCalls(all)
		enough := len(records) > listLength
		if lookingForStuck {
			enough = enough && slices.ContainsFunc(records, l.rec.Evaluator().Overdue)
		}
		if enough || len(all) < n || n >= furthest {
			return records
		}
	}
}

// withoutNestedCalls returns the picked ones of the requests in flight, which come oldest first. A call
// made inside another request is left out, since that request's waterfall already shows it. It stays
// if its own series is picked, or if it is older than any request that could have made it.
func (l *lister) withoutNestedCalls(inFlight []*span.Record) (records []*span.Record) {
	wantCalls := l.picked.bySeries && l.picked.sum.Kind == span.Called
	firstOuter := slices.IndexFunc(inFlight, func(rec *span.Record) bool { return !rec.Nested })
	for _, rec := range inFlight {
		shownElsewhere := rec.Nested && firstOuter >= 0 && !rec.Start.Before(inFlight[firstOuter].Start)
		if l.picked.mayHold(rec) && (!shownElsewhere || wantCalls) {
			records = append(records, rec)
		}
	}
	return records
}
