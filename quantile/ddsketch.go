package quantile

import (
	"errors"
	"fmt"
	"math"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"

	"github.com/inferlat/inferlat/internal/nanos"
)

// DDSketch returns the same buckets as a sketches-go sketch of seconds. That type has no exact
// mean, minimum or maximum, and its quantiles use the rank floor(q x (n-1)).
func (s *Sketch) DDSketch() *ddsketch.DDSketch {
	s = s.orEmpty()
	positive := store.NewDenseStore()
	for b := range s.Buckets() {
		positive.AddWithCount(b.Index, float64(b.Count))
	}
	d := ddsketch.NewDDSketch(logMapping(s.Scale()), positive, store.NewDenseStore())
	_ = d.AddWithCount(0, float64(s.zeros)) // fails only for a negative count
	return d
}

func logMapping(scale int) *mapping.LogarithmicMapping {
	m, _ := mapping.NewLogarithmicMappingWithGamma(gamma(scale), 0) // fails only for gamma <= 1
	return m
}

// FromDDSketch converts a sketches-go sketch of seconds, with whole counts.
//
// Buckets that came from [Sketch.DDSketch] carry over as they are. Any other mapping is
// re-bucketed at the default accuracy, and the two errors add up. The mean, minimum and maximum
// are estimated from the buckets.
func FromDDSketch(d *ddsketch.DDSketch) (*Sketch, error) {
	if d == nil {
		return nil, errors.New("quantile: nil DDSketch")
	}
	s := new(Sketch)
	for scale := minScale; scale <= maxScale; scale++ {
		if logMapping(scale).Equals(d.IndexMapping) {
			s = atScale(scale)
		}
	}
	var err error
	d.ForEach(func(seconds, count float64) (stop bool) {
		if count != math.Trunc(count) || count < 0 || count > maxCount-float64(s.Count()) {
			err = fmt.Errorf("quantile: DDSketch has a count of %v; counts must be whole and add up to at most 2^53", count)
			return true
		}
		s.addN(nanos.FromSeconds(seconds), uint64(count))
		return false
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}
