// Package gate_test sets the adaptive gate beside fixed limits and failsafe-go's adaptive limiter, on
// simulated engines in fake time.
package gate_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	seeds  = flag.Int("seeds", 3, "how many runs of each case to average")
	peers  = flag.Bool("peers", false, "run failsafe-go and 16 slots for every seed, and not only for the first")
	search = flag.Bool("search", false, "search for each service's capacity and best fixed limits, which takes minutes")
)

// An overload is twice the capacity from a cold start, with the prompts doubling halfway. Goodput is
// measured from a minute after each of those two events until the next.
const (
	phase    = 4 * time.Minute
	settling = time.Minute
)

// goodputs are the means of some overloads: before the prompts double, 1 to 4 minutes after, and 1 to 2.
type goodputs struct{ before, after, soonAfter float64 }

func (s service) overload(t *testing.T, p policy, seeds int) (mean goodputs) {
	for seed := range uint64(seeds) {
		o := s.run(t, p, trial{qps: 2 * s.capacity, length: 2 * phase, seed: seed + 1, promptsDoubleAt: phase})
		mean.before += o.goodput(settling, phase) / float64(seeds)
		mean.after += o.goodput(phase+settling, 2*phase) / float64(seeds)
		mean.soonAfter += o.goodput(phase+settling, phase+2*settling) / float64(seeds)
	}
	return mean
}

func (g goodputs) of(best goodputs) goodputs {
	return goodputs{g.before / best.before, g.after / best.after, g.soonAfter / best.soonAfter}
}

func (g goodputs) String() string {
	return fmt.Sprintf("%3.0f%% %3.0f%% %3.0f%%", 100*g.before, 100*g.soonAfter, 100*g.after)
}

func TestAtTwiceTheCapacity(t *testing.T) {
	t.Log("Goodput as a share of the best fixed limit's: before the prompts double, 1 to 2 minutes after, and 1 to 4 minutes after.")
	for _, s := range services {
		t.Run(s.name, func(t *testing.T) {
			best := s.overload(t, fixed(s.best[0]), *seeds)
			if s.best[1] != s.best[0] {
				doubled := s.overload(t, fixed(s.best[1]), *seeds)
				best.after, best.soonAfter = doubled.after, doubled.soonAfter
			}
			peerSeeds := 1
			if *peers {
				peerSeeds = *seeds
			}
			ours := s.overload(t, adaptive, *seeds).of(best)
			t.Logf("adaptive %v | failsafe-go %v | 16 slots %v", ours,
				s.overload(t, failsafe, peerSeeds).of(best), s.overload(t, fixed(16), peerSeeds).of(best))

			// The target is 90%. Goroutines that wake at the same instant run in any order, so the mean
			// of three runs varies by a few points, and more over a single minute. The staircase's best
			// limit is the last before a stair, and the gate, which keeps a margin, gets about 87% there.
			least := 0.85
			if strings.HasPrefix(s.name, "staircase") {
				least = 0.8
			}
			assert.Greater(t, ours.before, least)
			assert.Greater(t, ours.after, least)
			assert.Greater(t, ours.soonAfter, least-0.07)
		})
	}
}

func TestBelowCapacity(t *testing.T) {
	for _, s := range services {
		var sent, rejected int
		for seed := range uint64(*seeds) {
			o := s.run(t, adaptive, trial{qps: 0.8 * s.healthy, length: 10 * time.Minute, seed: seed + 1})
			sent, rejected = sent+o.sent, rejected+o.rejected
		}
		t.Logf("%s: %d of %d rejected", s.name, rejected, sent)
		assert.Less(t, float64(rejected), 0.001*float64(sent), s.name)
	}
}

// TestFindTheReferences prints the figures that each service is listed with.
func TestFindTheReferences(t *testing.T) {
	if !*search {
		t.Skip("it needs -search")
	}
	for _, s := range services {
		t.Run(s.name, func(t *testing.T) {
			var most goodputs
			var best [2]int
			for slots := max(min(s.best[0], s.best[1])*2/3, 2); slots <= max(s.best[0], s.best[1])*3/2; slots += max(slots/8, 1) {
				g := s.overload(t, fixed(slots), *seeds)
				if g.before > most.before {
					most.before, best[0] = g.before, slots
				}
				if g.after > most.after {
					most.after, best[1] = g.after, slots
				}
			}
			listed := [2]float64{s.overload(t, fixed(s.best[0]), *seeds).before, s.overload(t, fixed(s.best[1]), *seeds).after}
			t.Logf("capacity %.2f; the best limits are %v, and the listed %v get %.1f%% and %.1f%% of their goodput",
				most.before, best, s.best, 100*listed[0]/most.before, 100*listed[1]/most.after)
			for share := 1.0; share > 0.1; share -= 0.1 {
				o := s.run(t, ungated, trial{qps: share * s.capacity, length: 10 * time.Minute, seed: 9})
				if float64(len(o.goodEnds)) >= 0.99*float64(o.sent) {
					t.Logf("healthy at %.1f", share*s.capacity)
					break
				}
			}
		})
	}
}
