package admit

import (
	"cmp"
	"container/list"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/span"
)

// Gate hands out slots. Make one with [New], and do not copy it. Any number of goroutines may use it.
type Gate struct {
	isReady      func() bool
	opened       atomic.Bool // isReady has returned true
	queue        int         // Config.Queue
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
	meanHold  time.Duration                  // how long a slot is held, averaged over the last holdSamples releases
	releases  int                            // counted up to holdSamples
	jobs      map[*Ticket]context.CancelFunc // deferred work that has yet to call back
	noJobs    chan struct{}                  // closed once the gate is shut down and jobs is empty
}

// A lane holds the waiters of one priority, oldest first.
type lane struct {
	Tier
	rank    int // its index in Gate.lanes
	waiters list.List
}

// holdSamples is about how many of the latest requests the gate's moving averages cover.
const holdSamples = 32

// New returns a gate, or an error that names what is wrong with cfg. It starts no goroutine.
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
		g.lanes[i] = lane{Tier: tier, rank: i}
	}
	g.deferredLane = &g.lanes[len(cfg.Tiers)]
	*g.deferredLane = lane{Tier: Tier{MaxWait: cfg.DeferredWait}, rank: len(cfg.Tiers)}
	g.opened.Store(cfg.Ready == nil)
	return g, nil
}

// Enter asks for a slot on behalf of the request in ctx, and returns at once. Follow it with
// [Ticket.Do], or with [Ticket.Wait] and [Ticket.Release]. An unknown or empty tier name means
// the lowest tier.
func (g *Gate) Enter(ctx context.Context, tier string) *Ticket {
	t := &Ticket{gate: g, ctx: ctx, lane: g.laneOf(tier)}
	t.tier = &t.lane.Tier
	t.class = t.tier.Name
	span.FromContext(ctx).SetClass(t.tier.Name)
	open := g.pollReady()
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
		t.settle(finished, ctx.Err())
	case !open || g.closed:
		g.refuse(t, ErrClosed, now)
	case g.inUse < g.slots:
		g.grant(t, now)
	case g.depth() < g.queueLimit():
		g.enqueue(t, now)
	default:
		g.enterFullQueue(t, now)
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
	open := g.pollReady()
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

// pollReady reports whether Config.Ready has ever held, and calls it if it has not yet.
func (g *Gate) pollReady() bool {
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

// depth counts the waiters of all tiers, without deferred work.
func (g *Gate) depth() int { return g.ahead(g.deferredLane.rank) }

// queueLimit returns how many requests may wait. It is negative if none may.
func (g *Gate) queueLimit() int { return cmp.Or(g.queue, 2*g.slots) }

// enterFullQueue gives t the place of the newest waiter of the lowest tier under its own, and refuses
// that waiter. If there is none, it refuses t.
func (g *Gate) enterFullQueue(t *Ticket, now time.Time) {
	for i := g.deferredLane.rank - 1; i > t.lane.rank; i-- {
		newest := g.lanes[i].waiters.Back()
		if newest != nil {
			evicted := newest.Value.(*Ticket)
			evicted.outranked = true
			g.refuse(evicted, ErrFull, now)
			g.enqueue(t, now)
			return
		}
	}
	t.outranked = g.depth() > 0 && t.lane.waiters.Len() == 0
	g.refuse(t, ErrFull, now)
}

func (g *Gate) enqueue(t *Ticket, now time.Time) {
	t.state = waiting
	t.err = nil
	t.deadline = now.Add(g.maxWait(t.lane))
	t.settled = make(chan struct{})
	t.element = t.lane.waiters.PushBack(t)
}

// waitCap bounds the waits that are computed, so that rounding one up or adding it to a time cannot overflow.
const waitCap = time.Duration(math.MaxInt64 / 2)

// maxWait returns how long a request may wait in a lane.
func (g *Gate) maxWait(l *lane) time.Duration {
	wait := l.MaxWait
	if l == g.deferredLane {
		return wait
	}
	if g.scaleWaits {
		wait = min(nanos.Round(float64(wait)*max(g.meanHold.Seconds(), 1)), waitCap)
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
	t.settle(finished, refusal)
	if g.inUse >= g.slots {
		refusal.EstimatedWait = g.estimateWait(g.ahead(t.lane.rank+1)+1, now)
	}
}

// leave gives up t's slot or its place in the queue. A later Wait returns err.
func (g *Gate) leave(t *Ticket, err error) {
	switch t.state {
	case waiting:
		t.settle(finished, err)
	case holding:
		now := time.Now()
		t.settle(finished, err)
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
		waiters := &g.lanes[i].waiters
		for g.inUse < g.slots && waiters.Len() > 0 {
			t := waiters.Front().Value.(*Ticket)
			switch {
			case t.ctx.Err() != nil:
				t.settle(finished, t.ctx.Err())
			case now.After(t.deadline):
				g.refuse(t, ErrExpired, now)
			default:
				g.grant(t, now)
			}
		}
	}
}

// estimateWait returns the wait at a position in the queue, given that a slot comes free every
// hold/slots. Every running request has held its slot at least since the last grant, so that time stands
// in for the mean hold where it is longer: before the first release, and during a stall.
func (g *Gate) estimateWait(position int, now time.Time) time.Duration {
	hold := max(g.meanHold, now.Sub(g.lastGrant))
	releases := position + max(0, g.inUse-g.slots)
	return min(nanos.Round(float64(hold)*float64(releases)/float64(g.slots)), waitCap)
}
