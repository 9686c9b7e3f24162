package latency

import (
	"slices"

	"github.com/inferlat/inferlat/internal/wire"
)

// packed is a list of encoded Series that stands for their sum. Whoever has a copy of the slice can
// read it without a lock: items are only ever added, or the slice replaced.
type packed [][]byte

func pack(s *Series) []byte {
	var e encoder
	e.series(s)
	writeSections(&e, seriesSections(), s)
	return slices.Clone(e.b)
}

// worthMerging reports whether the later parts of a list are half the size of the first, and at least
// slack bytes. Merging then bounds the memory, and spreads the cost if a replay flushes every request
// on its own.
func worthMerging(parts [][]byte, slack int) bool {
	later := 0
	for _, part := range parts[1:] {
		later += len(part)
	}
	return later >= max(len(parts[0])/2, slack)
}

// append adds a part, and merges the parts from time to time.
func (p *packed) append(part []byte) {
	const slack = 4 << 10
	*p = append(*p, part)
	if worthMerging(*p, slack) {
		sum := newSeries(seriesKey{})
		p.addTo(sum, new(workspace))
		*p = packed{pack(sum)}
	}
}

// addTo merges the parts into sum. It adds them up in borrowed memory first, so that sum's own
// sketches grow once rather than with every part.
func (p packed) addTo(sum *Series, memory *workspace) {
	if len(p) == 0 {
		return
	}
	subtotal := unpack(p[0], &memory.subtotal)
	for _, part := range p[1:] {
		subtotal.merge(unpack(part, &memory.part))
		memory.part.takeBack()
	}
	sum.merge(subtotal)
	memory.subtotal.takeBack()
}

func unpack(part []byte, memory *scratch) *Series {
	d := decoder{Reader: wire.NewReader(part), memory: memory}
	series := d.series()
	d.sectionsOfSeries(d.Reader, series)
	return series
}
