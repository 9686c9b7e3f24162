package latency

import (
	"strings"
	"sync"
	"sync/atomic"
)

// groupPlaces decides, for one key of Config.GroupBy, which values have a group of their own. It is
// shared by all series, which is what bounds the memory of the Recorder as a whole.
//
// While there is room, every value gets a place at once. After that, the values without one are
// counted in a small table, and one that has lately been over twice as busy as the quietest holder
// takes that one's place. So a flood of one-off values displaces nothing.
type groupPlaces struct {
	limit    int
	requests atomic.Uint64 // all that have been counted; recent counts decay by this, and not by time

	mu       sync.Mutex // taken after a batch's lock, and never before one
	places   map[placeKey]*place
	leaving  map[placeKey]bool      // the values whose requests are being moved to "other"
	waiting  heavyHitters[placeKey] // the requests of the values that have no place
	age      uint64                 // how often the recent counts have been halved
	quietest uint64                 // the recent requests of the least active place, when that was last looked for
}

const (
	// A value needs at least this many requests to take a place, so that chance repeats cause no churn.
	leastToEnter = 4

	// For each place, this many values without one are counted.
	candidatesPerPlace = 8

	// The recent counts halve after this many requests for each place.
	halfLifePerPlace = 128
)

type placeKey struct {
	series *seriesStore
	value  string
}

// clone returns k with a value of its own, since that of a request may be part of a longer string.
func (k placeKey) clone() placeKey { return placeKey{k.series, strings.Clone(k.value)} }

// A place is the right of one value in one series to a group of its own.
type place struct {
	placeKey
	requests atomic.Uint64
	decayed  uint64 // the part of requests that no longer counts as recent
}

// recentRequests returns the number of requests, with the older ones counting for less.
func (p *place) recentRequests() uint64 { return p.requests.Load() - p.decayed }

// An admission is the answer to a value that asks for a place.
type admission struct {
	place   *place // nil if it gets none
	evicted *place // the one that it has just taken over, whose requests must now be moved to "other"
}

// count adds some requests to a place.
func (g *groupPlaces) count(p *place, n uint64) {
	p.requests.Add(n)
	g.requests.Add(n)
}

// admit decides whether a value has a place, or now gets one. It is called for a request whose value its
// batch has no group for.
func (g *groupPlaces) admit(series *seriesStore, value string) admission {
	g.mu.Lock()
	defer g.mu.Unlock()
	key := placeKey{series, value}
	if p := g.places[key]; p != nil {
		return admission{place: p}
	}
	if g.leaving[key] {
		return admission{}
	}
	if len(g.places) < g.limit {
		return admission{place: g.newPlace(key)}
	}

	g.requests.Add(1)
	g.decay()
	recent := g.waiting.add(key, max(candidatesPerPlace*g.limit, 1024), placeKey.clone)
	if recent < leastToEnter || recent <= 2*g.quietest {
		return admission{}
	}
	evicted := g.leastActive()
	g.quietest = evicted.recentRequests()
	if recent <= 2*g.quietest {
		return admission{}
	}
	delete(g.places, evicted.placeKey)
	g.leaving[evicted.placeKey] = true
	g.waiting.remove(key)
	p := g.newPlace(key)
	p.requests.Store(recent)
	return admission{place: p, evicted: evicted}
}

// release lets an evicted value compete again, now that its requests have been moved.
func (g *groupPlaces) release(evicted *place) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.leaving, evicted.placeKey)
}

func (g *groupPlaces) newPlace(key placeKey) *place {
	p := &place{placeKey: key.clone()}
	if g.places == nil {
		g.places, g.leaving = map[placeKey]*place{}, map[placeKey]bool{}
	}
	g.places[p.placeKey] = p
	return p
}

// leastActive returns the place with the fewest recent requests. It spares those that have had over twice the mean
// number of requests, which are fewer than half, so that a value that was once very busy stays in the
// totals however quiet it has become.
func (g *groupPlaces) leastActive() (next *place) {
	var sum, least uint64
	for _, p := range g.places {
		sum += p.requests.Load()
	}
	spared := 2 * sum / uint64(len(g.places))
	for _, p := range g.places {
		recent := p.recentRequests()
		if p.requests.Load() > spared {
			recent += 1 << 62 // Counts move meanwhile, so all may seem spared. This only puts it behind the others.
		}
		if next == nil || recent < least || recent == least && p.before(next) {
			next, least = p, recent
		}
	}
	return next
}

// before breaks a tie, so that replaying the same requests keeps the same groups.
func (p *place) before(o *place) bool {
	if ours, theirs := p.requests.Load(), o.requests.Load(); ours != theirs {
		return ours < theirs
	}
	if p.value != o.value {
		return p.value < o.value
	}
	return p.series.key.compare(o.series.key) < 0
}

// decay halves all recent counts once for each half-life that has passed.
func (g *groupPlaces) decay() {
	age := g.requests.Load() / uint64(halfLifePerPlace*g.limit)
	halvings := age - g.age
	if halvings == 0 {
		return
	}
	g.age, g.quietest = age, 0
	for _, p := range g.places {
		recent := p.recentRequests()
		p.decayed += recent - recent>>halvings
	}
	g.waiting.halve(halvings)
}
