package abuse

import (
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/span"
)

// generation is what an engine did for one request. Its times count from start.
type generation struct {
	start                 time.Time
	first, last           time.Duration
	input, cached, output int
}

// usualGeneration returns the ith request of a replay at 10 QPS.
func usualGeneration(rng *rand.Rand, i int) generation {
	g := generation{start: replayStart(50 * i), input: 100 + rng.IntN(900), output: 20 + rng.IntN(80)}
	g.first = 20*time.Millisecond + time.Duration(g.input)*20*time.Microsecond
	g.last = g.first + time.Duration(g.output-1)*10*time.Millisecond
	return g
}

func (g generation) record(tracer *span.Tracer, model string) {
	_, req := tracer.StartAt(context.Background(), "chat", g.start)
	req.Infer(span.Inferred{Model: model, InputTokens: g.input, CachedTokens: g.cached, OutputTokens: g.output})
	req.ChunkRange(g.start.Add(g.first), g.start.Add(g.last), g.output)
	req.EndAt(g.start.Add(g.last))
}

func sinkAndTracer() (*engine.Sink, *span.Tracer) {
	sink := engine.NewSink(engine.SinkConfig{})
	return sink, span.NewTracer(span.Config{Sinks: []span.Sink{sink}})
}

// someHeadroom has what Sink.Load needs of a Headroom.
func someHeadroom() *engine.Headroom {
	step := engine.StepTime{Base: 10 * time.Millisecond, Per1kTokens: 20 * time.Millisecond, Per1kContext: time.Millisecond}
	return &engine.Headroom{Model: &engine.Model{Step: step}, MaxQPS: engine.Range[float64]{Likely: 20}, MaxWork: 0.5}
}

// requireAnswerOrTooLittle asks for the headroom. The only error allowed is that the traffic cannot
// support an answer.
func requireAnswerOrTooLittle(t *testing.T, sink *engine.Sink) {
	headroom, err := sink.Headroom(engine.Question{})
	if err != nil {
		require.ErrorIs(t, err, engine.ErrTooLittle)
		return
	}
	require.NotEmpty(t, headroom.String())
	_, err = json.Marshal(headroom)
	require.NoError(t, err, "a figure is NaN or infinite")
	require.GreaterOrEqual(t, headroom.MaxQPS.Low, 0.0)
}

func TestMillionsOfRequestsLeaveTheEnginesSinkFlatAmidReaders(t *testing.T) {
	const writers, rounds, each = 4, 4, 125_000
	empty := liveHeap()
	sink, tracer := sinkAndTracer()
	var sent atomic.Int64 // the replay's clock, which the writers share so that none falls hours behind
	for round := range rounds {
		stopReading := keepReading(func() {
			assert.LessOrEqual(t, len(sink.Recent()), 2*4096)
			assert.LessOrEqual(t, len(sink.Busiest()), 6*4096)
			sink.Load(someHeadroom())
			time.Sleep(100 * time.Millisecond) // or the copies would take most of the test's time
		})
		var writing sync.WaitGroup
		for w := range writers {
			writing.Go(func() {
				rng := rand.New(rand.NewPCG(uint64(round), uint64(w)))
				for i := range each {
					usualGeneration(rng, int(sent.Add(1))).record(tracer, strconv.Itoa(i))
				}
			})
		}
		if round == 1 {
			requireAnswerOrTooLittle(t, sink)
		}
		writing.Wait()
		stopReading()
		assert.Less(t, liveHeap(), empty+2<<20, "after %d requests", sent.Load())
	}
	assert.NotEmpty(t, sink.Busiest())
}

func TestTheEnginesSinkKeepsEachRequestOnce(t *testing.T) {
	const writers, each = 100, 200 // fewer than the sink holds
	sink, tracer := sinkAndTracer()
	stopReading := keepReading(func() { sink.Recent() }, func() { sink.Busiest() })
	var writing sync.WaitGroup
	for w := range writers {
		writing.Go(func() {
			rng := rand.New(rand.NewPCG(1, uint64(w)))
			for i := range each {
				g := usualGeneration(rng, i*writers+w)
				g.input = 1 + i*writers + w // the request's number, and its place in time
				g.record(tracer, "m")
			}
		})
	}
	writing.Wait()
	stopReading()

	kept := sink.Busiest()
	require.Len(t, kept, writers*each)
	for i, r := range kept {
		require.Equal(t, i+1, r.InputTokens)
	}
}

func TestTheEnginesSinkSurvivesOddTimesAndCounts(t *testing.T) {
	const requests = 9000 // enough to fill two of its stretches
	counts := []int{math.MinInt, -1, 0, 1, 9, 1 << 20, math.MaxInt32, math.MaxInt}
	lengths := []time.Duration{math.MinInt64, -time.Second, 0, 1, time.Hour, 100 * 365 * 24 * time.Hour, math.MaxInt64}
	starts := []time.Time{{}, time.Unix(0, 0), replayStart(0), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	oddCounts := func(rng *rand.Rand, g *generation) {
		g.input, g.cached, g.output = pick(rng, counts), pick(rng, counts), pick(rng, counts)
	}
	oddLengths := func(rng *rand.Rand, g *generation) { g.first, g.last = pick(rng, lengths), pick(rng, lengths) }
	for name, spoil := range map[string]func(*rand.Rand, *generation){
		"counts":      oddCounts,
		"lengths":     oddLengths,
		"starts":      func(rng *rand.Rand, g *generation) { g.start = pick(rng, starts) },
		"one instant": func(_ *rand.Rand, g *generation) { g.start = replayStart(0) },
		"everything": func(rng *rand.Rand, g *generation) {
			oddCounts(rng, g)
			oddLengths(rng, g)
			g.start = pick(rng, starts)
		},
	} {
		for _, oneIn := range []int{1, 500} {
			t.Run(name+" of 1 in "+strconv.Itoa(oneIn), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					time.Sleep(time.Until(replayStart(50 * requests).Add(time.Minute))) // so that the usual requests lie just behind
					sink, tracer := sinkAndTracer()
					rng := rand.New(rand.NewPCG(1, 2))
					for i := range requests {
						g := usualGeneration(rng, i)
						if i%oneIn != 0 {
							g.record(tracer, "m")
							continue
						}
						spoil(rng, &g)
						if rng.IntN(2) == 0 {
							g.record(tracer, "m")
						} else { // no Tracer has mended this one
							sink.Observe(&span.Record{Start: g.start, Total: g.last, InputTokens: g.input, CachedTokens: g.cached, OutputTokens: g.output})
						}
					}
					for _, r := range append(sink.Recent(), sink.Busiest()...) {
						inOrder := r.Start <= r.FirstToken && r.FirstToken <= r.LastToken
						if !inOrder || r.CachedTokens < 0 || r.CachedTokens > r.InputTokens || r.OutputTokens < 0 {
							require.Failf(t, "an impossible request was kept", "%+v", r)
						}
					}
					load, known := sink.Load(someHeadroom())
					assert.True(t, known && load >= 0 && !math.IsInf(load, 0), "%v", load)
					requireAnswerOrTooLittle(t, sink)
				})
			})
		}
	}
}

func pick[T any](rng *rand.Rand, choices []T) T { return choices[rng.IntN(len(choices))] }
