package alert_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

func p99Replay(t *testing.T, confidence float64) *replay {
	o := slo.Objective{Name: "p99", Budget: slo.Budget{Base: 300 * ms}, Target: 0.99, Confidence: confidence}
	return newReplay(t, alert.Config{Percentiles: []alert.Percentile{{Objective: o}}})
}

// minutes sends 100 requests a minute, of which so many are just over the limit and the rest at it.
func (r *replay) minutes(slow ...int) {
	for _, n := range slow {
		r.send(100-n, 300*ms, span.OK)
		r.send(n, 300*ms+1, span.OK)
		r.steady(time.Minute, 0)
	}
}

func TestPercentileTakesWindowsInARow(t *testing.T) {
	r := p99Replay(t, 0)
	r.minutes(1, 1, 1, 100, 100, 1, 2, 2)
	assert.Empty(t, r.changes(), "one spike is one window, and 1 slow in 100 is a p99 within the limit")
	r.minutes(2, 50)
	assert.Equal(t, "56 400 4 1m 99% 300ms", figures(r.Firing()[0].Detail))
	r.minutes(1, 2, 2)
	assert.Equal(t, []string{"+p99@9m0s", "-p99@11m0s"}, r.changes())
}

func TestPercentileWithConfidenceWaitsForEvidence(t *testing.T) {
	r := p99Replay(t, 0.999)
	r.minutes(2, 2, 2, 2, 2, 2)
	assert.Empty(t, r.changes())
	r.minutes(2, 2, 2, 2, 2, 2, 2, 2, 2)
	assert.Len(t, r.changes(), 1)
}

func TestPercentileAcrossEmptyWindows(t *testing.T) {
	r := p99Replay(t, 0)
	for range 3 {
		r.minutes(5)
		r.steady(2*time.Minute, 0)
	}
	r.steady(time.Minute, 0)
	assert.Regexp(t, "no requests.* 3m$", r.events[1].Detail)
	assert.Equal(t, []string{"+p99@7m0s", "-p99@10m0s"}, r.changes())
}

func TestPercentileCountsAPauseInTheChecksAsOneWindow(t *testing.T) {
	r := p99Replay(t, 0)
	r.wait(time.Hour)
	r.run(time.Minute, func() { r.send(10, time.Second, span.OK) })
	assert.Empty(t, r.changes())
}

func TestPresetsBlameTheRightThing(t *testing.T) {
	for name, c := range map[string]struct {
		queue, work time.Duration
		streamed    bool
		outcome     span.Outcome
		want        []string
	}{
		"at the limits":          {200 * ms, 300 * ms, true, span.OK, nil},
		"slow execution":         {0, 301 * ms, true, span.OK, []string{"page execution_p99"}},
		"slow and unstreamed":    {0, time.Second, false, span.OK, []string{"page execution_p99"}},
		"long queue":             {501 * ms, 10 * ms, true, span.OK, []string{"ticket queue_p99", "ticket ttft_p99"}},
		"a bit of both":          {400 * ms, 200 * ms, true, span.OK, []string{"ticket ttft_p99"}},
		"quick failures":         {0, ms, false, span.Error, nil},
		"timeouts":               {0, time.Second, false, span.Timeout, []string{"page execution_p99"}},
		"shed after a long wait": {time.Second, 0, false, span.Rejected, []string{"ticket queue_p99"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplay(t, alert.Config{Shares: []alert.Share{}, Percentiles: alert.DefaultPercentiles()})
			r.run(3*time.Minute, func() {
				ctx, req := r.tracer.StartAt(context.Background(), "chat", r.now)
				span.Add(ctx, span.Queue, r.now, c.queue)
				end := r.now.Add(c.queue + c.work)
				if c.streamed {
					req.ChunkAt(end)
					end = end.Add(5 * time.Second) // a long answer is no fault
				}
				req.SetOutcome(c.outcome)
				req.EndAt(end)
			})
			var got []string
			for _, e := range r.Firing() {
				got = append(got, e.Severity.String()+" "+e.Name)
			}
			assert.Equal(t, c.want, got)
		})
	}
}
