package latencyui

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A phase is some minutes in which each request is bad with the same chance.
type phase struct {
	minutes  int
	qps      int
	badShare float64
}

var historyStart = time.Date(2026, 3, 9, 14, 0, 0, 0, time.UTC)

func drawHistory(seed uint64, allowed float64, phases ...phase) history {
	random := rand.New(rand.NewPCG(seed, 1))
	h, at := history{allowed: allowed}, historyStart
	for _, p := range phases {
		for range p.minutes * 6 {
			s := step{from: at, to: at.Add(10 * time.Second), total: uint64(p.qps) * 10}
			for range s.total {
				if random.Float64() < p.badShare {
					s.bad++
				}
			}
			h.steps, at = append(h.steps, s), s.to
		}
	}
	return h
}

func TestEpisodesInNoisyHistories(t *testing.T) {
	const runs = 100
	minute := func(n int) time.Time { return historyStart.Add(time.Duration(n) * time.Minute) }
	near := func(t time.Time, n int) bool { return t.Sub(minute(n)).Abs() <= 30*time.Second }
	for _, c := range []struct {
		name       string
		allowed    float64
		phases     []phase
		missedFrom time.Time
		right      func(e episode, found bool) bool
		atLeast    int
	}{
		{
			"a service that spends 80% of its budget has none", 0.01, []phase{{60, 10, 0.008}}, time.Time{},
			func(_ episode, found bool) bool { return !found }, 100,
		},
		{
			"an outage amid everyday failures is dated and over", 0.01, []phase{{20, 10, 0.005}, {2, 10, 0.5}, {3, 10, 0.005}}, time.Time{},
			func(e episode, _ bool) bool {
				return near(e.from, 20) && near(e.to, 22) && e.state == over && !e.fromTheStart
			}, 97,
		},
		{
			"a slight miss that goes on is never over", 0.001, []phase{{30, 10, 0.003}}, minute(25),
			func(e episode, found bool) bool { return !found || e.state != over }, 98,
		},
		{
			"a small incident is not hidden by a large one before it", 0.001, []phase{{5, 10, 0}, {2, 10, 0.9}, {20, 10, 0}, {3, 10, 0.05}}, time.Time{},
			func(e episode, _ bool) bool { return near(e.from, 27) && e.state != over }, 98,
		},
		{
			"an outage that eases but does not end keeps its beginning", 0.001, []phase{{5, 10, 0}, {2, 10, 0.9}, {10, 10, 0.04}}, time.Time{},
			func(e episode, _ bool) bool { return near(e.from, 5) && e.state != over }, 98,
		},
		{
			"silence after an outage is no recovery", 0.01, []phase{{5, 10, 0}, {2, 10, 0.5}, {20, 0, 0}}, time.Time{},
			func(e episode, found bool) bool { return found && e.state == unclear }, 100,
		},
	} {
		right := 0
		for seed := range uint64(runs) {
			if c.right(drawHistory(seed, c.allowed, c.phases...).latestEpisode(c.missedFrom)) {
				right++
			}
		}
		t.Logf("%d of %d: %s", right, runs, c.name)
		assert.GreaterOrEqual(t, right, c.atLeast, c.name)
	}
}
