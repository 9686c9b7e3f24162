package recipes_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencystream"
	"github.com/inferlat/inferlat/span"
)

func measuredClient(rec *latency.Recorder) *http.Client {
	return &http.Client{Transport: latencyhttp.Transport(rec, nil,
		latencyhttp.WithOp(func(*http.Request) string { return "attempt" }), // one series, whatever the host and port
		latencyhttp.WithSkip(latencyhttp.IsProbe),                           // health polls are not traffic
		latencyhttp.WithRollUp(),
		latencyhttp.WithReading(latencystream.Config{Statuses: map[int]span.Outcome{http.StatusUnauthorized: span.Error}}),
	)}
}

func chat(ctx context.Context, rec *latency.Recorder, sdk openai.Client, params openai.ChatCompletionNewParams, show func(openai.ChatCompletionChunk)) error {
	ctx, call := rec.StartCall(ctx, "chat") // one call, however often the SDK tries
	defer call.End()
	stream := sdk.Chat.Completions.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		show(stream.Current())
	}
	call.Fail(stream.Err())
	return stream.Err()
}

// busyModel answers 429 twice before each stream. The model's name is the scenario.
func busyModel(t *testing.T, pause string) string {
	var tries atomic.Int32
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ Model string }
		w.Header().Set("Retry-After-Ms", pause)
		switch {
		case json.NewDecoder(r.Body).Decode(&asked) != nil:
			w.WriteHeader(http.StatusServiceUnavailable) // to a health poll
		case tries.Add(1)%3 != 0:
			w.WriteHeader(http.StatusTooManyRequests)
		case stream(r.Context(), w, asked.Model) != nil:
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
}

func askSDK(t *testing.T, tp tape, url, scenario string) *clientView {
	sdk := openai.NewClient(option.WithBaseURL(url), option.WithAPIKey("none"), option.WithHTTPClient(measuredClient(tp.Recorder)))
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	s := newClientView()
	err := chat(ctx, tp.Recorder, sdk, openai.ChatCompletionNewParams{Model: scenario}, func(chunk openai.ChatCompletionChunk) {
		s.see(t, scenario, []byte(chunk.RawJSON()))
		if s.outcome == span.Canceled {
			leave()
		}
	})
	if err != nil && !errors.Is(err, context.Canceled) {
		s.outcome = span.Error
	}
	return s
}

func TestAClientWithRetries(t *testing.T) {
	tp := newTape(t)
	tp.agree(t, "chat", func(scenario string) *clientView { return askSDK(t, tp, busyModel(t, "1"), scenario) })
}

func TestRetriesOfTwoSecondsAreOneSlowSuccess(t *testing.T) {
	tp := newTape(t)
	for _, pause := range []string{"1000", "1"} { // each on a port of its own
		url := busyModel(t, pause)
		resp, err := measuredClient(tp.Recorder).Get(url + "/health")
		require.NoError(t, err)
		resp.Body.Close()
		askSDK(t, tp, url, succeeds)
	}
	rec := tp.next(t)
	took, _ := rec.ResponseTime()
	assert.Equal(t, span.OK, rec.Outcome)
	assert.Greater(t, took, 2*time.Second)

	snap := tp.Snapshot()
	assert.EqualValues(t, 2, snap.Rates.OK)
	assert.EqualValues(t, 2, snap.Rates.Ended)
	attempts := snap.SelectCalls("attempt", "").Outcomes
	assert.Equal(t, latency.Outcomes{span.OK: 2, span.Rejected: 4}, attempts)
	assert.EqualValues(t, 8, snap.SelectCalls("", "").Outcomes.Total(), "there is no other op")
}
