package admit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// Config describes a [Gate]. It needs Slots or Objectives.
type Config struct {
	// Slots is the number of requests that may run at once. With Objectives it is the most that
	// the gate may choose, and 0 means 1,000.
	Slots int

	// Objectives make the gate adaptive: it aims at the most requests a second that are within their
	// budgets. It starts with all of Slots, cuts them when the load makes requests late, and raises them
	// again when there is room. It reads each request's times and tokens from the request's context.
	// It also keeps each wait under a quarter of any budget that the wait counts against.
	//
	// The gate uses an objective's measure, budget and choice of requests, but not its Target. It
	// ignores availability objectives, and needs at least one other.
	Objectives []slo.Objective

	// Queue is the number of requests that may wait. Zero means twice the slots, also after a resize,
	// and a negative number means none.
	//
	// A request that finds the queue full takes the place of the newest waiter of the lowest tier
	// under its own, and is refused if there is none. A request that loses out to higher tiers
	// alone, because one takes its place or they hold them all, gets its tier's action at once.
	Queue int

	// Tiers lists the priorities, highest first. The default is [DefaultTiers].
	Tiers []Tier

	// ScaleWaits multiplies each tier's MaxWait by the seconds for which requests have lately held
	// their slots: with requests of 10 s, 200 ms becomes 2 s. It never shortens a wait.
	ScaleWaits bool

	// Ready keeps the gate closed until it first returns true, and is not called after that.
	// It may be called from several goroutines at once. Nil opens the gate at once.
	Ready func() bool

	// Deferred is the number of deferred requests that may wait, 100 by default, and
	// DeferredWait is how long each may, a minute by default. They get the slots that no
	// other request wants.
	Deferred     int
	DeferredWait time.Duration
}

// Tier is a priority, with its longest wait and what happens after it.
type Tier struct {
	Name    string
	MaxWait time.Duration // must be positive
	Then    Action
}

// Action is what happens to a request that has waited as long as its tier allows.
type Action int

// Degrade and Defer become Reject when the caller has given no way to carry them out.
const (
	Reject  Action = iota // refuse it
	Degrade               // run its fallback, such as a lighter model, without a slot
	Defer                 // let the caller go, run it later, and call back
)

// String returns "reject", "degrade" or "defer".
func (a Action) String() string {
	if a < Reject || a > Defer {
		return fmt.Sprintf("action(%d)", int(a))
	}
	return [...]string{"reject", "degrade", "defer"}[a]
}

// The names of the default tiers.
const (
	P0 = "P0"
	P1 = "P1"
	P2 = "P2"
)

// DefaultTiers returns P0, which waits 50 ms and is then rejected; P1, 200 ms and then
// degraded; and P2, 500 ms and then deferred.
func DefaultTiers() []Tier {
	return []Tier{
		{P0, 50 * time.Millisecond, Reject},
		{P1, 200 * time.Millisecond, Degrade},
		{P2, 500 * time.Millisecond, Defer},
	}
}

// The reasons for a refusal. They come wrapped in a [RefusedError].
var (
	ErrFull    = errors.New("admit: the queue is full")
	ErrExpired = errors.New("admit: no slot came free within the longest wait")
	ErrClosed  = errors.New("admit: the gate is closed") // not ready yet, or shut down
)

// ErrDeferred is how [Ticket.Do] says that the work will run later. It does not fail a request.
var ErrDeferred error = deferredError{}

type deferredError struct{}

func (deferredError) Error() string         { return "admit: deferred" }
func (deferredError) Outcome() span.Outcome { return span.OK }

// RefusedError says why a request got no slot, and how long a new one could expect to wait.
type RefusedError struct {
	Reason        error // ErrFull, ErrExpired or ErrClosed
	EstimatedWait time.Duration
}

// Error gives the reason and the estimated wait.
func (e *RefusedError) Error() string {
	if e.EstimatedWait < time.Millisecond {
		return fmt.Sprint(e.Reason)
	}
	return fmt.Sprintf("%v (estimated wait %v)", e.Reason, e.EstimatedWait.Round(time.Millisecond))
}

// Unwrap returns the reason.
func (e *RefusedError) Unwrap() error { return e.Reason }

// Outcome makes a request that fails with e count as rejected.
func (e *RefusedError) Outcome() span.Outcome { return span.Rejected }

const maxSlots = 1_000_000

func checkSlots(n int) error {
	if n < 1 || n > maxSlots {
		return fmt.Errorf("admit: %d slots, want 1 to %d", n, maxSlots)
	}
	return nil
}

func (c Config) withDefaults() Config {
	if len(c.Objectives) > 0 {
		c.Slots = cmp.Or(c.Slots, defaultCeiling)
	}
	c.Deferred = cmp.Or(c.Deferred, 100)
	c.DeferredWait = cmp.Or(c.DeferredWait, time.Minute)
	if len(c.Tiers) == 0 {
		c.Tiers = DefaultTiers()
	}
	return c
}

func (c Config) check() error {
	if c.Deferred < 0 {
		return fmt.Errorf("admit: Deferred is %d, want 0 or more", c.Deferred)
	}
	if c.DeferredWait < 0 {
		return fmt.Errorf("admit: DeferredWait is %v, want 0 or more", c.DeferredWait)
	}
	for i, t := range c.Tiers {
		switch {
		case t.Name == "":
			return fmt.Errorf("admit: Tiers[%d] has no name", i)
		case slices.ContainsFunc(c.Tiers[:i], func(u Tier) bool { return u.Name == t.Name }):
			return fmt.Errorf("admit: two tiers are named %q", t.Name)
		case t.MaxWait <= 0:
			return fmt.Errorf("admit: tier %q has MaxWait %v, want more than 0", t.Name, t.MaxWait)
		case t.Then < Reject || t.Then > Defer:
			return fmt.Errorf("admit: tier %q has action %d, want Reject, Degrade or Defer", t.Name, t.Then)
		}
	}
	for _, o := range c.Objectives {
		if err := o.Validate(); err != nil {
			return fmt.Errorf("admit: %w", err)
		}
	}
	if len(c.Objectives) > 0 && len(latencyObjectives(c.Objectives)) == 0 {
		return errors.New("admit: Objectives has only availability, want one with a latency budget")
	}
	return checkSlots(c.Slots)
}
