package main

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
)

// inProcess is a transport with no sockets, so that a sweep can run in fake time. Its model gives
// the chunks straight to the generator's request, and the response only ends the stream.
type inProcess struct{ model *latencytest.Model }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	var asked sent
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		return nil, err
	}
	if err := p.model.Serve(r.Context(), latencytest.Request{InputTokens: 1, OutputTokens: asked.MaxTokens, Stream: true}); err != nil {
		return nil, err
	}
	const end = `data: {"object":"chat.completion.chunk","choices":[{"delta":{},"finish_reason":"length"}]}` + "\n\ndata: [DONE]\n\n"
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {events}}, Body: io.NopCloser(strings.NewReader(end))}, nil
}

// sweepLongRequests searches a server for 128 sequences, whose answers take 10 to 25 s. It holds
// about 4.5 requests a second within the budget.
func sweepLongRequests(t *testing.T, args ...string) (*test, *verdict) {
	p := mustPlan(t, append(args, "-url", "http://model.test", "-sweep", "-budget", "1s", "-token-range", "8", "-output-range", "250-850")...)
	c, err := newClient(p, func(string) string { return "" })
	require.NoError(t, err)
	c.transport = inProcess{latencytest.Simulate(latencytest.Simulation{
		Slots: 128, Preprocess: 300 * time.Millisecond,
		Step: func(decoding, _, _ int) time.Duration {
			return 14*time.Millisecond + time.Duration(decoding)*250*time.Microsecond
		},
	})}
	sweep := &test{plan: p, client: c, progress: &progress{out: t.Output()}}
	require.NoError(t, sweep.drive(t.Context()))
	v, err := sweep.judge()
	require.NoError(t, err)
	require.NotNil(t, v.Limit)
	assert.InEpsilon(t, v.Limit.Load, v.Limit.QPS, 0.1, "the limit is one figure")
	return sweep, v
}

func TestASweepOfLongRequestsFindsTheirLimit(t *testing.T) {
	slow.Test(t)
	synctest.Test(t, func(t *testing.T) {
		sweep, v := sweepLongRequests(t, "-rate", "4")
		assert.InEpsilon(t, 4.4, v.Limit.QPS, 0.1)
		assert.Equal(t, slo.Met, sweep.report(v).Result)
	})
}

func TestASweepSaysHowLongItsLengthenedRunsTake(t *testing.T) {
	// The shorter requests need only a warm-up, and the longer ones a longer duration too.
	for _, took := range []time.Duration{2500 * time.Millisecond, 11 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			p := mustPlan(t, "-url", "http://model.test", "-concurrency", "1,2", "-budget", "1m", "-token-range", "8", "-output-range", "2")
			c, err := newClient(p, func(string) string { return "" })
			require.NoError(t, err)
			c.transport = inProcess{latencytest.Simulate(latencytest.Simulation{Preprocess: took})}
			var printed strings.Builder
			sweep := &test{plan: p, client: c, progress: &progress{out: &printed}}
			require.NoError(t, sweep.drive(t.Context()))

			repeated := sweep.done[1].result
			firstLine, _, _ := strings.Cut(printed.String(), "\n")
			assert.Regexp(t, "too short.* "+text.Duration(repeated.Warmup+repeated.Period)+"$", firstLine)
		})
	}
}

func TestASweepWithAShortDurationSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sweep, v := sweepLongRequests(t, "-rate", "4", "-duration", "30s")
		assert.Nil(t, v.Knee)
		r := sweep.report(v)
		assert.Equal(t, slo.Inconclusive, r.Result)
		assert.Contains(t, r.Verdict, "too short")
	})
}
