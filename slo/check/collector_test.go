package check_test

import (
	"context"
	"math"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/inferlat/inferlat/internal/seeded"
	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

// streams returns a collector that saw 200 streams of 11 tokens.
func streams(ttft, tpot time.Duration) *check.Collector {
	var c check.Collector
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{&c}})
	for i := range time.Duration(200) {
		start := after(i * 20 * ms)
		_, req := tracer.StartAt(context.Background(), "chat", start)
		for token := range time.Duration(11) {
			req.ChunkAt(start.Add(ttft + token*tpot))
		}
		req.EndAt(start.Add(ttft + 10*tpot))
	}
	return &c
}

func TestCollectorKeepsEveryRequestInItsBlock(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		starts := rapid.SliceOfN(rapid.Int64Range(-1<<60, 1<<60), 1, 200).Draw(t, "starts")
		var c check.Collector
		for _, start := range starts {
			// The total tells where the request began.
			c.Observe(&span.Record{Start: after(time.Duration(start)), Total: time.Duration(start + 1<<60)})
		}
		run := c.Run()
		require.LessOrEqual(t, len(run.Blocks), 64)
		var seen uint64
		latest := time.Duration(-1)
		for _, b := range run.Blocks {
			seen += b.OK
			if b.OK > 0 {
				require.Equal(t, b.OK, b.Total.Count())
				require.Greater(t, b.Total.Min(), latest)
				require.Less(t, b.Total.Max()-b.Total.Min(), run.BlockLength)
				latest = b.Total.Max()
			}
		}
		require.Equal(t, uint64(len(starts)), seen)
	})
}

func TestCollectorMeasuresTheLoad(t *testing.T) {
	c := steady(100, 10, nil)
	run := c.Run()
	assert.Equal(t, 10400*ms, run.Elapsed)
	assert.InDelta(t, 50/10.4, run.Concurrency, 1e-9)

	c.Observe(nil)
	c.Observe(&span.Record{Nested: true, Start: after(time.Hour)})
	assert.Equal(t, run, c.Run())
	c.Observe(&span.Record{Start: after(0), Total: ms})
	assert.Equal(t, 500*ms, run.Blocks[0].Total.Min(), "a Run is a copy")
}

func TestCollectorBoundsItsGauges(t *testing.T) {
	var c check.Collector
	for i := range 100_000 {
		c.AddReadingAt("0", -float64(1+(i+5000)%77_777), after(time.Duration(i)*time.Second))
	}
	for i := 1; i < 130; i++ {
		c.AddReading(strconv.Itoa(i), 1)
	}
	c.AddReading("0", math.NaN())
	c.AddReading("0", math.Inf(1))
	run := c.Run()
	assert.Len(t, run.Gauges, 128)
	assert.LessOrEqual(t, len(run.Gauges["0"].History), 64)
	assert.Equal(t, -1.0, run.Gauges["0"].Peak, "one reading in 100,000")
	assert.Contains(t, drift(run).String(), "4 readings dropped")
}

func TestCollectorFromManyGoroutines(t *testing.T) {
	var c check.Collector
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range 500 {
				c.Observe(&span.Record{Total: ms})
				c.AddReading("cpu", 0.5)
				if i%100 == 0 {
					c.Run()
				}
			}
		})
	}
	wg.Wait()
	assert.Equal(t, uint64(2000), oneSketch(c.Run()).Blocks[0].OK)
}

func BenchmarkCollectorObserve(b *testing.B) {
	var records []span.Record
	queue{requests: 100_000}.serve(func(rec *span.Record) { records = append(records, *rec) })
	var c check.Collector
	for i := 0; b.Loop(); i++ {
		c.Observe(&records[i%len(records)])
	}
}
