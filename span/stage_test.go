package span_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/inferlat/inferlat/internal/seeded"
	"github.com/inferlat/inferlat/span"
)

func TestParallelStagesAddUpToTheTotal(t *testing.T) {
	r := live(t, func(ctx context.Context, _ *span.Request) {
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				defer span.Time(ctx, "lookup").End()
				sleepUntil(100)
			})
		}
		wg.Wait()
	})
	assert.Equal(t, map[string]time.Duration{"lookup": 100 * ms, span.Other: 0}, attributed(r))
	assert.Equal(t, 100*ms, orAbsent(r.StageTime("lookup")))
}

func TestQueueTimeComesOffOnlyTheMeasureItFallsIn(t *testing.T) {
	r := live(t, func(ctx context.Context, req *span.Request) {
		q := span.Time(ctx, span.Queue)
		sleepUntil(50)
		q.End()
		_, decode := span.Start(ctx, span.Decode)
		sleepUntil(100)
		req.Chunk()
		sleepUntil(120)
		q = span.Time(ctx, span.Queue)
		decode.End()
		sleepUntil(150)
		q.End()
		sleepUntil(160)
		req.Chunk()
		sleepUntil(200)
	})
	v := r.Excluding(span.QueueTime)
	assert.Equal(t, 50*ms, orAbsent(v.TTFT()))
	assert.Equal(t, 120*ms, v.Total())
	assert.Equal(t, 30*ms, orAbsent(v.TPOT()))
	assert.Equal(t, 30*ms, orAbsent(v.LongestGap()))
	assert.Equal(t, 70*ms, orAbsent(v.StageTime(span.Decode)))
	assert.Equal(t, 80*ms, orAbsent(r.StageTime(span.Queue)))
}

func TestStageFromAnEndedStagesContextIsItsSibling(t *testing.T) {
	r := live(t, func(ctx context.Context, _ *span.Request) {
		ctx, _ = span.Start(ctx, span.Inference)
		ctx, q := span.Start(ctx, span.Queue)
		sleepUntil(30)
		q.End()
		defer span.Time(ctx, span.Prefill).End()
		sleepUntil(100)
	})
	assert.Equal(t, 30*ms, queueTime(r))
	assert.Equal(t, 0, r.Stages()[2].Parent)

	r = replayed(100, func(ctx context.Context, _ *span.Request) {
		addStage(addStage(ctx, span.Queue, 0, 30), span.Prefill, 30, 100)
	})
	assert.Equal(t, 30*ms, queueTime(r))
	assert.Equal(t, -1, r.Stages()[1].Parent)
}

func TestWhatCountsAsWaiting(t *testing.T) {
	inside := replayed(100, func(ctx context.Context, _ *span.Request) {
		addStage(addStage(ctx, span.Queue, 0, 100), "lock", 20, 60)
	})
	assert.Equal(t, 100*ms, queueTime(inside))

	beside := replayed(100, func(ctx context.Context, _ *span.Request) {
		addStage(ctx, span.Preprocess, 0, 60)
		addStage(ctx, span.Queue, 0, 100)
	})
	assert.Equal(t, 40*ms, queueTime(beside))

	both := replayed(100, func(ctx context.Context, _ *span.Request) {
		addStage(addStage(ctx, span.Network, 0, 50), span.Queue, 40, 70)
	})
	assert.Equal(t, 50*ms, both.Excluding(span.NetworkTime).Total())
	assert.Equal(t, 30*ms, both.Excluding(span.NetworkTime|span.QueueTime).Total(), "an instant that is both comes off once")
}

func TestOpenStageEndsWithTheRequest(t *testing.T) {
	r := live(t, func(ctx context.Context, req *span.Request) {
		q := span.Time(ctx, span.Queue)
		sleepUntil(40)
		req.End()
		sleepUntil(90)
		q.End()
	})
	assert.Equal(t, []span.StageRun{{Name: span.Queue, Parent: -1, End: 40 * ms, Open: true, Attributed: 40 * ms}}, r.Stages())
}

