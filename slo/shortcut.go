package slo

import (
	"math"
	"time"

	"github.com/inferlat/inferlat/span"
)

// This file has two shortcuts past Objective.count, which judges a request once in each view. Taking
// waiting out only shortens a measure, so a request that is good end-to-end is good in every view.
// The savings below are of a whole request with five stages, in instructions as callgrind counts them.

// isOrdinary reports whether rec is an ok request that no objective has a special rule for.
func isOrdinary(rec *span.Record) bool { return rec.Outcome == span.OK && !rec.Cold && !rec.Nested }

// fastLimitOf returns a response time within which an ordinary request meets all the objectives.
// It is negative if some objective picks only some requests, or has another measure.
//
// The Evaluator counts a request within that limit once, rather than once for each objective.
// With the default objectives, that saves about 420 instructions, or 6%.
func fastLimitOf(objectives []Objective) time.Duration {
	limit := time.Duration(math.MaxInt64)
	for i := range objectives {
		switch o := &objectives[i]; {
		case o.Op != "" || o.Model != "" || o.Class != "" || o.Labels != Labels{} || o.Calls:
			return -1
		case o.Measure == ResponseTime:
			limit = min(limit, o.Budget.Base)
		case o.Measure != Availability:
			return -1
		}
	}
	return limit
}

// respondsWithin reports whether the first chunk of a stream, or the end of any other request, came
// within limit. A stream with no chunk has rules of its own, so it is left to be judged in full.
func respondsWithin(rec *span.Record, limit time.Duration) bool {
	if rec.Streamed {
		ttft, begun := rec.TTFT()
		return begun && ttft <= limit
	}
	return max(rec.Total, 0) <= limit
}

// surelyMeets reports whether rec is an ordinary request that o picks, and that is good in every view.
// False means only that rec must be judged in full.
//
// It is for the requests that fastLimitOf does not cover. With two objectives that pick an op, it
// saves about 580 instructions, or 8%.
func (o *Objective) surelyMeets(rec *span.Record) bool {
	if !isOrdinary(rec) || o.Calls || o.Class != "" || o.Labels != (Labels{}) {
		return false
	}
	if o.Op != "" && o.Op != rec.Op || o.Model != "" && o.Model != rec.Model {
		return false
	}
	if o.Measure != ResponseTime {
		return o.Measure == Availability
	}
	d, ok := rec.ResponseTime()
	return ok && d <= o.budgetFor(rec)
}

// countGood counts n requests that are good in every view.
func (c *counts) countGood(n uint64, hasTokenCounts bool) {
	c.endToEnd.Good += n
	c.queueExcluded.Good += n
	c.unfiltered.Good += n
	c.binding[good] += n
	if !hasTokenCounts {
		c.noTokenCount += n
	}
}
