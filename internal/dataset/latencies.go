package dataset

import (
	"math"
	"math/rand/v2"
	"time"
)

// Latencies returns n made-up latencies, the same ones for the same seed. They are log-normal with
// a median of 200 ms and a p99 of about 1.3 s, and one in a hundred is ten times as long.
func Latencies(seed uint64, n int) []time.Duration {
	r := rand.New(rand.NewPCG(seed, 0))
	values := make([]time.Duration, n)
	for i := range values {
		values[i] = time.Duration(200e6 * math.Exp(0.7*r.NormFloat64()))
		if r.IntN(100) == 0 {
			values[i] *= 10
		}
	}
	return values
}
