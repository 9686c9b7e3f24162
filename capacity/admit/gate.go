package admit

import (
	"container/list"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/span"
)

// Gate hands out slots. Make one with [New], and do not copy it. Any number of goroutines may use it.
type Gate struct {
	isReady      func() bool
	opened       atomic.Bool // isReady has returned true
	queue        int
	maxDeferred  int
	scaleWaits   bool
	adaptive     *adaptive // nil if the slots are fixed
	lanes        []lane    // one for each tier, highest first, then one for deferred work
	deferredLane *lane

	mu        sync.Mutex
	slots     int
	inUse     int
	closed    bool
	lastGrant time.Time
	meanHold  time.Duration // how long a slot is held, averaged over the last holdSamples releases
	releases  int           // counted up to holdSamples
	jobs      map[*Ticket]context.CancelFunc
	noJobs    chan struct{} // closed once the gate is shut down and jobs is empty
}

// lane is the waiters of one priority, oldest first.
type lane struct {
	Tier
	rank    int
	waiters list.List
}

const holdSamples = 32

// New returns a gate. It starts no goroutine.
func New(cfg Config) (*Gate, error) {
	cfg = cfg.withDefaults()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	g := &Gate{
		isReady: cfg.Ready, queue: cfg.Queue, maxDeferred: cfg.Deferred, slots: cfg.Slots, scaleWaits: cfg.ScaleWaits,
		lanes:  make([]lane, len(cfg.Tiers)+1),
		jobs:   map[*Ticket]context.CancelFunc{},
		noJobs: make(chan struct{}),
	}
	if len(cfg.Objectives) > 0 {
		g.adaptive = newAdaptive(cfg)
	}
	for i, tier := range cfg.Tiers {
		g.lanes[i].Tier, g.lanes[i].rank = tier, i
	}
	g.deferredLane = &g.lanes[len(cfg.Tiers)]
	g.deferredLane.MaxWait, g.deferredLane.rank = cfg.DeferredWait, len(cfg.Tiers)
	g.opened.Store(cfg.Ready == nil)
	return g, nil
}

// Enter asks for a slot on behalf of the request in ctx, and returns at once. Follow it with
// [Ticket.Do], or with [Ticket.Wait] and [Ticket.Release]. An unknown or empty tier name means
// the lowest tier.
func (g *Gate) Enter(ctx context.Context, tier string) *Ticket {
	t := &Ticket{gate: g, ctx: ctx, lane: g.laneOf(tier)}
	t.tier, t.class = &t.lane.Tier, t.lane.Name
	span.FromContext(ctx).SetClass(t.tier.Name)
	open := g.open()
	t.stage = span.Time(ctx, span.Queue)

	g.mu.Lock()
	now := time.Now()
	if g.adaptive != nil {
		g.adaptive.arrived(t, g.inUse >= g.slots, g.meanHold, now)
		g.slots = g.adaptive.slots()
		g.dispatch(now)
	}
	switch {
	case ctx.Err() != nil:
		t.settle(over, ctx.Err())
	case !open || g.closed:
		g.refuse(t, ErrClosed, now)
	case g.inUse < g.slots:
		g.grant(t, now)
	case g.makeRoom(t.lane, now):
		g.enqueue(t, now)
	default:
		t.outranked = g.depth() > 0 && t.lane.waiters.Len() == 0
		g.refuse(t, ErrFull, now)
	}
	settled := t.state != waiting
	g.mu.Unlock()

	if settled {
		t.stage.End()
	}
	return t
}

// Ready reports whether the gate takes requests: Config.Ready has held, and the gate has not
// been shut down. It suits a readiness probe.
func (g *Gate) Ready() bool {
	open := g.open()
	g.mu.Lock()
	defer g.mu.Unlock()
	return open && !g.closed
}

// Resize changes the number of slots. After a cut, requests that run or wait keep their
// places, and nothing is admitted until fewer than slots are running. For an adaptive
// gate it sets the most slots that the gate may choose.
func (g *Gate) Resize(slots int) error {
	if err := checkSlots(slots); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.slots = slots
	if g.adaptive != nil {
		g.adaptive.ceiling = slots
		g.slots = g.adaptive.slots()
	}
	g.dispatch(time.Now())
	return nil
}

// RegisterGauges registers queue_depth, slots_in_use, slots and deferred_depth. With a
// latency.Recorder, call gate.RegisterGauges(rec.RegisterGauge).
func (g *Gate) RegisterGauges(register func(name string, read func() float64)) {
	gauge := func(name string, read func() int) {
		register(name, func() float64 {
			g.mu.Lock()
			defer g.mu.Unlock()
			return float64(read())
		})
	}
	gauge("queue_depth", g.depth)
	gauge("slots_in_use", func() int { return g.inUse })
	gauge("slots", func() int { return g.slots })
	gauge("deferred_depth", g.deferredLane.waiters.Len)
}

