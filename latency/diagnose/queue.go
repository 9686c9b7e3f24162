package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// These are the weights of findings that explain no share of the time. Lost requests outweigh slow ones.
// A verdict that excludes the queue ranks below what most requests suffer, and above what only the tail does.
const (
	sheddingWeight  = 2
	exclusionWeight = 0.5
)

func (s *seriesCheck) queueHigh() {
	b, ok := s.dominates(span.Queue)
	if !ok {
		return
	}
	m, executing := s.total, s.QueueExcluded.Total
	if s.isStreamed() {
		m, executing = s.ttft, s.QueueExcluded.TTFT
	}
	evidence := "The queue is " + b.evidence + "."
	if executing.Count() > 0 {
		evidence += fmt.Sprintf(" The p99 %s is %s, and %s without it.", m.name, text.Duration(quantileOf(m.sketch, 0.99)), text.Duration(quantileOf(executing, 0.99)))
	}
	s.report(b.share, Finding{
		Rule: QueueHigh, Stage: span.Queue,
		Statement: "requests lose much of their time in the queue.",
		Evidence:  evidence,
		Remedy:    "Add slots or instances, or limit the load that is let in.",
	})
}

// queueGrowth reports whether the mean queue time is still rising. early is its mean over the first half of the
// requests and last that over the latest tenth, in nanoseconds.
func queueGrowth(timeline []latency.Point) (early, last float64, growing bool) {
	blocks := queueByTenth(timeline)
	n := len(blocks)
	if n < 6 {
		return 0, 0, false
	}
	waits := make([]float64, n)
	for i, b := range blocks {
		waits[i] = b.Y
	}
	early, last = stats.Mean(waits[:n/2]), waits[n-1]
	chance, _ := stats.MannKendall(blocks)
	// The rise must be steep in the last three tenths, or else a steady trend that chance does not explain.
	lately := waits[n-2] >= max(waits[n-3], last/10) && last >= 1.1*waits[n-3] && last >= 2*early
	return early, last, last == slices.Max(waits) && last-early >= float64(noticeable) && (lately || chance <= 0.001)
}

// withQueueGrowth replaces the QueueHigh findings with one QueueGrowing finding if the queue time is still rising.
// The timeline is of all series together, so the finding names a series only if no other has a high queue time.
func withQueueGrowth(timeline []latency.Point, found []ranked) []ranked {
	isHigh := func(f ranked) bool { return f.Rule == QueueHigh }
	high := slices.DeleteFunc(slices.Clone(found), func(f ranked) bool { return !isHigh(f) })
	early, last, ok := queueGrowth(timeline)
	if !ok || len(high) == 0 { // a rise in a queue that is not high is small, or is a few outliers
		return found
	}
	const growing = "queue is growing, since requests arrive faster than they are served."
	f := Finding{
		Rule: QueueGrowing, Stage: span.Queue, Statement: "The " + growing,
		Evidence: fmt.Sprintf("The mean wait rose from %s in the first half of the requests to %s in the latest.",
			text.Duration(nanos.Round(early)), text.Duration(nanos.Round(last))),
		Remedy: "Add capacity, or bound the queue and shed the rest, as capacity/admit does.",
	}
	worst := slices.MaxFunc(high, func(a, b ranked) int { return cmp.Compare(a.weight, b.weight) })
	if len(high) == 1 {
		f.Op, f.Model, f.Kind = worst.Op, worst.Model, worst.Kind
		f.Statement = worst.series() + ": the " + growing
	} else {
		f.Evidence += fmt.Sprintf(" It is high in %d series, above all in %s.", len(high), worst.series())
	}
	return append(slices.DeleteFunc(found, isHigh), ranked{f, max(worst.weight, exclusionWeight)})
}

// queueByTenth cuts a timeline into up to ten runs of about as many requests, and returns the mean
// queue time of each.
func queueByTenth(timeline []latency.Point) (blocks []stats.Point) {
	var left, count uint64
	for i := range timeline {
		left += timeline[i].Ended
	}
	var waited float64
	for i := range timeline {
		p := &timeline[i]
		count += p.Ended
		waited += float64(p.Ended) * float64(p.MeanQueueTime())
		rest := left - count
		isLast := count > 0 && rest == 0
		if isLast || count >= max(left/uint64(10-len(blocks)), minCases) && rest >= minCases {
			blocks = append(blocks, stats.Point{X: float64(len(blocks)), Y: waited / float64(count)})
			left, count, waited = rest, 0, 0
		}
		if left == 0 {
			break
		}
	}
	return blocks
}
