package diagnose_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// usual is a healthy service at 40% of its capacity: a request takes 120 ms on average.
func usual(edit func(*service)) service {
	s := service{Simulation: latencytest.Simulation{Slots: 16, Gap: 5 * ms}, requests: 500, qps: 52, shape: brief, seed: 1}
	if edit != nil {
		edit(&s)
	}
	return s
}

type serveFunc = func(context.Context, *latencytest.Model, latencytest.Request) error

// after spends d in a stage before the model, in one request of every so many. With no name, it spends it in none.
func after(stage string, d time.Duration, every int64) serveFunc {
	var n atomic.Int64
	return func(ctx context.Context, s *latencytest.Model, req latencytest.Request) error {
		var timer *span.Stage
		if stage != "" {
			timer = span.Time(ctx, stage)
		}
		if n.Add(1)%every == 0 {
			time.Sleep(d)
		}
		timer.End()
		return s.Serve(ctx, req)
	}
}

// gated puts an admission gate before the model.
func gated(t *testing.T, cfg admit.Config) serveFunc {
	gate := sync.OnceValue(func() *admit.Gate { // made in the bubble
		g, err := admit.New(cfg)
		assert.NoError(t, err)
		return g
	})
	return func(ctx context.Context, s *latencytest.Model, req latencytest.Request) error {
		return gate().Enter(ctx, admit.P0).Do(admit.Work{Run: func(ctx context.Context) error { return s.Serve(ctx, req) }})
	}
}

// inBatches is a model that emits size tokens at once, as speculative decoding does.
func inBatches(size func() int) serveFunc {
	return func(ctx context.Context, _ *latencytest.Model, _ latencytest.Request) error {
		defer span.Time(ctx, span.Inference).End()
		for range 12 {
			time.Sleep(60 * ms)
			for range size() {
				span.FromContext(ctx).Chunk()
			}
		}
		return nil
	}
}

func objective(m slo.Measure, budget time.Duration) []slo.Objective {
	return []slo.Objective{{Name: "mine", Measure: m, Budget: slo.Budget{Base: budget}, Target: 0.99}}
}

func TestEachFaultComesFirst(t *testing.T) {
	slow.Test(t)
	type want = []diagnose.Rule
	for name, c := range map[string]struct {
		fault func(*service)
		want  want // all the findings, in order
		stage string
	}{
		"slow retrieval":             {func(s *service) { s.serve = after("retrieval", 300*ms, 1) }, want{diagnose.SlowStage}, "retrieval"},
		"slow retrieval in the tail": {func(s *service) { s.serve = after("retrieval", time.Second, 33) }, want{diagnose.SlowStage}, "retrieval"},
		"time in no stage":           {func(s *service) { s.serve = after("", 300*ms, 1) }, want{diagnose.SlowStage}, span.Other},
		"slow tokenizer":             {func(s *service) { s.Preprocess = 300 * ms }, want{diagnose.StarvedModel}, span.Preprocess},
		"slow work on both sides":    {func(s *service) { s.Preprocess, s.Postprocess = 70*ms, 80*ms }, want{diagnose.StarvedModel}, span.Postprocess},
		"a full queue that holds steady": {func(s *service) {
			s.serve = gated(t, admit.Config{Slots: 16, Queue: 60, Tiers: []admit.Tier{{Name: admit.P0, MaxWait: time.Minute}}})
			s.requests, s.qps, s.objectives = 2000, 200, objective(slo.TTFT, 250*ms)
		}, want{diagnose.ShedLoad, diagnose.QueueHigh}, ""},
		"a burst that has passed": {func(s *service) {
			s.rate = func(i int) float64 { return map[bool]float64{true: 50, false: 1}[i < 400] }
			s.requests = 600
		}, want{diagnose.QueueHigh, diagnose.MetByExclusion}, span.Queue},
		"overload": {func(s *service) { s.qps = 200 }, want{diagnose.QueueGrowing, diagnose.MetByExclusion}, span.Queue},
		"overload that has just begun": {func(s *service) {
			s.requests, s.rate = 2000, func(i int) float64 { return map[bool]float64{true: 4, false: 1}[i > 1500] }
		}, want{diagnose.QueueGrowing, diagnose.MetByExclusion}, span.Queue},
		"a slow model":  {func(s *service) { s.Prefill, s.qps = 400*time.Microsecond, 5 }, want{diagnose.SlowExecution}, span.Prefill},
		"slow decoding": {func(s *service) { s.Gap, s.qps, s.objectives = 40*ms, 5, objective(slo.TPOT, 25*ms) }, want{diagnose.SlowExecution}, span.Decode},
		"long prompts": {func(s *service) {
			s.shape = func(i int, req *latencytest.Request) {
				brief(i, req)
				if i%20 == 0 {
					req.InputTokens = 100_000
				}
			}
			s.qps = 20
		}, want{diagnose.LongPrompts}, span.Prefill},
		"a cold start": {func(s *service) { s.ColdStart, s.qps = 3*time.Second, 4 }, want{diagnose.ColdStarts}, ""},
		"a cold start with a queue behind it": {func(s *service) { s.ColdStart, s.requests = 4*time.Second, 2000 },
			want{diagnose.ColdStarts, diagnose.QueueHigh, diagnose.MetByExclusion}, ""},
		"a model that is loaded again and again": {func(s *service) { s.serve = after("load", time.Second, 10) }, want{diagnose.ColdStarts}, "load"},
		"stalls": {func(s *service) {
			s.Stall, s.qps, s.shape = time.Second, 5, nil
			s.requests, s.Gap = 100, ms
		}, want{diagnose.Stalls}, ""},
		"stalls in short answers": {func(s *service) {
			s.Stall, s.qps, s.shape = time.Second, 5, func(_ int, req *latencytest.Request) { req.OutputTokens = 6 }
		}, want{diagnose.Stalls}, ""},
		"short stalls that miss an objective": {func(s *service) {
			s.Stall, s.qps, s.objectives = 150*ms, 20, objective(slo.LongestGap, 100*ms)
		}, want{diagnose.Stalls}, ""},
		"a gate that sheds": {func(s *service) { s.qps, s.serve = 260, gated(t, admit.Config{Slots: 16, Queue: -1}) }, want{diagnose.ShedLoad, diagnose.MetByShedding}, ""},
		"a wait that the SLO leaves out": {func(s *service) { s.serve = after(span.Queue, 250*ms, 33) },
			want{diagnose.MetByExclusion, diagnose.QueueHigh}, span.Queue},
	} {
		t.Run(name, func(t *testing.T) {
			found := diagnose.Findings(usual(c.fault).run(t))
			require.Equal(t, c.want, rules(found), "%v", found)
			assert.Equal(t, c.stage, found[0].Stage)
			t.Log("\n", found[0])
		})
	}
}

