// Package quantile computes percentiles of durations.
//
// Most callers want a [Sketch], which answers any quantile within 0.55% from a few kilobytes. Its zero
// value is ready to use:
//
//	var s quantile.Sketch
//	for range 29 {
//		s.Add(10 * time.Millisecond)
//	}
//	s.Add(5 * time.Second)
//
//	p99, err := s.Quantile(0.99)
//
// The argument of [Sketch.Quantile] is a fraction, so the p99 is 0.99. The result is the nearest rank:
// the ceil(q x n)-th smallest of n values. The p99 of the 29 fast requests and the slow one above is
// therefore the slow one, 5s.
//
// [Sketch.Count], [Sketch.Mean], [Sketch.Min] and [Sketch.Max] are exact. [Sketch.ShareAtOrBelow] asks
// the reverse of a quantile: what share of the values was within a given time. A Sketch prints as a
// summary:
//
//	n=30 p50=10ms p90=10ms p99=5s max=5s
//
// [New] makes a Sketch with another accuracy.
//
// # Many goroutines, and recent values
//
// A Sketch is for one writer. Any number of goroutines may add to a [Shared], and [Shared.Snapshot]
// returns a Sketch to read:
//
//	var s quantile.Shared
//	var wg sync.WaitGroup
//	for range 8 {
//		wg.Go(func() { s.Add(20 * time.Millisecond) })
//	}
//	wg.Wait()
//	fmt.Println(s.Snapshot())
//
// A [Window] is also safe for many goroutines, and forgets old values. Make one with [NewWindow]:
//
//	w, err := quantile.NewWindow(5 * time.Minute)
//	...
//	w.Add(20 * time.Millisecond)
//	fmt.Println(w.Snapshot())
//
// # Adding up instances
//
// Percentiles cannot be averaged, but sketches can be added. [Sketch.Merge] gives the same result as
// one Sketch that saw the values of both. To send a Sketch to another process or to store it, use
// [Sketch.MarshalBinary] and [Sketch.UnmarshalBinary], or JSON. Every later release reads both forms.
//
// # Percentiles of a slice
//
// [Exact] returns the nearest rank of a slice. [Interpolated] computes what NumPy does by default, for
// matching a published table:
//
//	values := []float64{5, 3, 1, 4, 2}
//	nearest, _ := quantile.Exact(values, 0.9)      // 5
//	numpy, _ := quantile.Interpolated(values, 0.9) // 4.6
//
// # When the answer is unknown
//
// A quantile of no values is the error [ErrEmpty], never 0. The mean, minimum and maximum of an empty
// Sketch are 0, so look at its count first.
//
// A high quantile of a few values says little about the next ones. [Sketch.Interval] gives a confidence
// interval, and leaves open an end that the values cannot support:
//
//	in, err := s.Interval(0.99, 0.95)
//
// Here in.HasHi is false until the Sketch has 368 values.
//
// # For adapters
//
// [Sketch.Buckets], [Bucket], [Sketch.Scale], [Sketch.Zeros] and [Sketch.SumSeconds] are for exporters:
// a Sketch has the same buckets as an OpenTelemetry exponential histogram and a Prometheus native
// histogram. [Sketch.DDSketch] and [FromDDSketch] convert to and from the sketches of DataDog's
// sketches-go. Most programs need none of these.
package quantile
