package latencyui

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

var errNotKept = errors.New("no such request is kept: only those in flight, the slowest, the latest failures and a sample are")

// A search holds the requests that the reader asked for, each list in the order of their starts.
// A trace may have several, such as the tries of a request that was retried.
type search struct{ finished, running []*span.Record }

// isSearch reports whether the view asks for particular requests.
func (v view) isSearch() bool { return v.Get("trace") != "" || v.Get("request") != "" }

// wanted returns a test for the requests that the view asks for: by a trace id or a whole traceparent
// header, or by the key in the link of a request that has no trace.
func (v view) wanted() (func(*span.Record) bool, error) {
	query := v.Get("trace")
	if query == "" {
		return func(rec *span.Record) bool { return requestKey(rec) == v.Get("request") }, nil
	}
	hex := strings.ToLower(strings.TrimSpace(query))
	parts := strings.Split(hex, "-")
	if len(parts) == 4 {
		hex = parts[1]
	}
	id, err := trace.TraceIDFromHex(hex)
	if err != nil {
		return nil, fmt.Errorf("trace is %q, want 32 hex digits or a traceparent header", text.Name(query))
	}
	return func(rec *span.Record) bool { return rec.TraceID == id }, nil
}

// find looks among the requests in flight and those that are kept, whatever the window.
func find(src source) (search, error) {
	wanted, err := src.query.wanted()
	if err != nil {
		return search{}, err
	}
	var found search
	for _, rec := range src.rec.InFlight(math.MaxInt32) {
		if wanted(rec) {
			found.running = append(found.running, rec)
		}
	}
	otherWindow := src.rec.Recent
	if src.recent {
		otherWindow = src.rec.Snapshot
	}
	for _, snap := range []*latency.Snapshot{src.snap, otherWindow()} {
		for _, rec := range slices.Concat(snap.Failures(), snap.SlowestTTFT(), snap.Slowest(), snap.Sample()) {
			if wanted(rec) && !containsRequest(found.finished, rec) {
				found.finished = append(found.finished, rec)
			}
		}
	}
	if len(found.finished)+len(found.running) == 0 {
		return search{}, errNotKept
	}
	slices.SortStableFunc(found.finished, func(a, b *span.Record) int { return a.Start.Compare(b.Start) })
	return found, nil
}

// representative returns the finished request to give in JSON, where only one fits: the last that failed, or else
// the last of all.
func (s search) representative() *span.Record {
	for _, rec := range slices.Backward(s.finished) {
		if rec.Outcome != span.OK {
			return rec
		}
	}
	return s.finished[len(s.finished)-1]
}

// maxFound bounds the requests of one trace on the page. A client may send the same id with all of them.
const maxFound = 32

// addSearch puts the requests that the reader asked for at the top of the page, with all their stages.
func (p *page) addSearch(src source) {
	p.Search = text.Fit(strings.TrimSpace(src.query.Get("trace")), text.MaxName)
	found, err := find(src)
	if err != nil {
		p.Notices = append(p.Notices, "Nothing found: "+err.Error()+".")
		return
	}
	total := len(found.finished) + len(found.running)
	list := &requestList{ID: "found", Title: "Request"}
	if total > 1 {
		list.Title = counted(total, "request") + when(p.Search != "", " of this trace")
		list.Note = joined(", ", when(total > maxFound, "the first "+withCommas(maxFound)), "others may not have been kept")
	}
	l := newLister(src, new(pick), p.View)
	for i, rec := range slices.Concat(found.finished, found.running)[:min(total, maxFound)] {
		var r *request
		if i < len(found.finished) {
			r = l.finishedRequest(rec, math.MaxInt, false)
		} else {
			r = l.runningRequest(rec, math.MaxInt)
		}
		r.Open = i < listLength
		list.add(rec, r)
	}
	p.Found = list
}