func TestHealthyServicesHaveNoFindings(t *testing.T) {
	slow.Test(t)
	for name, edit := range map[string]func(*service){
		"at 40%":        nil,
		"at 80%":        func(s *service) { s.qps, s.requests = 104, 2000 },
		"nearly idle":   func(s *service) { s.qps = 0.1 },
		"rising load":   func(s *service) { s.rate = func(i int) float64 { return 0.2 + float64(i)/400 } },
		"no objectives": func(s *service) { s.objectives, s.Prefill, s.qps = []slo.Objective{}, 400*time.Microsecond, 5 },
		"unstreamed": func(s *service) {
			s.shape, s.Gap, s.objectives = unstreamed, 500*time.Microsecond, objective(slo.Total, time.Second)
		},
		"jitter, batching and a few errors": func(s *service) {
			s.Jitter, s.ErrorRate = 0.5, 0.03
			s.Step = func(decoding, prefill, _ int) time.Duration {
				return 5*ms + time.Duration(decoding)*100*time.Microsecond + time.Duration(prefill)*2*time.Microsecond
			}
		},
		"inference at 60%":                       func(s *service) { s.Preprocess, s.Postprocess = 40*ms, 40*ms },
		"retrieval that is most of a short TTFT": func(s *service) { s.serve = after("retrieval", 60*ms, 1) },
		"one outlier":                            func(s *service) { s.serve = after("retrieval", 10*time.Minute, 499) },
		"speculative decoding":                   func(s *service) { s.serve = inBatches(func() int { return 1 + rand.IntN(7) }) },
		"batches of 3":                           func(s *service) { s.serve = inBatches(func() int { return 3 }) },
		"batches of 5":                           func(s *service) { s.serve = inBatches(func() int { return 5 }) },
		"answers from a cache": func(s *service) {
			s.serve = func(ctx context.Context, _ *latencytest.Model, _ latencytest.Request) error {
				time.Sleep(ms)
				for range 20 {
					span.FromContext(ctx).Chunk()
				}
				return nil
			}
		},
		"stages of its own inside inference": func(s *service) {
			s.serve = func(ctx context.Context, _ *latencytest.Model, _ latencytest.Request) error {
				ctx, inference := span.Start(ctx, span.Inference)
				defer inference.End()
				time.Sleep(ms)
				defer span.Time(ctx, "forward").End()
				time.Sleep(100 * ms)
				return nil
			}
		},
		"a model stage by another name": func(s *service) {
			s.serve = func(ctx context.Context, _ *latencytest.Model, _ latencytest.Request) error {
				defer span.Time(ctx, "embed").End()
				time.Sleep(100 * ms)
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(3) {
				s := usual(edit)
				s.seed = seed
				assert.Empty(t, diagnose.Findings(s.run(t)), "seed %d", seed)
			}
		})
	}
}

