// Package catalog lists the metrics that a Snapshot gives, so that every exporter has the same ones.
package catalog

import (
	"slices"
	"time"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A Type says whether a Metric is a counter, a gauge or a histogram.
type Type string

// The types.
const (
	Counter   Type = "counter"
	Gauge     Type = "gauge"
	Histogram Type = "histogram"
)

// A Metric is a name, and the way to read its samples from a Snapshot.
type Metric struct {
	Name   string // the name in Prometheus, without the prefix
	Type   Type
	Labels []string
	Help   string

	// One of these is set.
	read      func(*latency.Snapshot, Emit)
	readGroup func(*latency.Snapshot, *exportedGroup, Emit)
}

// All lists the metrics. Their names and labels are API: add to them, but change none.
func All() []Metric {
	return slices.Concat(measures(), latencies(), traffic(), overdue(), objectives(), groups())
}

// Read calls out with each sample of the metric. It leaves out empty histograms.
func (m *Metric) Read(from Reading, out Emit) {
	emit := func(s Sample, labels ...string) {
		if m.Type != Histogram || s.Sketch.Count() > 0 {
			out(s, labels...)
		}
	}
	if m.read != nil {
		m.read(from.Snapshot, emit)
		return
	}
	for i := range from.groups {
		m.readGroup(from.Snapshot, &from.groups[i], emit)
	}
}

// An Emit takes a Sample and the values of its Metric's labels.
type Emit func(s Sample, labels ...string)

// A Sample is a value or, for a histogram, a sketch.
type Sample struct {
	Value     float64
	Sketch    *quantile.Sketch
	Exemplars []Exemplar // oldest first
}

// An Exemplar is one value of a histogram, and the request that it comes from.
type Exemplar struct {
	Value time.Duration
	*latency.Exemplar
}

func count(n uint64) Sample { return Sample{Value: float64(n)} }

// exemplars returns those of the series' exemplars that have a value of a measure, oldest first.
func exemplars(s *latency.Series, measure string) (list []Exemplar) {
	for i, e := range s.Exemplars {
		switch {
		case measure == "total" && e.Outcome == span.OK, measure == "total_not_ok" && e.Outcome != span.OK:
			list = append(list, Exemplar{e.Total, &s.Exemplars[i]})
		case measure == "ttft" && e.TTFT > 0:
			list = append(list, Exemplar{e.TTFT, &s.Exemplars[i]})
		}
	}
	slices.SortFunc(list, func(a, b Exemplar) int { return a.End.Compare(b.End) })
	return list
}
