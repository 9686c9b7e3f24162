package latency

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A request is added to its groups in the same batch, and under the same lock, as to its series.
// That is why the groups add up to the series in every Snapshot, even while requests are ending.

const (
	defaultMaxGroups = 256
	maxMaxGroups     = 16384
)

// A grouper holds what all the series of a Recorder share to group their requests.
type grouper struct {
	keys   []string      // sorted
	places []groupPlaces // one for each key
}

// newGrouper returns nil if there is nothing to group by.
func newGrouper(cfg *Config) (*grouper, error) {
	if cfg.MaxGroups < 0 || cfg.MaxGroups > maxMaxGroups {
		return nil, fmt.Errorf("latency: MaxGroups is %d, want 0 to %d", cfg.MaxGroups, maxMaxGroups)
	}
	if len(cfg.GroupBy) > span.MaxLabels {
		return nil, fmt.Errorf("latency: GroupBy has %d keys, want at most %d", len(cfg.GroupBy), span.MaxLabels)
	}
	for i, key := range cfg.GroupBy {
		if key == "" || !text.IsName(key) {
			return nil, fmt.Errorf("latency: GroupBy[%d] is %q, want valid UTF-8 of 1 to %d bytes", i, text.Name(key), text.MaxName)
		}
		if slices.Contains(cfg.GroupBy[:i], key) {
			return nil, fmt.Errorf("latency: GroupBy has %q twice", key)
		}
	}
	if len(cfg.GroupBy) == 0 {
		return nil, nil
	}
	g := &grouper{keys: slices.Sorted(slices.Values(cfg.GroupBy)), places: make([]groupPlaces, len(cfg.GroupBy))}
	for i := range g.places {
		g.places[i].limit = cmp.Or(cfg.MaxGroups, defaultMaxGroups)
	}
	return g, nil
}

// A groupBatch holds the groups of a batch. The zero value is empty.
type groupBatch struct {
	open       []openGroups // by key
	objectives []string     // the objectives' names, in the order of a request's verdicts
	evicted    groupParts   // what the values that lost their places had, as parts of "other"
	evictions  []eviction   // the places that the request being added has taken from other values
}

// openGroups are the groups of one key. A cache that is indexed by a value's last bytes stands in front of
// the map, which saves about 3% of a request with two labels.
type openGroups struct {
	byValue map[string]*openGroup
	cache   [256]*openGroup
}

// cacheIndex tells apart values that end in different numbers of up to two digits, as names often do.
func cacheIndex(value string) uint8 {
	n := len(value)
	if n < 2 {
		return 0
	}
	return 16*value[n-2] + value[n-1]
}

// find returns nil if there is no group with that value.
func (o *openGroups) find(value string) *openGroup {
	cached := &o.cache[cacheIndex(value)]
	if *cached != nil && (*cached).Value == value {
		return *cached
	}
	group := o.byValue[value]
	if group != nil {
		*cached = group
	}
	return group
}

func (o *openGroups) findOrCreate(value string) *openGroup {
	if group := o.find(value); group != nil {
		return group
	}
	if o.byValue == nil {
		o.byValue = map[string]*openGroup{}
	}
	group := new(openGroup)
	group.Group = groupWith(value, &group.sketches)
	o.byValue[value] = group
	return group
}

func (o *openGroups) remove(value string) {
	delete(o.byValue, value)
	o.cache[cacheIndex(value)] = nil
}

// An openGroup is a Group that takes in requests. With many groups in turn, most of the time goes
// to fetching each one's memory, so what a typical request changes is kept close together.
type openGroup struct {
	place    *place // nil for "" and "other", which need none
	requests uint64
	metAll   uint64 // requests that met every objective, and are not yet in the tallies
	Group
	sketches [4]quantile.Sketch
}

func (g *openGroup) pack(objectives []string) packedGroup {
	g.Objectives.addGood(objectives, g.metAll)
	g.metAll = 0
	return packGroup(&g.Group)
}

// An eviction is a place that a value has lost, for one of the keys.
type eviction struct {
	key   int
	place *place
}

// add adds a request to its groups in a batch of its series. That may add to b.evictions, which the
// caller must take, and pass to [grouper.evict] once it has unlocked the batch.
func (g *grouper) add(b *groupBatch, series *seriesStore, rec *span.Record, verdicts []slo.Verdict) {
	if b.open == nil {
		b.open, b.objectives = make([]openGroups, len(g.keys)), series.objectives
	}
	var figures groupFigures
	figures.read(rec)
	for key, name := range g.keys {
		value := rec.Label(name)
		group := b.open[key].find(value)
		if group == nil {
			group = g.open(b, series, key, value)
		}
		group.add(&figures)
		if verdicts == nil {
			group.metAll++
		} else {
			group.Objectives.add(series.objectives, verdicts)
		}

		// A place is shared by all cores, so a busy group tells it of its requests only now and then.
		const step = 32
		group.requests++
		switch {
		case group.place == nil:
		case group.requests <= step:
			g.places[key].count(group.place, 1)
		case group.requests%step == 0:
			g.places[key].count(group.place, step)
		}
	}
}

// open returns the group for a value that a batch does not have yet: its own, or "other".
func (g *grouper) open(b *groupBatch, series *seriesStore, key int, value string) *openGroup {
	switch value {
	case "":
		return b.open[key].findOrCreate("")
	case span.Other:
		return b.open[key].findOrCreate(span.Other)
	}
	answer := g.places[key].admit(series, value)
	if answer.place == nil {
		return b.open[key].findOrCreate(span.Other)
	}
	group := b.open[key].findOrCreate(answer.place.value)
	group.place = answer.place
	if answer.evicted != nil {
		group.Partial = true // It had to wait for its place.
		b.evictions = append(b.evictions, eviction{key, answer.evicted})
	}
	return group
}

// evict moves all that a series holds of a value to "other", which frees its memory.
func (g *grouper) evict(e eviction) {
	series, id := e.place.series, groupID{e.key, e.place.value}
	series.batches.Unflushed(func(pending iter.Seq2[rolling.When, *batch]) {
		for _, b := range pending {
			b.groups.fold(id)
		}
		series.groups.all.fold(id)
		for _, parts := range series.groups.recent.All() {
			parts.fold(id)
		}
	})
	g.places[e.key].release(e.place)
}

// fold moves a group into "other".
func (b *groupBatch) fold(id groupID) {
	if b.open == nil {
		return
	}
	if group := b.open[id.key].find(id.value); group != nil {
		b.evicted.add(groupParts{{id.key, span.Other}: group.pack(b.objectives)})
		b.open[id.key].remove(id.value)
	}
}

func (b *groupBatch) pack() groupParts {
	if b.open == nil {
		return nil
	}
	parts := groupParts{}
	for key := range b.open {
		for value, group := range b.open[key].byValue {
			parts[groupID{key, value}] = group.pack(b.objectives)
		}
	}
	parts.gather(b.evicted)
	return parts
}
