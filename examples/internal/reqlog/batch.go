package reqlog

import (
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// A batch holds copies of requests, and gives them back in the order of their ends. That is the
// order in which a Recorder meets live requests, and it takes much longer over any other.
type batch struct {
	requests []Request

	// Each key has a request's end, in sixteenths of a second, in its high bits, and the request's index
	// in its low indexBits. Sorting such integers is faster than sorting the requests.
	keys []int64

	// The requests' Gaps, Intervals and Labels are subslices of these.
	gaps   []time.Duration
	stages []span.StageRun
	labels []span.Label
}

const (
	indexBits = 11
	batchSize = 1 << indexBits

	// maxBatchItems ends a batch early whose requests have long lists.
	maxBatchItems = 1 << 15
)

func (b *batch) isFull() bool {
	return len(b.keys) == batchSize || len(b.gaps)+len(b.stages) >= maxBatchItems
}

// add copies q, with the given start.
func (b *batch) add(q *Request, start time.Time) {
	index := len(b.keys)
	if index == len(b.requests) {
		b.requests = append(b.requests, Request{})
	}
	held := &b.requests[index]
	op, model, class := detach(q.Op, held.Op), detach(q.Model, held.Model), detach(q.Class, held.Class)
	*held = *q
	held.Op, held.Model, held.Class = op, model, class
	held.Run = "" // Recording does not need it, and it would keep its row in memory.
	held.Start = start

	b.gaps = append(b.gaps, q.Gaps...)
	b.stages = append(b.stages, q.Intervals...)
	for _, label := range q.Labels {
		b.labels = append(b.labels, span.Label{Key: label.Key, Value: detach(label.Value, "")})
	}
	held.Gaps = b.gaps[len(b.gaps)-len(q.Gaps):]
	held.Intervals = b.stages[len(b.stages)-len(q.Intervals):]
	held.Labels = b.labels[len(b.labels)-len(q.Labels):]

	const perSecond = 16
	end := start.Unix()*perSecond + int64((time.Duration(start.Nanosecond())+q.Total)/(time.Second/perSecond))
	b.keys = append(b.keys, end<<indexBits|int64(index))
}

// detach returns a copy of name that does not keep its whole row in memory, or earlier if that is equal.
// A name over the limit is cut to one byte over it, so that the Recorder still counts it as too long.
func detach(name, earlier string) string {
	if name == earlier {
		return earlier
	}
	return strings.Clone(name[:min(len(name), text.MaxName+1)])
}

// drain passes on every request, and leaves the batch empty.
func (b *batch) drain(each func(*Request)) {
	slices.Sort(b.keys)
	for _, key := range b.keys {
		each(&b.requests[key&(batchSize-1)])
	}
	b.keys, b.gaps, b.stages, b.labels = b.keys[:0], b.gaps[:0], b.stages[:0], b.labels[:0]
}
