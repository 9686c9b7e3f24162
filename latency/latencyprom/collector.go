package latencyprom

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/internal/catalog"
)

// A Collector is a prometheus.Collector that takes one Snapshot of a Recorder for each scrape.
// Make one with [NewCollector]. Any number of goroutines may use it.
//
// Gauges come and go, so it is what Prometheus calls unchecked: a registry cannot unregister it, nor
// tell that it is registered twice. For two Recorders in one registry, use two prefixes, or give
// each a label with prometheus.WrapRegistererWith.
type Collector struct {
	source    *catalog.Source
	maxNative int
	prefix    string
	bounds    []bound
	metrics   []catalog.Metric
	descs     []*prometheus.Desc // by metric
	taken     map[string]bool    // names that no gauge may have
	err       error
}

// NewCollector returns a Collector of rec. If rec is nil or cfg is wrong, registering it fails
// with an error that says so.
func NewCollector(rec *latency.Recorder, cfg Config) *Collector {
	if rec == nil {
		return &Collector{err: errors.New("latencyprom: the Recorder is nil")}
	}
	return newCollector(rec.Snapshot, cfg)
}

func newCollector(snapshot func() *latency.Snapshot, cfg Config) *Collector {
	c := &Collector{maxNative: cfg.MaxNativeBuckets, metrics: catalog.All(), taken: map[string]bool{"": true, fallbackGauge: true}}
	c.err = c.configure(snapshot, cfg)
	for _, m := range c.metrics {
		c.descs = append(c.descs, prometheus.NewDesc(c.prefix+m.Name, m.Help, m.Labels, nil))
		// The exposition formats make all of these out of a metric's name.
		for _, suffix := range []string{"", "_total", "_bucket", "_count", "_sum", "_created"} {
			c.taken[strings.TrimSuffix(m.Name, "_total")+suffix] = true
		}
	}
	return c
}

func (c *Collector) configure(snapshot func() *latency.Snapshot, cfg Config) (err error) {
	c.prefix, err = cfg.prefix()
	if err != nil {
		return err
	}
	c.bounds, err = cfg.bounds()
	if err != nil {
		return err
	}
	if cfg.MaxNativeBuckets != 0 && cfg.MaxNativeBuckets < minNativeBuckets {
		return fmt.Errorf("latencyprom: MaxNativeBuckets is %d, want 0 for no limit, or at least %d", cfg.MaxNativeBuckets, minNativeBuckets)
	}
	c.source, err = catalog.NewSource(snapshot, cfg.MaxGroups)
	if err != nil {
		return fmt.Errorf("latencyprom: %w", err)
	}
	return nil
}

// Describe sends nothing, unless the Collector was made with bad arguments.
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	if c.err != nil {
		ch <- prometheus.NewInvalidDesc(c.err)
	}
}

// Collect sends the metrics since the Recorder was made. A histogram is absent until it has a value.
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	if c.err != nil {
		ch <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(c.err), c.err)
		return
	}
	snap := c.source.Read()
	for i, m := range c.metrics {
		desc := c.descs[i]
		m.Read(snap, func(s catalog.Sample, labels ...string) {
			switch m.Type {
			case catalog.Counter:
				ch <- constant(desc, prometheus.CounterValue, s.Value, labels...)
			case catalog.Gauge:
				ch <- constant(desc, prometheus.GaugeValue, s.Value, labels...)
			case catalog.Histogram:
				ch <- &histogramMetric{s, desc, labels, c.bounds, c.maxNative}
			}
		})
	}
	for _, g := range snap.Gauges {
		ch <- c.userGauge(g)
	}
}

// fallbackGauge is the metric for the gauges whose own names are taken.
const fallbackGauge = "gauge"

// userGauge exports g under its own name if it can. Otherwise the label "name" holds that name, which
// also keeps g apart from other gauges. No gauge's spelling depends on which others there are.
func (c *Collector) userGauge(g latency.Gauge) prometheus.Metric {
	const help = "A gauge that the application registered."
	name := sanitize(g.Name)
	if c.taken[name] {
		name = fallbackGauge
	} else if name == g.Name {
		return constant(prometheus.NewDesc(c.prefix+name, help, nil, nil), prometheus.GaugeValue, g.Value())
	}
	return constant(prometheus.NewDesc(c.prefix+name, help, []string{"name"}, nil), prometheus.GaugeValue, g.Value(), g.Name)
}

func constant(desc *prometheus.Desc, kind prometheus.ValueType, v float64, labels ...string) prometheus.Metric {
	m, err := prometheus.NewConstMetric(desc, kind, v, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return m
}

// WriteText writes a Snapshot in the Prometheus text format, as a scrape would show it, for a
// report, a Pushgateway or a textfile collector. That format has only the classic buckets.
func WriteText(w io.Writer, snap *latency.Snapshot, cfg Config) error {
	if snap == nil {
		return errors.New("latencyprom: the Snapshot is nil")
	}
	c := newCollector(func() *latency.Snapshot { return snap }, cfg)
	if c.err != nil {
		return c.err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(c) // it describes nothing, so nothing can conflict
	gathered, err := registry.Gather()
	if err != nil {
		return fmt.Errorf("latencyprom: %w", err)
	}
	for _, family := range gathered {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return fmt.Errorf("latencyprom: %w", err)
		}
	}
	return nil
}
