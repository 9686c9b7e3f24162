package latency

import (
	"slices"

	"github.com/inferlat/inferlat/internal/wire"
	"github.com/inferlat/inferlat/quantile"
)

// A section is an optional part of an encoded Snapshot or Series. A reader passes over one whose tag
// it does not know, and over what it leaves unread at the end of one that it does.
type section[T any] struct {
	tag   uint64
	write func(*encoder, *T) // it writes nothing if there is nothing to store, and then there is no section
	read  func(*decoder, *T)
}

// The tags in each of these two lists rise, and none is ever given a second meaning.

func snapshotSections() []section[Snapshot] {
	return []section[Snapshot]{
		{1, (*encoder).sectionsOfEachSeries, (*decoder).sectionsOfEachSeries},
		{2, (*encoder).overdue, (*decoder).overdue},
	}
}

func seriesSections() []section[Series] {
	return []section[Series]{
		{1, (*encoder).namedMeasures, (*decoder).namedMeasures},
		{2, (*encoder).namedCounters, (*decoder).namedCounters},
		{3, (*encoder).groupings, (*decoder).groupings},
		{4, (*encoder).inputSizes, (*decoder).inputSizes},
		{6, (*encoder).load, (*decoder).load},
	}
}

func writeSections[T any](e *encoder, sections []section[T], from *T) {
	for _, s := range sections {
		e.b = wire.AppendSection(e.b, s.tag, func([]byte) []byte {
			s.write(e, from)
			return e.b
		})
	}
}

// readSection reads the section with that tag from in, unless it is none of sections.
func readSection[T any](d *decoder, sections []section[T], tag uint64, in *wire.Reader, into *T) {
	i := slices.IndexFunc(sections, func(s section[T]) bool { return s.tag == tag })
	if i < 0 {
		return
	}
	d.within(in, func() { sections[i].read(d, into) })
}

// within has d read from in during a call of read. An error in in becomes that of the outer Reader.
func (d *decoder) within(in *wire.Reader, read func()) {
	outer := d.Reader
	d.Reader = in
	read()
	d.Reader = outer
	d.Fail(in.Err())
}

// sectionsOfEachSeries writes the sections of all series in one place, since the fixed part of the
// format has no room for them. It writes nothing if no series has any.
func (e *encoder) sectionsOfEachSeries(s *Snapshot) {
	start, found := len(e.b), false
	var one encoder
	for i := range s.Series {
		one.b = one.b[:0]
		writeSections(&one, seriesSections(), &s.Series[i])
		e.bytes(one.b)
		found = found || len(one.b) > 0
	}
	if !found {
		e.b = e.b[:start]
	}
}

// sectionsOfEachSeries needs the series still in the order in which they were stored.
func (d *decoder) sectionsOfEachSeries(s *Snapshot) {
	for i := range s.Series {
		in := wire.NewReader(d.Bytes())
		d.sectionsOfSeries(in, &s.Series[i])
		d.Fail(in.Err())
	}
}

// sectionsOfSeries reads all that is left of in.
func (d *decoder) sectionsOfSeries(in *wire.Reader, s *Series) {
	for tag, section := range in.Sections() {
		readSection(d, seriesSections(), tag, section, s)
	}
}

// Version 1 stores these measures and counters by their position, so the two lists never change.
// Every other one is stored with its name, and a reader passes over the names that it does not know.
var (
	fixedMeasures = positionsOf(len(measures), func(i int) string { return measures[i].Name },
		"total", "total_not_ok", "ttft", "first_answer", "itl", "tpot", "longest_gap", "rtt",
		"total_queue_excluded", "ttft_queue_excluded", "total_steady", "ttft_steady", "total_cold", "ttft_cold")
	fixedCounters = positionsOf(len(counters), func(i int) string { return counters[i].Name },
		"input_tokens", "output_tokens", "chunks", "burst_chunks", "retransmits")
)

// positionsOf returns where each of the names is in a table with that many rows.
func positionsOf(rows int, nameOf func(int) string, names ...string) []int {
	positions := make([]int, len(names))
	for row := range rows {
		if i := slices.Index(names, nameOf(row)); i >= 0 {
			positions[i] = row
		}
	}
	return positions
}

func (e *encoder) namedMeasures(s *Series) {
	for i := range measures {
		sketch := *measures[i].field(s)
		if !isEmpty(sketch) && !slices.Contains(fixedMeasures, i) {
			e.name(measures[i].Name)
			e.sketch(sketch)
		}
	}
}

func (d *decoder) namedMeasures(s *Series) {
	for d.More() {
		m, known := MeasureNamed(d.Name())
		if known {
			m.In(s).Merge(d.sketch(new(quantile.Sketch)))
		} else {
			d.Bytes()
		}
	}
}

func (e *encoder) namedCounters(s *Series) {
	for i := range counters {
		n := counters[i].field(s)
		if *n > 0 && !slices.Contains(fixedCounters, i) {
			e.name(counters[i].Name)
			e.counts(n)
		}
	}
}

func (d *decoder) namedCounters(s *Series) {
	for d.More() {
		name, n := d.Name(), d.Uint()
		for i := range counters {
			if counters[i].Name == name {
				*counters[i].field(s) = n
			}
		}
	}
}
