package latency

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// Slowest returns up to 8 requests with the longest totals, longest first. Like the other whole
// requests of a Snapshot, they hold what span.Record.MarshalBinary keeps, and are never calls made
// inside another request.
func (s *Snapshot) Slowest() []*span.Record { return decodeRecords(s.kept[slowestList].items) }

// SlowestTTFT returns up to 8 requests with the longest times to the first chunk, longest first.
func (s *Snapshot) SlowestTTFT() []*span.Record { return decodeRecords(s.kept[slowestTTFTList].items) }

// Failures returns the last 8 requests with each outcome other than ok, latest first.
func (s *Snapshot) Failures() []*span.Record {
	var items []scoredRecord
	for _, list := range s.kept[firstFailureList:] {
		items = append(items, list.items...)
	}
	slices.SortFunc(items, compareScores)
	return decodeRecords(items)
}

// Sample returns up to 512 requests, each of which was as likely to be picked as any other, in the
// order of their starts.
func (s *Snapshot) Sample() []*span.Record {
	sample := decodeRecords(s.kept[randomList].items)
	slices.SortFunc(sample, func(a, b *span.Record) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Total, b.Total)) })
	return sample
}

// Find returns a request of that trace, if one is among the slowest, the failures or the sample.
func (s *Snapshot) Find(id trace.TraceID) (*span.Record, bool) {
	for _, list := range slices.Backward(s.kept[:]) {
		for _, rec := range decodeRecords(list.items) {
			if id.IsValid() && rec.TraceID == id {
				return rec, true
			}
		}
	}
	return nil, false
}

func decodeRecords(items []scoredRecord) []*span.Record {
	records := make([]*span.Record, 0, len(items))
	for _, item := range items {
		rec := new(span.Record)
		if rec.UnmarshalBinary(item.record) == nil {
			records = append(records, rec)
		}
	}
	return records
}

// Folded returns the attributed time of the [Snapshot.Sample] as folded stacks, which speedscope and
// flamegraph.pl open. Each line is an op, a path of stages up to 64 deep, and microseconds:
//
//	chat;inference;decode 5120000
func (s *Snapshot) Folded() string {
	const maxDepth = 64
	frame := func(name string) string {
		return strings.ReplaceAll(text.Printable(cmp.Or(name, "(unnamed)")), ";", ",")
	}
	micros := map[string]float64{}
	for _, rec := range s.Sample() {
		type stack struct {
			path  string
			depth int
		}
		stacks := []stack{{path: frame(rec.Op)}} // by stage, after that of the request
		micros[stacks[0].path] += float64(rec.Unattributed()) / float64(time.Microsecond)
		for _, run := range rec.Stages() {
			st := stacks[run.Parent+1]
			if st.depth < maxDepth {
				st = stack{st.path + ";" + frame(run.Name), st.depth + 1}
			}
			stacks = append(stacks, st)
			micros[st.path] += float64(run.Attributed) / float64(time.Microsecond)
		}
	}
	var b strings.Builder
	for _, path := range slices.Sorted(maps.Keys(micros)) {
		if micros[path] > 0.5 {
			fmt.Fprintf(&b, "%s %.0f\n", path, micros[path])
		}
	}
	return b.String()
}
