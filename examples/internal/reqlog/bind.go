package reqlog

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
)

// A source is a cell of the row that holds a field.
type source struct {
	meaning
	index int
}

// A binder works out which cell holds each field. It does so again only when the columns change.
type binder struct {
	cfg     *Config
	layout  *layout
	columns Mapping       // the columns that the layout names
	wanted  []namedColumn // the columns that the user names: those of cfg.Mapping, then those of cfg.Labels

	meaningsByColumn map[string][]meaning // a cache of meaningsOf, by column name
	unused           unusedColumns

	names   []string            // the names of the cells that were last bound
	sources [numFields][]source // for each field, the cells that hold it, the best first
	bound   []field             // the fields that have a source
	clash   error               // set if two of the cells mean the same
}

// A namedColumn is one that the user has named.
type namedColumn struct {
	flag, name, key string
	found           bool
}

func newBinder(cfg *Config, l *layout) binder {
	b := binder{cfg: cfg, layout: l, columns: mustMap(l.columns), meaningsByColumn: map[string][]meaning{}}
	for _, pair := range cfg.Mapping {
		b.wanted = append(b.wanted, namedColumn{flag: "-map", name: pair.column, key: pair.key, found: pair.field == ignored})
	}
	for _, name := range cfg.Labels {
		b.wanted = append(b.wanted, namedColumn{flag: "-by", name: name, key: table.Key(name)})
	}
	return b
}

// wants reports whether the user has named the column with that key, or one inside it.
func (b *binder) wants(key string) bool {
	return slices.ContainsFunc(b.wanted, func(w namedColumn) bool { return w.key == key }) || b.wantsInside(key)
}

func (b *binder) wantsInside(key string) bool {
	return slices.ContainsFunc(b.wanted, func(w namedColumn) bool { return isInside(w.key, key) })
}

// readsInside reports whether the user or the layout has named a column inside the one with that key.
func (b *binder) readsInside(key string) bool {
	return b.wantsInside(key) || slices.ContainsFunc(b.columns, func(m mapped) bool { return isInside(m.key, key) })
}

// isInside reports whether key names a member of outer, as usage_input names one of usage.
func isInside(key, outer string) bool {
	return len(key) > len(outer) && key[len(outer)] == '_' && strings.HasPrefix(key, outer)
}

// The limits on nested objects. What lies deeper or further is not looked at.
const (
	maxDepth = 8
	maxCells = 4096
)

// appendNested appends what a cell's object holds, under names such as usage.input. A list is
// opened only for a path of the user's, such as choices.0.finish_reason.
func (b *binder) appendNested(cells []table.Cell, outer table.Cell, depth int) []table.Cell {
	if !isContainer(outer.Text) || depth == maxDepth {
		return cells
	}
	asked := b.wantsInside(outer.Key)
	inner := outer.Members()
	switch {
	case asked && outer.IsList():
		inner = outer.Items()
	case !asked && slices.Contains(b.layout.opaque, outer.Key):
		return cells
	}
	index := 0
	for c := range inner {
		if len(cells) >= maxCells {
			break
		}
		if outer.Text[0] == '[' {
			c.Name = strconv.Itoa(index)
			c.Key = c.Name
			index++
		}
		c.Name, c.Key = outer.Name+"."+c.Name, outer.Key+"_"+c.Key
		cells = b.appendNested(append(cells, c), c, depth+1)
	}
	return cells
}

func isContainer(value string) bool { return value != "" && (value[0] == '{' || value[0] == '[') }

// isBoundTo reports whether cells have the same names as those that were last bound.
func (b *binder) isBoundTo(cells []table.Cell) bool {
	if len(cells) != len(b.names) {
		return false
	}
	for i := range cells {
		if cells[i].Name != b.names[i] {
			return false
		}
	}
	return true
}

// bind finds the sources of every field among cells.
func (b *binder) bind(cells []table.Cell) {
	b.names, b.bound, b.clash = b.names[:0], b.bound[:0], nil
	for f := range b.sources {
		b.sources[f] = b.sources[f][:0]
	}
	for i := range cells {
		b.names = append(b.names, cells[i].Name)
		for _, m := range b.meaningsOf(&cells[i]) {
			b.sources[m.field] = append(b.sources[m.field], source{m, i})
		}
	}
	for f := ignored + 1; f < numFields; f++ {
		if len(b.sources[f]) > 0 {
			b.bound = append(b.bound, f)
		}
		switch {
		case len(b.sources[f]) < 2:
		case f == fStage:
			b.orderStages(cells)
		default:
			b.orderSources(f, cells)
		}
	}
}

