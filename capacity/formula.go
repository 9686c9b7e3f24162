package capacity

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
)

// DefaultMargin is the usual safety factor for [Instances]: 30% more than the load needs.
const DefaultMargin = 1.3

// slotMargin is the safety factor in [Slots].
const slotMargin = 1.1

// Concurrency returns the mean number of requests in flight, by Little's law: qps x meanLatency.
// The law holds for any arrival pattern, but only for the mean, never for a percentile.
func Concurrency(qps float64, meanLatency time.Duration) (float64, error) {
	if err := cmp.Or(atLeast("QPS", qps, 0), atLeast("mean latency", meanLatency, 0)); err != nil {
		return 0, err
	}
	return finite("QPS x mean latency", qps*meanLatency.Seconds())
}

// Throughput returns the QPS that keeps so many requests in flight: concurrency / meanLatency.
func Throughput(concurrency float64, meanLatency time.Duration) (float64, error) {
	if err := cmp.Or(atLeast("concurrency", concurrency, 0), positive("mean latency", meanLatency)); err != nil {
		return 0, err
	}
	return finite("concurrency / mean latency", concurrency/meanLatency.Seconds())
}

// MeanLatency returns the mean time that a request is in flight: concurrency / qps.
func MeanLatency(concurrency, qps float64) (time.Duration, error) {
	if err := cmp.Or(atLeast("concurrency", concurrency, 0), positive("QPS", qps)); err != nil {
		return 0, err
	}
	ns := concurrency / qps * float64(time.Second)
	if ns >= math.MaxInt64 {
		return 0, fmt.Errorf("capacity: concurrency %v at %v QPS is a latency of over 292 years", concurrency, qps)
	}
	return nanos.Round(ns), nil
}

// MaxQPS returns the ceiling on throughput when every worker runs full batches without a pause:
// concurrency x batchSize / batchLatency.
func MaxQPS(concurrency, batchSize int, batchLatency time.Duration) (float64, error) {
	err := cmp.Or(positive("concurrency", concurrency), positive("batch size", batchSize),
		positive("batch latency", batchLatency))
	if err != nil {
		return 0, err
	}
	return Throughput(float64(concurrency)*float64(batchSize), batchLatency)
}

// QPSAfterSpeedup returns what a capacity of qps becomes when a request holds its slot for after
// instead of before: qps x before / after. It assumes that slots remain the bottleneck.
func QPSAfterSpeedup(qps float64, before, after time.Duration) (float64, error) {
	err := cmp.Or(atLeast("QPS", qps, 0), positive("latency before", before), positive("latency after", after))
	if err != nil {
		return 0, err
	}
	return finite("QPS after the speed-up", qps*float64(before)/float64(after))
}

// A Workload is one kind of request in a mix, such as one context length.
type Workload struct {
	Share float64 // of all requests; shares are scaled to add up to 1, so counts work too
	QPS   float64 // what an instance serves when it gets only this kind
}

// MixQPS returns what an instance serves of a mix: 1 / sum(share / QPS). Costs add up and rates
// do not, so this is less than the mean of the rates.
func MixQPS(mix ...Workload) (float64, error) {
	var shares, cost float64
	for i, w := range mix {
		if err := cmp.Or(atLeast("share", w.Share, 0), positive("QPS", w.QPS)); err != nil {
			return 0, fmt.Errorf("%w (workload %d)", err, i)
		}
		shares += w.Share
		cost += w.Share / w.QPS
	}
	if err := positive("the sum of the shares", shares); err != nil {
		return 0, err
	}
	return finite("the QPS of the mix", shares/cost)
}

// Slots returns ceil(peakQPS x p99 x 1.1), where p99 is that of the time a request holds a slot.
// It is a rule of thumb: [Erlang.Slots] and [Trace.Slots] size for a stated wait.
func Slots(peakQPS float64, p99 time.Duration) (int, error) {
	if err := cmp.Or(atLeast("peak QPS", peakQPS, 0), positive("p99", p99)); err != nil {
		return 0, err
	}
	return roundUp("slots", peakQPS*p99.Seconds()*slotMargin)
}

// Instances returns ceil(targetQPS / perInstanceQPS x margin), rounded once and without float
// error. The margin is at least 1; see [DefaultMargin]. [NewPlan] adds growth, derating and spares.
func Instances(targetQPS, perInstanceQPS, margin float64) (int, error) {
	err := cmp.Or(atLeast("target QPS", targetQPS, 0), positive("QPS per instance", perInstanceQPS),
		atLeast("margin", margin, 1))
	if err != nil {
		return 0, err
	}
	return roundUp("instances", targetQPS/perInstanceQPS*margin)
}
