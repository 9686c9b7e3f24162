package main

import (
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
)

// A search doubles or halves the rate until it has a pass and a miss, and then takes four runs to
// narrow them to 5%. These are the numbers of runs when the limit is within 2 and 32 times the start.
const fewestSearchRuns, mostSearchRuns = 6, 10

// announcement says how long a sweep will run, before it starts.
func (p *plan) announcement() string {
	var s string
	each, known := p.runLength(p.load.Schedule.Rate())
	switch {
	case !known && p.steps != nil:
		s = fmt.Sprintf("the sweep is %s of %s, which take as long as the server needs for them",
			text.Count(len(p.steps), "run"), text.Count(p.requests, "request"))
	case p.steps != nil:
		var all time.Duration
		for _, step := range p.steps {
			length, _ := p.runLength(step)
			all += length
		}
		s = fmt.Sprintf("the sweep is %s, and sends for %s in all", text.Count(len(p.steps), "run"), text.Duration(all))
	case each == p.load.Warmup+p.load.Duration:
		s = searchLength(each)
	default:
		s = fmt.Sprintf("the search is about %d to %d runs; the first sends for %s, and one at twice the rate for half as long",
			fewestSearchRuns, mostSearchRuns, text.Duration(each))
	}
	s += "; each run also waits for its last answers"
	if p.load.Settle {
		s += ". Runs are lengthened if the requests turn out to need it; -duration fixes their length"
	}
	return s
}

func searchLength(each time.Duration) string {
	return fmt.Sprintf("the search is about %d to %d runs of %s, so %s to %s", fewestSearchRuns, mostSearchRuns,
		text.Duration(each), text.Duration(fewestSearchRuns*each), text.Duration(mostSearchRuns*each))
}

// runLength returns how long a run at a load sends, with its warm-up. That is not known for a
// closed loop that only counts requests.
func (p *plan) runLength(load float64) (length time.Duration, known bool) {
	length = p.load.Duration
	count := p.requests
	if p.recorded != nil && (count == 0 || count > len(p.recorded)) {
		count = len(p.recorded)
	}
	open := p.load.Schedule.Rate() > 0
	if open && count > 0 {
		const year = 365 * 24 * time.Hour // This bound keeps a sum of lengths from overflowing.
		toSendAll := min(nanos.FromSeconds(float64(count)/load), year)
		if length == 0 || toSendAll < length {
			length = toSendAll
		}
	}
	return p.load.Warmup + length, length > 0
}
