package latency

import "github.com/inferlat/inferlat/quantile"

// A workspace is the memory in which packed series are added up, one after another.
type workspace struct{ subtotal, part scratch }

// A scratch lends memory to a decoder whose result is merged into a sum and then dropped. Reading
// a window decodes ten parts for each series, and would otherwise allocate ten times what it returns.
// The zero value is ready to use. A nil scratch lends nothing, so what is decoded can be kept.
type scratch struct {
	freeSketches []quantile.Sketch
	freeSums     [][]float64
	lentSketches []*quantile.Sketch
	lentSums     [][]float64
}

// lendTo gives an empty sketch the memory of an earlier one, if there is any.
func (s *scratch) lendTo(sketch *quantile.Sketch) {
	if s == nil {
		return
	}
	if n := len(s.freeSketches); n > 0 {
		*sketch = s.freeSketches[n-1]
		s.freeSketches = s.freeSketches[:n-1]
	}
	s.lentSketches = append(s.lentSketches, sketch)
}

// sums returns n numbers, which the caller must overwrite.
func (s *scratch) sums(n int) []float64 {
	if s == nil {
		return make([]float64, n)
	}
	var sums []float64
	if free := len(s.freeSums); free > 0 {
		sums = s.freeSums[free-1]
		s.freeSums = s.freeSums[:free-1]
	}
	if cap(sums) < n {
		sums = make([]float64, n)
	}
	s.lentSums = append(s.lentSums, sums)
	return sums[:n]
}

// takeBack ends every loan. Nothing that was decoded before may be used after it.
func (s *scratch) takeBack() {
	for _, sketch := range s.lentSketches {
		sketch.Reset()
		s.freeSketches = append(s.freeSketches, *sketch)
	}
	s.freeSums = append(s.freeSums, s.lentSums...)
	s.lentSketches, s.lentSums = s.lentSketches[:0], s.lentSums[:0]
}
