package catalog

import (
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// The metrics that the alert rules on stuck requests and abandoned streams read.
const (
	Overdue = "requests_overdue"
	Streams = "streams_total"
)

func overdue() []Metric {
	return []Metric{
		{
			Name: Overdue, Type: Gauge, Labels: []string{"kind", "op", "model", "stage"},
			Help: "Requests in flight that have gone far too long without output.", read: readOverdue,
		},
		{
			Name: "oldest_overdue_seconds", Type: Gauge, Help: "Age of the oldest overdue request, or 0 if there is none.",
			read: func(s *latency.Snapshot, out Emit) {
				all, _ := s.Stuck()
				out(Sample{Value: all.Oldest.Seconds()})
			},
		},
		perSeries(Streams, Counter, "Requests that ended and had at least one chunk.",
			func(s *latency.Series, out Emit) { out(count(s.Symptom(slo.Abandoned).Total())) }),
	}
}

// readOverdue gives every series a sample, so that a sum over a healthy service is 0 rather than absent.
func readOverdue(s *latency.Snapshot, out Emit) {
	counts := map[[4]string]uint64{}
	for i := range s.Series {
		series := &s.Series[i]
		counts[[4]string{series.Kind.String(), series.Op, series.Model, span.Other}] = 0
	}
	for _, group := range s.Overdue {
		counts[[4]string{group.Kind.String(), group.Op, group.Model, group.Stage}] += group.Requests
	}
	for labels, n := range counts {
		out(count(n), labels[:]...)
	}
}
