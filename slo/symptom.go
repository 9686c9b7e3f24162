package slo

import (
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/gatemark"
	"github.com/inferlat/inferlat/span"
)

// A Symptom is a way for a request to go wrong that an objective may leave out, or count as good.
// A few requests with one are normal, and a high share is not.
type Symptom uint8

// The symptoms.
const (
	// Abandoned is a stream that went silent for 5 seconds or more, and whose caller then left.
	// Its share is of the streams that had a chunk.
	Abandoned Symptom = iota

	// Invalid is a request that was refused as the caller's fault. Its share is of all requests.
	Invalid

	// Shed is a request that was rejected. Its share is of all requests.
	Shed

	// Fallback is a request that the admission gate gave to the fallback. Its share is of all requests.
	Fallback

	// DeferredFailed is a job that the admission gate deferred, and that did not end ok.
	// Its share is of the deferred jobs.
	DeferredFailed
)

// String returns a name such as "abandoned" or "deferred_failed".
func (s Symptom) String() string {
	if s > DeferredFailed {
		return "symptom(" + strconv.Itoa(int(s)) + ")"
	}
	return [...]string{"abandoned", "invalid", "shed", "fallback", "deferred_failed"}[s]
}

// abandonedAfter is the shortest silence of an abandoned stream. A user who stops a healthy stream does
// so in a far shorter gap, and nearly any client waits longer than this before it gives up.
const abandonedAfter = 5 * time.Second

// Judge says whether a request is free of the symptom. Having it is the bad result, so the Verdict is
// Missed if the symptom is present, and Met if it is absent. It is NoData for a request that could not
// have had the symptom.
//
// It is for sinks that count symptoms; most programs read the counts from a latency.Snapshot.
func (s Symptom) Judge(rec *span.Record) Verdict {
	if rec == nil {
		return NoData
	}
	could, has := true, false
	switch s {
	case Abandoned:
		_, could = rec.TTFT()
		has = rec.Outcome == span.Canceled && rec.Silence() >= abandonedAfter && rec.Silence() >= 10*meanGap(rec)
	case Invalid:
		has = rec.Outcome == span.Invalid
	case Shed:
		has = rec.Outcome == span.Rejected
	case Fallback:
		has = strings.HasSuffix(rec.Class, gatemark.DegradedSuffix)
	case DeferredFailed:
		could = rec.Kind == span.Called && rec.Op == gatemark.DeferredOp
		has = rec.Outcome != span.OK
	default:
		could = false
	}
	switch {
	case !could:
		return NoData
	case has:
		return Missed
	}
	return Met
}

// meanGap returns the mean time between a stream's chunks, or 0 if it has fewer than two.
func meanGap(rec *span.Record) time.Duration {
	first, _ := rec.TTFT()
	last, _ := rec.LastChunk()
	return (last - first) / time.Duration(max(rec.Chunks-1, 1))
}
