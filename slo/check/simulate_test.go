package check_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo/check"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

// must unwraps a result whose inputs are valid.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func failure[T any](_ T, err error) error { return err }

func after(d time.Duration) time.Time { return time.Unix(1_800_000_000, 0).Add(d) }

// A queue is a simulated server at 80% utilization: Poisson arrivals at 32 QPS wait for 8 slots,
// and hold one for a lognormal time with a mean of 200 ms and a sigma of 0.5.
type queue struct {
	seed     uint64
	requests int
	slower   float64 // the share added to every latency
	heavier  float64 // the share added to every service time, which lengthens the waits too
	drift    float64 // the share added to latencies by the end of the run
}

func (q queue) serve(observe func(*span.Record)) {
	rng := rand.New(rand.NewPCG(q.seed, 11))
	var free [8]float64
	var at float64
	var rec span.Record
	for i := range q.requests {
		at += rng.ExpFloat64() / 32
		slot := slices.Index(free[:], slices.Min(free[:]))
		free[slot] = max(at, free[slot]) + 0.2*(1+q.heavier)*math.Exp(0.5*rng.NormFloat64()-0.125)
		latency := (free[slot] - at) * (1 + q.slower + q.drift*float64(i)/float64(q.requests))
		rec.Start, rec.Total = after(time.Duration(at*1e9)), time.Duration(latency*1e9)
		observe(&rec)
	}
}

func (q queue) run() *check.Run {
	var c check.Collector
	q.serve(c.Observe)
	return c.Run()
}

// oneSketch returns the run without its history.
func oneSketch(run *check.Run) *check.Run {
	all := check.Block{Total: new(quantile.Sketch)}
	for _, b := range run.Blocks {
		all.OK += b.OK
		all.Total.Merge(b.Total)
	}
	return &check.Run{Elapsed: run.Elapsed, Blocks: []check.Block{all}}
}

// steady returns a collector that saw n requests of 500 ms at a constant rate, as changed by edit.
func steady(n int, qps float64, edit func(i int, rec *span.Record)) *check.Collector {
	var c check.Collector
	for i := range n {
		rec := span.Record{Start: after(time.Duration(float64(i) / qps * 1e9)), Total: 500 * ms}
		if edit != nil {
			edit(i, &rec)
		}
		c.Observe(&rec)
	}
	return &c
}

func finding(r *check.Report, name string) check.Finding {
	return r.Findings[slices.IndexFunc(r.Findings, func(f check.Finding) bool { return f.Name == name })]
}