func (g *Gate) open() bool {
	if !g.opened.Load() && g.isReady() {
		g.opened.Store(true)
	}
	return g.opened.Load()
}

func (g *Gate) laneOf(tier string) *lane {
	lowest := g.deferredLane.rank - 1
	for i := range lowest {
		if g.lanes[i].Name == tier {
			return &g.lanes[i]
		}
	}
	return &g.lanes[lowest]
}

// The methods below need g.mu.

// ahead counts the waiters in the lanes above rank.
func (g *Gate) ahead(rank int) int {
	n := 0
	for i := range rank {
		n += g.lanes[i].waiters.Len()
	}
	return n
}

func (g *Gate) depth() int { return g.ahead(g.deferredLane.rank) }

// makeRoom reports whether the queue has a place in l, if need be at a lower tier's cost.
func (g *Gate) makeRoom(l *lane, now time.Time) bool {
	limit := g.queue
	if limit == 0 {
		limit = 2 * g.slots
	}
	if g.depth() < limit {
		return true
	}
	for i := g.deferredLane.rank - 1; i > l.rank; i-- {
		if newest := g.lanes[i].waiters.Back(); newest != nil {
			t := newest.Value.(*Ticket)
			t.outranked = true
			g.refuse(t, ErrFull, now)
			return true
		}
	}
	return false
}

func (g *Gate) enqueue(t *Ticket, now time.Time) {
	t.state, t.err = waiting, nil
	t.deadline = now.Add(g.maxWait(t.lane))
	t.settled = make(chan struct{})
	t.place = t.lane.waiters.PushBack(t)
}

// maxWait returns how long a request may wait in a lane.
func (g *Gate) maxWait(l *lane) time.Duration {
	wait := l.MaxWait
	if l == g.deferredLane {
		return wait
	}
	if g.scaleWaits {
		wait = time.Duration(min(float64(wait)*max(g.meanHold.Seconds(), 1), math.MaxInt64/2))
	}
	if g.adaptive != nil {
		wait = min(wait, g.adaptive.longestWait())
	}
	return wait
}

func (g *Gate) grant(t *Ticket, now time.Time) {
	if g.adaptive != nil {
		g.adaptive.granted(t, g.inUse, now)
	}
	g.inUse++
	g.lastGrant, t.granted = now, now
	t.settle(holding, nil)
}

func (g *Gate) refuse(t *Ticket, reason error, now time.Time) {
	refusal := &RefusedError{Reason: reason}
	t.settle(over, refusal)
	if g.inUse >= g.slots {
		refusal.EstimatedWait = g.estimate(g.ahead(t.lane.rank+1)+1, now)
	}
}

// leave gives up t's slot or its place in the queue. A later Wait returns err.
func (g *Gate) leave(t *Ticket, err error) {
	switch t.state {
	case waiting:
		t.settle(over, err)
	case holding:
		now := time.Now()
		t.settle(over, err)
		if g.adaptive != nil {
			g.adaptive.released(t, g.inUse, g.meanHold, now)
			g.slots = g.adaptive.slots()
		}
		g.inUse--
		g.releases = min(g.releases+1, holdSamples)
		g.meanHold += (now.Sub(t.granted) - g.meanHold) / time.Duration(g.releases)
		g.dispatch(now)
	}
}

// dispatch gives free slots to waiters. It passes over those whose time is up or whose caller
// has left, even if their own goroutines have yet to notice.
func (g *Gate) dispatch(now time.Time) {
	for i := range g.lanes {
		for waiters := &g.lanes[i].waiters; g.inUse < g.slots && waiters.Len() > 0; {
			switch t := waiters.Front().Value.(*Ticket); {
			case t.ctx.Err() != nil:
				t.settle(over, t.ctx.Err())
			case now.After(t.deadline):
				g.refuse(t, ErrExpired, now)
			default:
				g.grant(t, now)
			}
		}
	}
}

// estimate is the wait at a position: a slot comes free every hold/slots. Every holder has had
// its slot since the last grant, which bounds the hold before any release and during a stall.
func (g *Gate) estimate(position int, now time.Time) time.Duration {
	hold := max(g.meanHold, now.Sub(g.lastGrant))
	releases := position + max(0, g.inUse-g.slots)
	return time.Duration(min(float64(hold)*float64(releases)/float64(g.slots), math.MaxInt64/2))
}
