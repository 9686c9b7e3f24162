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

	mu         sync.Mutex // taken after a batch's lock, and never before one
	places     map[placeKey]*place
	leaving    map[placeKey]bool // the values whose requests are being moved to "other"
	candidates []candidate       // nil until the places have run out
	age        uint64            // how often heat has been halved
	coldest    uint64            // a lower bound on the heat of the place to give up next
}

const (
	// A candidate needs at least this many requests, so that chance repeats cause no churn.
	leastToEnter = 4

	// These are for each place. Heat halves after that many requests.
	candidatesPerPlace = 16
	halfLifePerPlace   = 128

	candidatesInBucket = 4
)

type placeKey struct {
	series *store
	value  string
}

// A place is the right of one value in one series to a group of its own.
type place struct {
	placeKey
	requests atomic.Uint64
	faded    uint64 // the part of requests that no longer counts as heat
}

// heat is the number of requests, with the older ones counting for less.
func (p *place) heat() uint64 { return p.requests.Load() - p.faded }

// A candidate counts a value that has no place. Other values wear the count down, so it is never
// more than the truth.
type candidate struct {
	hash, heat uint32
}

// An admission is the answer to a value that asks for a place.
type admission struct {
	place   *place // nil if it gets none
	late    bool   // it is new, and may have been turned away before
	evicted *place // whose requests must now be moved to "other"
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
	if p := b.places[placeKey{series, value}]; p != nil {
		return admission{place: p}
	}
	if len(b.leaving) > 0 && b.leaving[placeKey{series, value}] {
		return admission{}
	}
	if len(b.places) < b.limit {
		return admission{place: b.newPlace(series, value), late: b.candidates != nil}
	}

	b.requests.Add(1)
	b.fade()
	c := b.countCandidate(hashOf(series.key, value))
	if c == nil || c.heat < leastToEnter || uint64(c.heat) <= 2*b.coldest {
		return admission{}
	}
	evicted := b.nextToGo()
	b.coldest = evicted.heat()
	if uint64(c.heat) <= 2*b.coldest {
		return admission{}
	}
	delete(b.places, evicted.placeKey)
	b.leaving[evicted.placeKey] = true
	p := b.newPlace(series, value)
	p.requests.Store(uint64(c.heat))
	*c = candidate{}
	return admission{place: p, late: true, evicted: evicted}
}

// release lets an evicted value compete again, now that its requests have been moved.
func (b *busiest) release(evicted *place) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.leaving, evicted.placeKey)
}

func (b *busiest) newPlace(series *store, value string) *place {
	p := &place{placeKey: placeKey{series, strings.Clone(value)}} // it may be part of a longer string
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
	for i := range b.candidates {
		b.candidates[i].heat >>= halvings
	}
}

// countCandidate counts a request of a value without a place, and returns its candidate. If its bucket
// is full of others, it takes a request off the weakest of them instead and returns nil.
func (b *busiest) countCandidate(hash uint64) *candidate {
	const leastCandidates = 1024
	if b.candidates == nil {
		b.candidates = make([]candidate, max(candidatesPerPlace*b.limit, leastCandidates))
	}
	buckets := uint64(len(b.candidates) / candidatesInBucket)
	bucket := b.candidates[(hash>>32)*buckets>>32*candidatesInBucket:][:candidatesInBucket]
	weakest := &bucket[0]
	for i := range bucket {
		c := &bucket[i]
		if c.hash == uint32(hash) {
			c.heat++
			return c
		}
		if c.heat < weakest.heat {
			weakest = c
		}
	}
	if weakest.heat > 1 {
		weakest.heat--
		return nil
	}
	*weakest = candidate{uint32(hash), 1}
	return weakest
}

// hashOf is FNV-1a with a last step that mixes the high bits. Unlike hash/maphash, it gives the same
// result in every process, and unlike hash/fnv, it takes strings.
func hashOf(series seriesKey, value string) uint64 {
	const offset, prime, goldenRatio = 14695981039346656037, 1099511628211, 0x9e3779b97f4a7c15
	hash := uint64(offset) + uint64(series.kind)
	for _, s := range [...]string{series.op, series.model, value} {
		for i := range len(s) {
			hash = (hash ^ uint64(s[i])) * prime
		}
		hash *= prime
	}
	return (hash ^ hash>>32) * goldenRatio
}
