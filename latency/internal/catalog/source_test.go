package catalog_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/internal/catalog"
	"github.com/inferlat/inferlat/latency/internal/catalog/catalogtest"
	"github.com/inferlat/inferlat/span"
)

// An exporter is a Recorder that groups by tenant, and a Source of it.
type exporter struct {
	rec    *latency.Recorder
	source *catalog.Source
}

func newExporter(tb testing.TB, kept, exported int) exporter {
	rec, err := latency.New(latency.Config{GroupBy: []string{"tenant"}, MaxGroups: kept})
	require.NoError(tb, err)
	source, err := catalog.NewSource(rec.Snapshot, exported)
	require.NoError(tb, err)
	return exporter{rec, source}
}

func (e exporter) call(tenant string, total time.Duration) {
	e.rec.Observe(&span.Record{
		Op: "embed", Labels: []span.Label{{Key: "tenant", Value: tenant}}, Start: catalogtest.Noon(), Total: total, InputTokens: 10,
	})
}

// collect returns every count of the groups' metrics, by names such as "group_requests_total acme ok".
// A histogram gives one for its sum and for each bucket. It also returns the values that were exported.
func (e exporter) collect() (counts map[string]float64, values map[string]bool) {
	counts, values = map[string]float64{}, map[string]bool{}
	reading := e.source.Read()
	for _, m := range catalog.All() {
		if !strings.HasPrefix(m.Name, "group_") {
			continue
		}
		m.Read(reading, func(s catalog.Sample, labels ...string) {
			name := m.Name + " " + strings.Join(labels[4:], " ")
			counts[name], values[labels[4]] = s.Value+s.Sketch.SumSeconds(), true
			for b := range s.Sketch.Buckets() {
				counts[fmt.Sprint(name, " bucket ", b.Index)] = float64(b.Count)
			}
		})
	}
	return counts, values
}

func sumOf(counts map[string]float64, prefix string) (sum float64) {
	for name, n := range counts {
		if strings.HasPrefix(name, prefix) {
			sum += n
		}
	}
	return sum
}

func TestGroupsAreExportedOnlyOnRequest(t *testing.T) {
	e := newExporter(t, 0, 0)
	e.call("acme", time.Second)
	counts, _ := e.collect()
	assert.Empty(t, counts)
}

// The Recorder keeps 3 of 12 tenants that take turns at being busy, so it drops each one and takes it
// up again, sometimes both between two collections.
func TestNoCountGoesDownWhileGroupsComeAndGo(t *testing.T) {
	e, r := newExporter(t, 3, 8), rand.New(rand.NewPCG(1, 2))
	var before map[string]float64
	var sent float64
	returns, wasKept, isKept := 0, map[string]bool{}, map[string]bool{}
	for range 60 {
		for range 1 + r.IntN(6) {
			tenant := strconv.Itoa(r.IntN(12))
			for range r.IntN(400) {
				e.call(tenant, time.Duration(1+r.IntN(300))*time.Millisecond)
				sent++
			}
		}
		counts, values := e.collect()
		for name, n := range before {
			require.GreaterOrEqual(t, counts[name], n, name)
		}
		require.LessOrEqual(t, len(values), 8+1)
		require.InDelta(t, sent, sumOf(counts, "group_requests_total"), 0)
		require.InDelta(t, 10*sent, sumOf(counts, "group_input_tokens_total"), 0)
		require.InDelta(t, 2*sent, sumOf(counts, "group_slo_requests_total"), 0)
		before = counts

		kept := map[string]bool{}
		for _, g := range e.rec.Snapshot().Series[0].By("tenant") {
			if values[g.Value] && wasKept[g.Value] && !isKept[g.Value] {
				returns++
			}
			kept[g.Value], wasKept[g.Value] = true, true
		}
		isKept = kept
	}
	assert.Greater(t, returns, 10, "the test must bring exported groups back")
}

func TestALateBusyValueIsExportedAfterAFlood(t *testing.T) {
	e := newExporter(t, 0, 20)
	for i := range 3000 {
		e.call("once-"+strconv.Itoa(i), time.Millisecond)
		if i >= 2000 && i%5 == 0 {
			e.call("late", time.Second)
		}
		if i%100 == 0 {
			e.collect()
		}
	}
	counts, values := e.collect()
	assert.Len(t, values, 15+1+1)
	assert.InDelta(t, 200, counts["group_requests_total late ok"], 25)
	assert.InDelta(t, 200, counts["group_slo_violation_total late latency"], 25)
	assert.InDelta(t, 3200, sumOf(counts, "group_requests_total"), 0)
}

func BenchmarkReadGroups(b *testing.B) {
	e, r := newExporter(b, 0, 100), rand.New(rand.NewPCG(1, 2))
	for i := range 100_000 {
		e.call(strconv.Itoa(i%256), time.Duration(r.ExpFloat64()*1e8))
	}
	b.ReportAllocs()
	for b.Loop() {
		e.source.Read()
	}
}
