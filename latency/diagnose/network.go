package diagnose

import (
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

func (s *seriesCheck) newConnections() {
	m := s.responseTime()
	dials := s.Stage(span.Connect).Count()
	cost, typical := s.timeIn(m, 0, 1, dialStages()...), s.timeIn(m, 0.25, 0.75, dialStages()...)
	// Requests that run at once need a connection each, however well those are kept.
	if dials <= s.total.requests/2 || float64(dials) < 4*s.concurrency() || typical.mean < time.Millisecond || typical.share < 0.05 {
		return
	}
	s.report(cost.share, Finding{
		Rule: NewConnections, Stage: span.Connect,
		Statement: "connections are not reused.",
		Evidence: fmt.Sprintf("%d of %d requests opened one. DNS, connect and TLS average %s a request, %s of the %s.",
			dials, s.total.requests, text.Duration(cost.mean), text.Percent(cost.share), m.name),
		Remedy: "Share one http.Transport with keep-alives on, raise its MaxIdleConnsPerHost, and read each body to its end.",
	})
}

// concurrency returns the series' requests in flight by Little's law, while the service was busy.
func (s *seriesCheck) concurrency() float64 {
	var busy float64
	for i := range s.snap.Timeline {
		p := &s.snap.Timeline[i]
		if p.Ended > 0 {
			busy += p.End.Sub(p.Start).Seconds()
		}
	}
	return ratio(s.Total.SumSeconds()+s.Failed.SumSeconds(), busy)
}

func (s *seriesCheck) slowNetwork() {
	f := Finding{
		Rule: SlowNetwork, Stage: span.Network,
		Statement: "the network takes much of the time.",
		Remedy:    "Move the caller and the model closer together, remove a hop, or send less.",
	}
	stages := []string{span.Network}
	if !s.hasFound(NewConnections) {
		stages = append(stages, dialStages()...)
	}
	m, rtt := s.responseTime(), quantileOf(s.RTT, 0.5)
	response := quantileOf(m.sketch, 0.5)
	share := ratio(rtt, response)
	b, dominates := s.dominates(stages...)
	switch {
	case dominates:
		f.Evidence = "It is " + b.evidence + "."
		s.report(b.share, f)
	case s.RTT.Count() >= minRequests && rtt >= negligible && share > 1.0/3:
		f.Evidence = fmt.Sprintf("The median round trip is %s, and the median %s %s.", text.Duration(rtt), m.name, text.Duration(response))
		s.report(share, f)
	}
}

func (s *seriesCheck) retransmits() {
	rate := ratio(s.Retransmits, s.total.requests)
	if s.Retransmits < 2*minCases || rate < 0.05 {
		return
	}
	// Each retransmission costs at least a round trip.
	s.report(rate*ratio(s.RTT.Mean(), s.responseTime().sketch.Mean()), Finding{
		Rule:      Retransmits,
		Statement: "the network loses packets.",
		Evidence: fmt.Sprintf("TCP sent %d segments again in %d requests. That counts only the caller's own resends, so loss in a response is not seen.",
			s.Retransmits, s.total.requests),
		Remedy: "Look for a full link, an overloaded NAT or load balancer, or an MTU mismatch on the path.",
	})
}
