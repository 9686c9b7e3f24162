package latency

import (
	"strings"
	"sync"
	"sync/atomic"
)

// busiest decides, for one key of Config.GroupBy, which values have a group of their own. It is
// shared by all series, which is what bounds the memory of the Recorder as a whole.
//
// While there is room, every value gets a place at once. After that, the values without one are
// counted in a small table, and one that has lately been over twice as busy as the quietest holder
// takes that one's place. So a flood of one-off values displaces nothing.
type busiest struct {
	limit    int
	requests atomic.Uint64 // all that have been counted; they are the clock by which heat fades

	mu      sync.Mutex // taken after a batch's lock, and never before one
	places  map[placeKey]*place
	leaving map[placeKey]bool // the values whose requests are being moved to "other"
	waiting contenders[placeKey]
	age     uint64 // how often heat has been halved
	coldest uint64 // the heat of the place to give up next, when that was last looked for
}

const (
	// A value needs at least this many requests to take a place, so that chance repeats cause no churn.
	leastToEnter = 4

	// For each place, this many values without one are counted, and heat halves after this many requests.
	contendersPerPlace = 8
	halfLifePerPlace   = 128
)

type placeKey struct {
	series *store
	value  string
}

// clone returns k with a value of its own, since that of a request may be part of a longer string.
func (k placeKey) clone() placeKey { return placeKey{k.series, strings.Clone(k.value)} }

// A place is the right of one value in one series to a group of its own.
type place struct {
	placeKey
	requests atomic.Uint64
	faded    uint64 // the part of requests that no longer counts as heat
}

// heat is the number of requests, with the older ones counting for less.
func (p *place) heat() uint64 { return p.requests.Load() - p.faded }

// An admission is the answer to a value that asks for a place.
type admission struct {
	place   *place // nil if it gets none
	evicted *place // the one that it has just taken over, whose requests must now be moved to "other"
}

// count adds some requests to a place.
func (b *busiest) count(p *place, n uint64) {
	p.requests.Add(n)
	b.requests.Add(n)
}

// admit is called for a request whose value its batch has not seen yet.
func (b *busiest) admit(series *store, value string) admission {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := placeKey{series, value}
	if p := b.places[key]; p != nil {
		return admission{place: p}
	}
	if b.leaving[key] {
		return admission{}
	}
	if len(b.places) < b.limit {
		return admission{place: b.newPlace(key)}
	}

	b.requests.Add(1)
	b.fade()
	heat := b.waiting.add(key, max(contendersPerPlace*b.limit, 1024), placeKey.clone)
	if heat < leastToEnter || heat <= 2*b.coldest {
		return admission{}
	}
	evicted := b.nextToGo()
	b.coldest = evicted.heat()
	if heat <= 2*b.coldest {
		return admission{}
	}
	delete(b.places, evicted.placeKey)
	b.leaving[evicted.placeKey] = true
	b.waiting.remove(key)
	p := b.newPlace(key)
	p.requests.Store(heat)
	return admission{place: p, evicted: evicted}
}

// release lets an evicted value compete again, now that its requests have been moved.
func (b *busiest) release(evicted *place) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.leaving, evicted.placeKey)
}

func (b *busiest) newPlace(key placeKey) *place {
	p := &place{placeKey: key.clone()}
	if b.places == nil {
		b.places, b.leaving = map[placeKey]*place{}, map[placeKey]bool{}
	}
	b.places[p.placeKey] = p
	return p
}

// nextToGo returns the place with the least heat. It spares those that have had over twice the mean
// number of requests, which are fewer than half, so that a value that was once very busy stays in the
// totals however quiet it has become.
func (b *busiest) nextToGo() (next *place) {
	var sum, least uint64
	for _, p := range b.places {
		sum += p.requests.Load()
	}
	spared := 2 * sum / uint64(len(b.places))
	for _, p := range b.places {
		heat := p.heat()
		if p.requests.Load() > spared {
			heat += 1 << 62 // counts move meanwhile, so this only puts it behind all that are not spared
		}
		if next == nil || heat < least || heat == least && p.before(next) {
			next, least = p, heat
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

// fade halves all heat once for each half-life that has passed.
func (b *busiest) fade() {
	age := b.requests.Load() / uint64(halfLifePerPlace*b.limit)
	halvings := age - b.age
	if halvings == 0 {
		return
	}
	b.age, b.coldest = age, 0
	for _, p := range b.places {
		heat := p.heat()
		p.faded += heat - heat>>halvings
	}
	b.waiting.halve(halvings)
}
