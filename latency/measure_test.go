package latency_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

// A sketch or a sum that is added to Series without a row would be neither merged nor stored.
func TestEachSketchAndSumOfASeriesHasOneRow(t *testing.T) {
	var s latency.Series
	var sketches, tabledSketches []*quantile.Sketch
	var sums, tabledSums []uint64
	var fill func(reflect.Value)
	fill = func(fields reflect.Value) {
		for _, field := range fields.Fields() {
			if !field.CanSet() {
				continue
			}
			switch field.Interface().(type) {
			case *quantile.Sketch:
				sketch := new(quantile.Sketch)
				sketch.Add(time.Duration(1 + len(sketches)))
				sketches = append(sketches, sketch)
				field.Set(reflect.ValueOf(sketch))
			case uint64:
				sums = append(sums, uint64(1+len(sums)))
				field.SetUint(uint64(len(sums)))
			case latency.Timings:
				fill(field)
			}
		}
	}
	fill(reflect.ValueOf(&s).Elem())

	var decoded latency.Snapshot
	require.NoError(t, decoded.UnmarshalBinary(encoded(t, &latency.Snapshot{Series: []latency.Series{s}})))
	for _, m := range latency.Measures() {
		tabledSketches = append(tabledSketches, m.In(&s))
		assert.Equal(t, m.In(&s).Max(), m.In(&decoded.Series[0]).Max(), m.Name)
	}
	for _, c := range latency.Counters() {
		tabledSums = append(tabledSums, c.In(&s))
		assert.Equal(t, c.In(&s), c.In(&decoded.Series[0]), c.Name)
	}
	assert.ElementsMatch(t, sketches, tabledSketches)
	assert.ElementsMatch(t, sums, tabledSums)
}

func TestARequestsMeasuresAreWhatItsSeriesHolds(t *testing.T) {
	want := map[string]*quantile.Sketch{}
	rec := recorder(t, latency.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
		for _, m := range latency.Measures() {
			if want[m.Name] == nil {
				want[m.Name] = new(quantile.Sketch)
			}
			if d, ok := m.Of(r); ok {
				want[m.Name].Add(d)
			}
		}
	})}})
	busy(rec, 1, "chat", epoch, 2000, ms)
	rec.Observe(&span.Record{Op: "chat", Model: "llama", Start: epoch, Total: ms, RTT: ms})
	series := rec.Snapshot().Series[0]
	for _, m := range latency.Measures() {
		require.Positive(t, m.In(&series).Count(), m.Name)
		if m.Name != "itl" { // a request has many gaps
			assert.Equal(t, sketchBytes(t, want[m.Name]), sketchBytes(t, m.In(&series)), m.Name)
		}
	}
}