func TestStageEndsOnce(t *testing.T) {
	r := live(t, func(ctx context.Context, _ *span.Request) {
		s := span.Time(ctx, span.Prefill)
		defer s.End()
		sleepUntil(10)
		s.End()
		sleepUntil(30)
	})
	assert.Equal(t, map[string]time.Duration{span.Prefill: 10 * ms, span.Other: 20 * ms}, attributed(r))
}

func TestStagesPastTheLimitAreCounted(t *testing.T) {
	for n, dropped := range map[int]int{1024: 0, 1025: 1} {
		tracer := newRecordingTracer(span.Config{})
		ctx, req := tracer.StartAt(t.Context(), "chat", epoch)
		for i := range n {
			addStage(ctx, strconv.Itoa(i%100), time.Duration(i), time.Duration(i+1))
		}
		req.EndAt(at(2000))
		r := tracer.records[0]
		assert.Len(t, r.Stages(), 1024)
		assert.Len(t, r.StageTotals(), 100)
		assert.Equal(t, 10*ms, orAbsent(r.StageTime("99")))
		assert.Equal(t, dropped, r.DroppedStages)
		assert.EqualValues(t, dropped, tracer.Anomalies()[span.TooManyStages])
	}
}

func TestNothingHappensOutsideARequest(t *testing.T) {
	ctx, stage := span.Start(t.Context(), span.Queue)
	assert.Equal(t, t.Context(), ctx)
	assert.Nil(t, stage)
	assert.Equal(t, ctx, span.Add(ctx, span.Queue, epoch, ms))
	stage.End()
	new(span.Stage).End()

	var none *span.Tracer
	_, req := none.Start(ctx, "chat")
	assert.Nil(t, req)
	assert.Nil(t, span.FromContext(ctx))
	for _, req := range []*span.Request{nil, {}} {
		callEverySetter(req)
		assert.Nil(t, req.Peek())
		req.End()
	}
}

func TestStageContextBehavesLikeItsParent(t *testing.T) {
	type key struct{}
	parent, cancel := context.WithTimeout(context.WithValue(t.Context(), key{}, 7), time.Hour)
	ctx, req := newRecordingTracer(span.Config{}).Start(parent, "chat")
	ctx, _ = span.Start(ctx, span.Queue)
	child, stop := context.WithCancel(ctx)
	defer stop()

	assert.Same(t, req, span.FromContext(child))
	assert.Equal(t, 7, child.Value(key{}))
	want, _ := parent.Deadline()
	deadline, _ := ctx.Deadline()
	assert.Equal(t, want, deadline)
	assert.Contains(t, fmt.Sprint(ctx), ".WithStage")
	cancel()
	require.ErrorIs(t, child.Err(), context.Canceled, "cancellation reaches a child at once, with no goroutine between")
}

// A recycled state remembers its last request's stages, which must never show in the next one's.
func TestRequestsInTurnWithOtherStages(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.SampledFrom([]string{span.Queue, span.Network, span.Decode, "", "a"}), 0, 8)
		tracer := newRecordingTracer(span.Config{})
		for i, stages := range rapid.SliceOfN(names, 2, 6).Draw(t, "requests") {
			ctx, req := tracer.Start(context.Background(), "chat")
			for _, name := range stages {
				span.Time(ctx, name).End()
			}
			req.End()

			r, want := tracer.records[i], map[string]time.Duration{}
			require.Len(t, r.Stages(), len(stages))
			for j, run := range r.Stages() {
				require.Equal(t, stages[j], run.Name)
				want[run.Name] += run.End - run.Start
			}
			require.Equal(t, want[span.Queue], r.Waited(span.QueueTime))
			require.Equal(t, want[span.Network], r.Waited(span.NetworkTime))
			want[span.Other] = r.Unattributed()
			require.Equal(t, want, attributed(r))
		}
	})
}

func TestStageKeepsWhatWasAddedToItsContext(t *testing.T) {
	live(t, func(ctx context.Context, _ *span.Request) {
		ctx, cancel := context.WithCancel(ctx)
		outer, _ := span.Start(ctx, span.Inference)
		inner, _ := span.Start(outer, span.Decode)
		cancel()
		assert.ErrorIs(t, inner.Err(), context.Canceled)
	})
}