func TestThinEvidenceGivesNoFindings(t *testing.T) {
	assert.Empty(t, diagnose.Findings(nil))
	assert.Empty(t, diagnose.Findings(new(latency.Snapshot)))
	assert.Empty(t, diagnose.Findings(newRecorder(t, nil).Recent()))

	sick := usual(func(s *service) {
		s.Preprocess, s.Stall, s.Slots, s.ColdStart = 5*time.Second, time.Second, 1, time.Minute
	})
	sick.requests = 19
	assert.Empty(t, diagnose.Findings(sick.run(t)))
	sick.requests = 20
	assert.NotEmpty(t, diagnose.Findings(sick.run(t)))

	fourSlow := usual(func(s *service) { s.requests, s.serve = 100, after(span.Queue, time.Second, 25) })
	assert.Empty(t, diagnose.Findings(fourSlow.run(t)))
}

// A missed objective that picks both series must not be laid at the door of the healthy one.
func TestOnlyTheSickSeriesIsNamed(t *testing.T) {
	healthy := usual(func(s *service) { s.serve = after("retrieval", 60*ms, 1) }).records(t)
	sick := usual(func(s *service) { s.Name, s.Prefill, s.qps = "big", 400*time.Microsecond, 5 }).records(t)
	found := diagnose.Findings(snapshotOf(t, nil, append(healthy, sick...)))
	require.Len(t, found, 1, "%v", found)
	assert.Equal(t, []string{"chat", "big", "latency"}, []string{found[0].Op, found[0].Model, found[0].Objective})
}

func TestAGrowingQueueSaysWhoWaits(t *testing.T) {
	run := func(model string, qps float64, requests int) []*span.Record {
		return usual(func(s *service) { s.Name, s.qps, s.requests = model, qps, requests }).records(t)
	}
	first := func(runs ...[]*span.Record) diagnose.Finding {
		found := diagnose.Findings(snapshotOf(t, []slo.Objective{}, slices.Concat(runs...)))
		require.Equal(t, []diagnose.Rule{diagnose.QueueGrowing}, rules(found))
		return found[0]
	}
	big := run("big", 200, 1000)
	one := first(run("idle", 10, 50), big)
	assert.Equal(t, []string{"chat", "big"}, []string{one.Op, one.Model})
	assert.Contains(t, one.Statement, "chat, big")

	two := first(run("also", 200, 500), big)
	assert.Empty(t, two.Op+two.Model)
	assert.Regexp(t, `\b2 series.*chat, big`, two.Evidence)
}

func TestABusierSeriesComesFirst(t *testing.T) {
	rare := usual(func(s *service) { s.Name, s.requests, s.Preprocess = "a", 30, 5*time.Second }).records(t)
	busy := usual(func(s *service) { s.Name, s.Preprocess = "b", 300*ms }).records(t)
	found := diagnose.Findings(snapshotOf(t, nil, append(rare, busy...)))
	require.Len(t, found, 2)
	assert.Equal(t, "b", found[0].Model)
}

func TestFindingsSurviveMergingAndStorage(t *testing.T) {
	records := usual(func(s *service) { s.qps = 200 }).records(t)
	var halves [2][]*span.Record
	for i, r := range records {
		halves[i%2] = append(halves[i%2], r)
	}
	var merged latency.Snapshot
	for _, half := range halves {
		data, err := snapshotOf(t, nil, half).MarshalBinary()
		require.NoError(t, err)
		var read latency.Snapshot
		require.NoError(t, read.UnmarshalBinary(data))
		require.NoError(t, merged.Merge(&read))
	}
	require.NotEmpty(t, diagnose.Findings(&merged))
	assert.Equal(t, diagnose.Findings(snapshotOf(t, nil, records)), diagnose.Findings(&merged))
}

func TestTheRecentWindowShowsWhatTheWholeRunHides(t *testing.T) {
	s := usual(func(s *service) { s.requests, s.qps, s.objectives = 1200, 1, []slo.Objective{} })
	var served atomic.Int64
	s.serve = func(ctx context.Context, server *latencytest.Model, req latencytest.Request) error {
		if served.Add(1) == 850 {
			server.Change(func(c *latencytest.Simulation) { c.Postprocess = 180 * ms })
		}
		return server.Serve(ctx, req)
	}
	rec, records := newRecorder(t, s.objectives), s.records(t)
	for _, r := range records {
		rec.Observe(r)
	}
	recent := rec.RecentAt(records[len(records)-1].EndTime())
	assert.Empty(t, diagnose.Findings(rec.Snapshot()))
	assert.Equal(t, []diagnose.Rule{diagnose.StarvedModel}, rules(diagnose.Findings(recent)))
	assert.InEpsilon(t, 90*ms, predict(t, recent, diagnose.Config{Slots: 16}, faster(2, span.Postprocess)).Saved, 0.05)
}
