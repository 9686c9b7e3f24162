package span_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/span"
)

func TestAllInFlightWhileRequestsComeAndGo(t *testing.T) {
	tracer := span.NewTracer(span.Config{})
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			var open []*span.Request
			for range 1500 { // Together, these are more than the table of requests in flight holds without its overflow.
				ctx, req := tracer.Start(t.Context(), "chat")
				req.SetLabel("tenant", "a")
				span.Time(ctx, span.Decode)
				req.Chunk()
				open = append(open, req)
			}
			for _, req := range open[1:] {
				req.End()
			}
		})
	}
	count := func() (n int) {
		for rec, weight := range tracer.AllInFlight(time.Now()) {
			assert.Contains(t, []string{"", "a"}, rec.Label("tenant"))
			n += weight
		}
		return n
	}
	for range 5 {
		assert.LessOrEqual(t, count(), 6000)
	}
	wg.Wait()
	assert.Equal(t, 4, count())
}

func TestTheSilenceBeforeAFailedEndIsAGap(t *testing.T) {
	for outcome, want := range map[span.Outcome]time.Duration{span.OK: 9 * ms, span.Canceled: time.Minute, span.Timeout: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			tracer := newRecordingTracer(span.Config{})
			_, req := tracer.Start(t.Context(), "chat")
			req.Chunk()
			time.Sleep(9 * ms)
			req.Chunk()
			time.Sleep(time.Minute)
			req.SetOutcome(outcome)
			req.End()
			assert.Equal(t, want, orAbsent(tracer.records[0].LongestGap()), outcome)
		})
	}
}