// orderSources puts the best source of a field first. Of the columns that are bound only by their
// names, one is kept at most.
func (b *binder) orderSources(f field, cells []table.Cell) {
	list := b.sources[f]
	slices.SortStableFunc(list, func(x, y source) int { return cmp.Compare(x.rank, y.rank) })
	named := slices.IndexFunc(list, func(s source) bool { return s.rank >= byOwnName })
	if named < 0 || f == fLabel {
		return
	}
	if named == 0 && list[0].rank == list[1].rank {
		b.clashBetween(cells[list[0].index], cells[list[1].index])
	}
	keep := max(named, 1)
	for _, s := range list[keep:] {
		b.unused.add(cells[s.index])
	}
	b.sources[f] = list[:keep]
}

// orderStages sorts the columns of stages by stageOrder, and keeps the best column of each stage.
func (b *binder) orderStages(cells []table.Cell) {
	position := func(s source) int {
		if i := slices.Index(stageOrder, s.name); i >= 0 {
			return i
		}
		return slices.Index(stageOrder, "")
	}
	list := b.sources[fStage]
	slices.SortStableFunc(list, func(x, y source) int {
		return cmp.Or(position(x)-position(y), strings.Compare(x.name, y.name), cmp.Compare(x.rank, y.rank))
	})
	for i := 1; i < len(list); i++ {
		if list[i].name == list[i-1].name && list[i].rank == list[i-1].rank {
			b.clashBetween(cells[list[i-1].index], cells[list[i].index])
		}
	}
	b.sources[fStage] = slices.CompactFunc(list, func(x, y source) bool { return x.name == y.name })
}

func (b *binder) clashBetween(x, y table.Cell) {
	remedy := "remove or rename one"
	if b.cfg.Ask {
		remedy += ", or give " + mapFlag(ignore+"="+y.Name)
	}
	b.clash = fmt.Errorf("the columns %q and %q mean the same; %s", text.Fit(x.Name, 40), text.Fit(y.Name, 40), remedy)
}

// meaningsOf returns the fields and labels that a column holds. A column that holds none is added to b.unused.
func (b *binder) meaningsOf(c *table.Cell) []meaning {
	const maxCached = 4096
	meanings, cached := b.meaningsByColumn[c.Name]
	if cached {
		return meanings
	}
	meanings = append(b.fieldsOf(c), b.labelsOf(c)...)
	known := slices.ContainsFunc(b.layout.known, func(key string) bool { return c.Key == key || isInside(c.Key, key) })
	if len(meanings) == 0 && !known && c.Key != "" {
		b.unused.add(*c)
	}
	if len(b.meaningsByColumn) < maxCached && len(c.Name) <= text.MaxName {
		b.meaningsByColumn[strings.Clone(c.Name)] = meanings
	}
	return meanings
}

// fieldsOf returns the fields that a column holds. The user's mapping decides first, then the layout,
// and then the column's name.
func (b *binder) fieldsOf(c *table.Cell) (meanings []meaning) {
	for i, pair := range b.cfg.Mapping {
		if pair.key == c.Key {
			b.wanted[i].found = true
			pair.rank = byUser - rank(len(b.cfg.Mapping)-i) // Earlier pairs of the mapping win.
			meanings = append(meanings, pair.meaning)
		}
	}
	if slices.ContainsFunc(meanings, func(m meaning) bool { return m.field != fLabel }) {
		return meanings
	}
	labels := len(meanings)
	for _, pair := range b.columns {
		if pair.key == c.Key {
			meanings = append(meanings, pair.meaning)
		}
	}
	own := meaningInLog(c.Key)
	if len(meanings) == labels && b.layout.ownNames && own.field != unknown && !isForeign(own.field, c) {
		meanings = append(meanings, own)
	}
	return slices.DeleteFunc(meanings, func(m meaning) bool { return m.rank > byUser && b.cfg.Mapping.overrules(m.field) })
}

// isForeign reports whether a column has one of our names but holds something else, as the list
// "choices" in a logged response does.
func isForeign(f field, c *table.Cell) bool {
	return isContainer(c.Text) && f != fStages && f != fError && f != fOutcome
}

// labelsOf returns the labels that a column holds, by Config.Labels or by the layout's prefix for labels.
func (b *binder) labelsOf(c *table.Cell) (meanings []meaning) {
	name, isLabel := strings.CutPrefix(c.Name, b.layout.labels)
	isLabel = isLabel && b.layout.labels != ""
	for i := len(b.cfg.Mapping); i < len(b.wanted); i++ {
		w := &b.wanted[i]
		if w.key == c.Key || isLabel && w.key == table.Key(name) {
			w.found = true
			meanings = append(meanings, meaning{field: fLabel, name: w.name, rank: byUser})
		}
	}
	if isLabel && !isContainer(c.Text) {
		meanings = append(meanings, meaning{field: fLabel, name: strings.Clone(name), rank: byLayout})
	}
	return meanings
}
