package latency

import (
	"maps"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/internal/wire"
	"github.com/inferlat/inferlat/span"
)

// A groupStore holds the groups of one series, packed as the series is, but for what is still in its
// batches. The lock of the series' Batcher guards it.
type groupStore struct {
	all    groupParts
	recent rolling.Ring[groupParts] // it is given the same slots as the series' own ring
}

// flush moves the groups of a batch into the store, and frees their memory.
func (s *groupStore) flush(when rolling.When, b *groupBatch) {
	parts := b.pack()
	if parts == nil {
		return
	}
	*b = groupBatch{}
	s.all.add(parts)
	if slot := s.recent.At(when.Middle); slot != nil {
		slot.add(parts)
	}
}

// groupParts holds the groups of one series over some time. The zero value is empty.
type groupParts map[groupID]packedGroup

type groupID struct {
	key   int // an index into the grouper's keys
	value string
}

func (p *groupParts) add(more groupParts) {
	for id, parts := range more {
		if *p == nil {
			*p = groupParts{}
		}
		(*p)[id] = (*p)[id].with(parts)
	}
}

// fold moves a group into "other".
func (p *groupParts) fold(id groupID) {
	parts, found := (*p)[id]
	if !found {
		return
	}
	delete(*p, id)
	other := groupID{id.key, span.Other}
	(*p)[other] = (*p)[other].with(parts)
	if len(*p) <= 2*span.MaxLabels {
		*p = maps.Collect(maps.All(*p)) // a map keeps the memory of its largest size
	}
}

// gather adds more to p, which is a reader's own. It does no merging, since a lock is held.
func (p groupParts) gather(more groupParts) {
	for id, parts := range more {
		p[id] = append(p[id], parts...)
	}
}

// A packedGroup is a list of encoded Groups that stands for their sum. As with packed, whoever has a
// copy of the slice can read it without a lock.
type packedGroup [][]byte

func packGroup(g *Group) packedGroup {
	var e encoder
	e.group(g)
	return packedGroup{slices.Clone(e.b)}
}

// with returns p and more as one list, which it merges into one part from time to time.
func (p packedGroup) with(more packedGroup) packedGroup {
	const slack = 1 << 10
	p = append(p, more...)
	if !worthMerging(p, slack) {
		return p
	}
	sum := newGroup("")
	p.addTo(&sum, new(scratch))
	return packGroup(&sum)
}

func (p packedGroup) addTo(sum *Group, memory *scratch) {
	for _, part := range p {
		d := decoder{Reader: wire.NewReader(part), memory: memory}
		group := d.group(sum.Value)
		sum.merge(&group)
		memory.takeBack()
	}
}

// groupings decodes the parts. A nil grouper has none.
func (g *grouper) groupings(parts groupParts) []grouping {
	if g == nil || len(parts) == 0 {
		return nil
	}
	list := make([]grouping, len(g.keys))
	var memory scratch
	for id, packed := range parts {
		group := newGroup(id.value)
		packed.addTo(&group, &memory)
		list[id.key].groups = append(list[id.key].groups, group)
	}
	for key := range list {
		list[key].key = g.keys[key]
		slices.SortFunc(list[key].groups, func(a, b Group) int { return strings.Compare(a.Value, b.Value) })
	}
	return list
}
