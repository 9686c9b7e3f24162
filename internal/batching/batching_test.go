package batching

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/inferlat/inferlat/internal/seeded"
)

func schedulerOf(limits Limits, sequences ...Sequence) *Scheduler {
	s := &Scheduler{Limits: limits}
	for i, seq := range sequences {
		seq.ID = i
		s.Add(&seq)
	}
	return s
}

// drain returns each step until the scheduler is idle.
func drain(s *Scheduler) []Step {
	var steps []Step
	for !s.Idle() {
		steps = append(steps, s.Plan())
		s.Finish(func(*Sequence) {})
	}
	return steps
}

func TestSteps(t *testing.T) {
	for name, c := range map[string]struct {
		limits    Limits
		sequences []Sequence
		want      []Step
	}{
		"a prompt gives the first token, and each step one more": {
			Limits{}, []Sequence{{Input: 10, Output: 3}},
			[]Step{{0, 10, 0}, {1, 0, 11}, {1, 0, 12}},
		},
		"cached tokens are read but not handled": {
			Limits{}, []Sequence{{Input: 10, Cached: 6, Output: 2}},
			[]Step{{0, 4, 0}, {1, 0, 11}},
		},
		"a prompt gets the room that decoding leaves": {
			Limits{StepTokens: 4}, []Sequence{{Input: 2, Output: 3}, {Input: 7, Output: 1}},
			[]Step{{0, 4, 0}, {1, 3, 3}, {1, 2, 4}},
		},
		"a sequence waits for a place": {
			Limits{Sequences: 1}, []Sequence{{Input: 5, Output: 2}, {Input: 3, Output: 1}},
			[]Step{{0, 5, 0}, {1, 0, 6}, {0, 3, 0}},
		},
		"the newest sequence is preempted, and computed again": {
			Limits{KVTokens: 12}, []Sequence{{Input: 5, Output: 3}, {Input: 5, Output: 3}},
			[]Step{{0, 10, 0}, {2, 0, 12}, {1, 0, 7}, {0, 7, 0}},
		},
		"a shared prefix is held once": {
			Limits{KVTokens: 12}, []Sequence{{Input: 10, Cached: 8, Output: 1}, {Input: 10, Cached: 8, Output: 1}, {Input: 10, Cached: 7, Output: 1}},
			[]Step{{0, 4, 0}, {0, 3, 0}},
		},
		"one that is larger than the cache runs alone": {
			Limits{KVTokens: 4}, []Sequence{{Input: 9, Output: 2}, {Input: 1, Output: 1}},
			[]Step{{0, 9, 0}, {1, 0, 10}, {0, 1, 0}},
		},
	} {
		assert.Equal(t, c.want, drain(schedulerOf(c.limits, c.sequences...)), name)
	}
}

func TestRemoveFreesAPlaceWhereverTheSequenceIs(t *testing.T) {
	s := &Scheduler{Limits: Limits{Sequences: 2, KVTokens: 30, StepTokens: 8}}
	decoding, prefilling, waiting := &Sequence{Input: 4, Output: 9}, &Sequence{Input: 20, Output: 9}, &Sequence{Input: 4, Output: 9}
	for _, seq := range []*Sequence{decoding, prefilling, waiting, {Input: 30, Output: 1}} {
		s.Add(seq)
	}
	s.Plan()
	s.Finish(func(*Sequence) {})
	s.Plan()
	for _, seq := range []*Sequence{decoding, prefilling, waiting, decoding} {
		s.Remove(seq)
	}
	s.Finish(func(*Sequence) { t.Error("a removed sequence got a token") })
	assert.Equal(t, []Step{{0, 8, 0}, {0, 8, 0}, {0, 8, 0}, {0, 6, 0}}, drain(s))
}

func TestSkippingGivesTheSameStepsAndLimitsHold(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		limits := Limits{
			Sequences:  rapid.IntRange(0, 6).Draw(t, "sequences"),
			KVTokens:   rapid.SampledFrom([]int{0, 70, 100, 200}).Draw(t, "kv"),
			StepTokens: rapid.IntRange(0, 20).Draw(t, "step"),
		}
		sequences := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Sequence {
			return Sequence{
				Input:  rapid.IntRange(1, 40).Draw(t, "input"),
				Cached: rapid.SampledFrom([]int{0, 8}).Draw(t, "cached"),
				Output: rapid.IntRange(1, 30).Draw(t, "output"),
			}
		}), 1, 15).Draw(t, "all")

		var want []Step
		tokens := make([]int, len(sequences))
		for s := schedulerOf(limits, sequences...); !s.Idle(); {
			step := s.Plan()
			want = append(want, step)
			require.Positive(t, step.Decoding+step.Prefill)
			require.True(t, limits.StepTokens == 0 || step.Decoding+step.Prefill <= limits.StepTokens)
			require.True(t, limits.Sequences == 0 || s.running() <= limits.Sequences)
			require.GreaterOrEqual(t, s.free(), int64(0))
			s.Finish(func(seq *Sequence) {
				tokens[seq.ID]++
				require.Equal(t, tokens[seq.ID], seq.Produced)
			})
		}
		for i, seq := range sequences {
			require.Equal(t, seq.Output, tokens[i])
		}

		var got []Step
		s := schedulerOf(limits, sequences...)
		for !s.Idle() {
			step, repeats := s.Plan(), s.Repeats()
			for range repeats {
				got = append(got, step)
				step.Context += step.Decoding
			}
			s.Skip(repeats, func(*Sequence) {})
		}
		require.Equal(t, want, got)
		require.Equal(t, [3]int64{}, [3]int64{s.context, s.reserved, s.shared}, "the cache is empty again")
	})
}

func BenchmarkAFullBatch(b *testing.B) {
	s := &Scheduler{Limits: Limits{Sequences: 256, KVTokens: 400_000, StepTokens: 2048}}
	for i := 0; b.Loop(); i++ {
		s.Add(&Sequence{Input: 200 + i*37%1600, Output: 20 + i*53%400})
		for len(s.waiting) > 0 {
			s.Plan()
			s.Skip(s.Repeats(), func(*Sequence) {})
		}
	}
}
