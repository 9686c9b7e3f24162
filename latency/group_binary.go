package latency

import (
	"strings"

	"github.com/inferlat/inferlat/internal/wire"
)

// groupings writes nothing for a series that has no groups.
func (e *encoder) groupings(s *Series) {
	if len(s.groupings) == 0 {
		return
	}
	var one encoder
	e.len(len(s.groupings))
	for _, grouping := range s.groupings {
		e.name(grouping.key)
		e.len(len(grouping.groups))
		for i := range grouping.groups {
			// Each group has a length, so that a later release can add fields at its end.
			one.b = one.b[:0]
			one.name(grouping.groups[i].Value)
			one.group(&grouping.groups[i])
			e.bytes(one.b)
		}
	}
}

func (d *decoder) groupings(s *Series) {
	d.each(200, func() {
		g := grouping{key: d.Name()}
		d.each(2000, func() {
			d.within(wire.NewReader(d.Bytes()), func() { g.groups = append(g.groups, d.group(d.Name())) })
		})
		d.Require(len(g.groups) > 0, "a key without groups")
		unique(d, g.groups, func(a, b Group) int { return strings.Compare(a.Value, b.Value) })
		s.groupings = append(s.groupings, g)
	})
	unique(d, s.groupings, func(a, b grouping) int { return strings.Compare(a.key, b.key) })
}

// group writes all of a group but its value.
func (e *encoder) group(g *Group) {
	e.b = wire.AppendBool(e.b, g.Partial)
	e.outcomes(&g.Outcomes)
	e.counts(&g.InputTokens, &g.OutputTokens)
	e.float(g.ModelSeconds)
	for _, sketch := range g.sketches() {
		e.sketch(sketch)
	}
	e.tallies(&g.Objectives)
}

func (d *decoder) group(value string) Group {
	g := newGroup(value)
	g.Partial = d.Bool()
	d.outcomes(&g.Outcomes)
	g.InputTokens, g.OutputTokens = d.Uint(), d.Uint()
	g.ModelSeconds = d.amount(d.Float())
	for _, sketch := range g.sketches() {
		d.sketch(sketch)
	}
	d.tallies(&g.Objectives)
	return g
}
