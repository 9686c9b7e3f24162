package slo

import (
	"math"
	"time"

	"github.com/inferlat/inferlat/span"
)

// Most requests need no judging in each view: what is good end-to-end is good in all of them.

func plain(rec *span.Record) bool { return rec.Outcome == span.OK && !rec.Cold && !rec.Nested }

// easyTime returns a response time within which a plain request is good for all the objectives,
// or a negative one if some objective looks at more than that.
func easyTime(objectives []Objective) time.Duration {
	easy := time.Duration(math.MaxInt64)
	for i := range objectives {
		switch o := &objectives[i]; {
		case o.Op != "" || o.Model != "" || o.Class != "" || o.Labels != Labels{} || o.Calls:
			return -1
		case o.Measure == ResponseTime:
			easy = min(easy, o.Budget.Base)
		case o.Measure != Availability:
			return -1
		}
	}
	return easy
}

// plainlyGood reports whether rec is a plain request that o picks, and surely good.
func (o *Objective) plainlyGood(rec *span.Record) bool {
	if !plain(rec) || o.Calls || o.Class != "" || o.Labels != (Labels{}) || o.Op != "" && o.Op != rec.Op || o.Model != "" && o.Model != rec.Model {
		return false
	}
	if o.Measure != ResponseTime {
		return o.Measure == Availability
	}
	d, ok := rec.ResponseTime()
	return ok && d <= o.budgetFor(rec)
}

func (c *counts) countGood(n uint64, sized bool) {
	c.endToEnd.Good += n
	c.queueExcluded.Good += n
	c.unfiltered.Good += n
	c.binding[good] += n
	if !sized {
		c.sizeUnknown += n
	}
}
