package diagnose_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

// A workload is the healthy traffic of a kind of service.
type workload struct {
	name     string
	qps      float64       // on average; it swings by a third over the day
	response time.Duration // the median TTFT, or total if there is no stream
	stream   time.Duration // the median time from the first chunk to the last
	gap      time.Duration // between chunks
}

var (
	embeddings  = workload{name: "embeddings", qps: 2, response: 5 * ms}
	chats       = workload{name: "chat", qps: 1, response: 80 * ms, stream: 8 * time.Second, gap: 400 * ms}
	longStreams = workload{name: "10-minute streams", qps: 0.5, response: 80 * ms, stream: 10 * time.Minute, gap: 4 * time.Second}
	oneAMinute  = workload{name: "one a minute", qps: 1.0 / 60, response: 80 * ms, stream: 8 * time.Second, gap: 400 * ms}
)

const never = time.Duration(math.MaxInt64)

// A script is what becomes of one request. Its times count from its start.
type script struct {
	firstChunk, lastChunk, end time.Duration // the first is never if there is no chunk
	outcome                    span.Outcome
	class                      string
	job                        span.Outcome // of its deferred work, if its class says that it has some
}

func (s *script) refuse(outcome span.Outcome) {
	*s = script{firstChunk: never, end: ms, outcome: outcome}
}

func (s *script) postpone(job span.Outcome) {
	*s = script{firstChunk: never, end: ms, class: "P2/deferred", job: job}
}

// healthy draws a request of a service that has the small troubles of any other.
func (w workload) healthy(rng *rand.Rand) script {
	around := func(median time.Duration, spread float64) time.Duration {
		return time.Duration(float64(median) * math.Exp(spread*rng.NormFloat64()))
	}
	s := script{firstChunk: never, end: around(w.response, 0.25)}
	if w.stream > 0 {
		s.firstChunk = s.end
		s.lastChunk = s.firstChunk + around(w.stream, 0.2)
		s.end = s.lastChunk + ms
	}
	switch luck := rng.Float64(); {
	case luck < 0.03:
		s.refuse(span.Invalid)
	case luck < 0.06: // the user presses stop
		s.end = time.Duration(rng.Float64() * float64(s.end))
		s.outcome = span.Canceled
	case luck < 0.08:
		s.class = "P1/degraded"
	case luck < 0.1:
		s.postpone(span.OK)
	case luck < 0.1002:
		s.postpone(span.Error)
	case luck < 0.1003:
		s.refuse(span.Rejected)
	case luck < 0.102 && w.stream > 0: // a stream pauses for longer than its user cares to wait
		s.lastChunk, s.end, s.outcome = s.firstChunk, s.firstChunk+12*time.Second, span.Canceled
	}
	return s
}

// A world runs a workload against a Recorder with every default. It needs a synctest bubble. It lets
// ten seconds pass at a time, and then reports what happened in them, so it needs no goroutines.
type world struct {
	workload
	t       *testing.T
	rng     *rand.Rand
	rec     *latency.Recorder
	watcher *alert.Watcher
	events  []alert.Event
	fault   func(s *script, luck float64) // edits each new request; may be nil

	began, next time.Time
	running     []*running
	started     uint64
}

type running struct {
	script
	request   *span.Request
	start     time.Time
	nextChunk time.Duration
}

const tick = 10 * time.Second

func newWorld(t *testing.T, w workload, seed uint64, alerts alert.Config) *world {
	t.Helper()
	rec := newRecorder(t, nil)
	watcher, err := rec.NewWatcher(alerts)
	require.NoError(t, err)
	watcher.Check()
	now := time.Now()
	return &world{workload: w, t: t, rng: rand.New(rand.NewPCG(seed, 7)), rec: rec, watcher: watcher, began: now, next: now}
}

func (w *world) run(d time.Duration) {
	for range d / tick {
		time.Sleep(tick)
		now := time.Now()
		for w.next.Before(now) {
			w.arrive(w.next)
			cycle := 1 + math.Sin(2*math.Pi*w.next.Sub(w.began).Hours()/24)/3
			w.next = w.next.Add(nanos.FromSeconds(w.rng.ExpFloat64() / (w.qps * cycle)))
		}
		w.running = slices.DeleteFunc(w.running, func(r *running) bool { return w.advance(r, now) })
		w.events = append(w.events, w.watcher.Check()...)
	}
}

func (w *world) arrive(at time.Time) {
	s := w.healthy(w.rng)
	if w.fault != nil {
		w.fault(&s, w.rng.Float64())
	}
	ctx, request := w.rec.StartAt(w.t.Context(), "op", at)
	request.SetClass(s.class)
	span.StartAt(ctx, span.Inference, at)
	if s.class == "P2/deferred" {
		_, job := w.rec.StartCallAt(ctx, "deferred", at)
		job.SetOutcome(s.job)
		job.EndAt(at)
	}
	w.started++
	w.running = append(w.running, &running{script: s, request: request, start: at, nextChunk: s.firstChunk})
}

// advance reports a request's progress up to now, and whether it has ended.
func (w *world) advance(r *running, now time.Time) bool {
	age := now.Sub(r.start)
	for ; r.nextChunk <= min(age, r.lastChunk, r.end); r.nextChunk += w.gap {
		r.request.ChunkAt(r.start.Add(r.nextChunk))
	}
	if r.end > age {
		return false
	}
	r.request.SetOutcome(r.outcome)
	r.request.EndAt(r.start.Add(r.end))
	return true
}

// mend ends the fault. The requests that it hung time out.
func (w *world) mend() {
	w.fault = nil
	for _, r := range w.running {
		if r.end == never {
			r.end, r.outcome = time.Since(r.start), span.Timeout
		}
	}
}

func (w *world) firing(name string) bool {
	return slices.ContainsFunc(w.watcher.Firing(), func(e alert.Event) bool { return e.Name == name })
}

// eventsOf returns the times that an alert fired or resolved.
func (w *world) eventsOf(name string) []alert.Event {
	return slices.DeleteFunc(slices.Clone(w.events), func(e alert.Event) bool { return e.Name != name })
}

// unanswered returns the rules of the findings on requests that got no proper answer.
func (w *world) unanswered() []diagnose.Rule {
	wanted := []diagnose.Rule{
		diagnose.StuckRequests, diagnose.AbandonedStreams, diagnose.InvalidRequests,
		diagnose.ShedLoad, diagnose.Fallbacks, diagnose.DeferredFailures,
	}
	return slices.DeleteFunc(rules(diagnose.Findings(w.rec.Recent())), func(r diagnose.Rule) bool { return !slices.Contains(wanted, r) })
}

// until runs the world until something holds, and returns how long that took. It gives up after limit.
func (w *world) until(limit, step time.Duration, holds func() bool) time.Duration {
	start := time.Now()
	for !holds() && time.Since(start) <= limit {
		w.run(step)
	}
	return time.Since(start)
}
