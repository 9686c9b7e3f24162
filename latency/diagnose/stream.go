package diagnose

import (
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func (s *seriesCheck) slowClient() {
	if b, ok := s.dominates(span.Client); ok {
		s.report(b.share, Finding{
			Rule: SlowClient, Stage: span.Client,
			Statement: "clients read more slowly than the answer is written.",
			Evidence:  "Blocked writes are " + b.evidence + ".",
			Remedy:    "Set a write deadline, and buffer the answer so that a slow reader does not hold a model slot.",
		})
	}
}

func (s *seriesCheck) buffering() {
	if s.hasFound(SlowClient) { // chunks pile up behind each blocked write
		return
	}
	const flush = "Call Flush after each event, and keep compression off for streams."
	held, holds := s.dominates(span.Hold)
	bursts := ratio(s.BurstChunks, s.Chunks)
	bursty := bursts >= 0.8 && s.ttft.requests >= minRequests && quantileOf(s.Total, 0.5) >= negligible
	f := Finding{
		Rule:      Buffering,
		Statement: "something seems to buffer the stream.",
		Evidence: fmt.Sprintf("%s of the %d chunks of %d streams came in bursts of 8 or more. The median TTFT is %s, of a total of %s.",
			text.Percent(bursts), s.Chunks, s.ttft.requests, text.Duration(quantileOf(s.TTFT, 0.5)), text.Duration(quantileOf(s.Total, 0.5))),
		Remedy: flush,
	}
	switch {
	case holds && s.ttft.requests >= minRequests:
		f.Stage, f.Statement = span.Hold, "this process holds chunks back that it has received."
		f.Evidence = "The hold is " + held.evidence + "."
		s.report(max(held.share, bursts), f)
	case bursty:
		if s.Kind == span.Called {
			f.Remedy = "Turn buffering and compression off in each proxy (in nginx, proxy_buffering off), and have the server flush each event."
		}
		s.report(bursts, f)
	}
}

func (s *seriesCheck) stalls() {
	streams := s.LongestGap.Count()
	if streams < minRequests || s.hasFound(SlowClient, Buffering) { // both leave gaps
		return
	}
	// The usual gap is the median, leaving out the tiny gaps inside a batch of tokens. For a model so
	// fast that nearly all its gaps are tiny, it is the p90.
	batched, _ := s.ITL.ShareAtOrBelow(250 * time.Microsecond)
	usualGap := quantileOf(s.ITL, min((1+batched)/2, 0.9))
	limit := 500 * time.Millisecond
	for _, status := range s.missed {
		o := status.Objective
		if o.Measure == slo.LongestGap {
			limit = min(limit, o.Budget.Base)
		}
	}
	limit = max(limit, nanos.Round(10*float64(usualGap)))
	var stalled uint64
	var lost float64
	for b := range s.LongestGap.Buckets() {
		lo, hi := b.Bounds()
		if hi > limit {
			stalled += b.Count
			lost += lo.Seconds() * float64(b.Count)
		}
	}
	if stalled < minCases || ratio(stalled, streams) < 0.01 {
		return
	}
	s.report(ratio(lost, s.Total.SumSeconds()+s.Failed.SumSeconds()), Finding{
		Rule:      Stalls,
		Statement: "streams stall between two chunks.",
		Evidence: fmt.Sprintf("%d of %d streams have a gap of over %s, and the longest is %s. The usual gap is %s.",
			stalled, streams, text.Duration(limit), text.Duration(s.LongestGap.Max()), text.Duration(usualGap)),
		Remedy: "Look for preemption when the KV cache is full, long prefills that block the batch (chunk them), or a tool call in mid-stream.",
	})
}
