package diagnose_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/batching"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// The servers here work out when each request is served, and take no time to run. Times are in seconds.

// A setting is the traffic and the server of one period, as multiples of the usual.
type setting struct{ input, output, rate, prefill, decode float64 }

var unchanged = setting{1, 1, 1, 1, 1}

func (s setting) and(o setting) setting {
	return setting{s.input * o.input, s.output * o.output, s.rate * o.rate, s.prefill * o.prefill, s.decode * o.decode}
}

type job struct {
	arrival, start, first, end float64
	input, output              int
	op, replica                string
	outcome                    span.Outcome
}

// An engineKind is a server, and what its instrumentation shows of it.
type engineKind struct {
	name  string
	rate  float64 // the usual arrivals a second
	serve func(jobs []job, s setting, random *rand.Rand)
	shown detail
}

// A detail is what a request's Record holds beside its tokens.
type detail int

const (
	staged   detail = iota // queue, prefill and decode, and the chunks
	unstaged               // only the chunks
	oneReply               // queue and inference, and no chunks
)

// A usual request holds a slot for 2.5 s, so the usual rate uses 45% of them.
const fixedSlots, fixedRate = 16, 2.88

func engineKinds() []engineKind {
	return []engineKind{
		{"slots", fixedRate, serveInSlots, staged},
		{"slots unstaged", fixedRate, serveInSlots, unstaged},
		{"batching", 2, serveInBatches, staged},
		{"batching unstaged", 2, serveInBatches, unstaged},
		{"batching, one reply", 2, serveInBatches, oneReply},
	}
}

func logNormal(random *rand.Rand, mean, sigma float64) float64 {
	return mean * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2)
}

func arrivals(n int, rate float64, s setting, random *rand.Rand) []job {
	jobs := make([]job, n)
	var now float64
	for i := range jobs {
		now += random.ExpFloat64() / (rate * s.rate)
		jobs[i] = job{
			arrival: now, op: "chat",
			input: 1 + int(logNormal(random, 1200*s.input, 0.7)), output: 2 + int(logNormal(random, 100*s.output, 0.7)),
		}
	}
	return jobs
}

func serveInSlots(jobs []job, s setting, random *rand.Rand) { serveIn(fixedSlots, jobs, s, random) }

// serveIn serves requests first come first served, in a time that does not depend on the load.
func serveIn(slots int, jobs []job, s setting, random *rand.Rand) {
	free := make([]float64, slots)
	for i := range jobs {
		j := &jobs[i]
		slot := slices.Index(free, slices.Min(free))
		j.start = max(j.arrival, free[slot])
		j.first = j.start + logNormal(random, s.prefill*(0.02+0.0004*float64(j.input)), 0.15)
		j.end = j.first + logNormal(random, s.decode*0.02*float64(j.output-1), 0.15)
		free[slot] = j.end
	}
}

// serveInBatches is an engine whose steps take longer with more sequences, prompt tokens and context.
func serveInBatches(jobs []job, s setting, random *rand.Rand) {
	engine := batching.Scheduler{Limits: batching.Limits{Sequences: 64, StepTokens: 2048}}
	var now float64
	var waiting []*batching.Sequence
	for next := 0; next < len(jobs) || !engine.Idle(); {
		if engine.Idle() {
			now = max(now, jobs[next].arrival)
		}
		for ; next < len(jobs) && jobs[next].arrival <= now; next++ {
			waiting = append(waiting, &batching.Sequence{ID: next, Input: jobs[next].input, Output: jobs[next].output})
			engine.Add(waiting[len(waiting)-1])
		}
		step := engine.Plan()
		for ; len(waiting) > 0 && waiting[0].Started; waiting = waiting[1:] {
			jobs[waiting[0].ID].start = now
		}
		length := s.decode*(0.014+0.0003*float64(step.Decoding)+2e-7*float64(step.Context)) + s.prefill*8e-5*float64(step.Prefill)
		length = logNormal(random, length, 0.03)
		steps := engine.Repeats()
		if next < len(jobs) {
			steps = min(steps, 1+int((jobs[next].arrival-now)/length))
		}
		now += float64(steps) * length
		engine.Skip(steps, func(seq *batching.Sequence) {
			j := &jobs[seq.ID]
			if j.first == 0 {
				j.first = now
			}
			j.end = now
		})
	}
}

// run returns n requests of a period that has been going for a while.
func (e engineKind) run(n int, s setting, random *rand.Rand) []job {
	const warmUp = 100
	jobs := arrivals(warmUp+n, e.rate, s, random)
	e.serve(jobs, s, random)
	return jobs[warmUp:]
}

func (e engineKind) snapshot(tb testing.TB, n int, s setting, random *rand.Rand) *latency.Snapshot {
	return recordJobs(tb, e.run(n, s, random), e.shown)
}

func recordJobs(tb testing.TB, jobs []job, shown detail) *latency.Snapshot {
	rec, err := latency.New(latency.Config{Window: 24 * time.Hour}) // one slot, which makes a replay quick
	require.NoError(tb, err)
	for _, j := range jobs {
		ctx, req := rec.StartAt(context.Background(), j.op, afterEpoch(j.arrival))
		stage := func(name string, from, to float64) {
			span.Add(ctx, name, afterEpoch(from), afterEpoch(to).Sub(afterEpoch(from)))
		}
		switch shown {
		case staged:
			stage(span.Queue, j.arrival, j.start)
			stage(span.Prefill, j.start, j.first)
			stage(span.Decode, j.first, j.end)
		case oneReply:
			stage(span.Queue, j.arrival, j.start)
			stage(span.Inference, j.start, j.end)
		}
		if j.replica != "" {
			req.SetLabel("replica", j.replica)
		}
		req.SetOutcome(j.outcome)
		req.SetInputTokens(j.input)
		req.SetOutputTokens(j.output)
		if shown != oneReply {
			req.ChunkRange(afterEpoch(j.first), afterEpoch(j.end), j.output)
		}
		req.EndAt(afterEpoch(j.end))
	}
	return rec.Snapshot()
}

func meanTotal(jobs []job) float64 {
	var sum float64
	for _, j := range jobs {
		sum += j.end - j.arrival
	}
	return sum / float64(len(jobs))
}
