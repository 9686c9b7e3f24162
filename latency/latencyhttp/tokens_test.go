package latencyhttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

const usage = `data: {"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":2}}` + "\n\n"

func asking(model string, words int) *http.Request {
	body := fmt.Sprintf(`{"model":%q,"messages":[{"content":%q}]}`, model, strings.Repeat("word ", words))
	r := httptest.NewRequest(http.MethodPost, "http://model.test/v1/chat", strings.NewReader(body))
	r.RequestURI = ""
	return r
}

func afterReading(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		next(w, r)
	}
}

func TestAnEstimateGivesAStreamWithoutUsageItsBudget(t *testing.T) {
	for name, c := range map[string]struct {
		opt       latencyhttp.Option
		last      string
		tokens    int
		estimated bool
		good      uint64
	}{
		"without the option": {nil, finish, 0, false, 0},
		"with it":            {latencyhttp.WithRequestBody(), finish, 40_000, true, 1},
		"the server's count": {latencyhttp.WithRequestBody(), finish + usage, 30, false, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			server, client := newTestRecorder(t), newTestRecorder(t)
			model := latencyhttp.Handler(server.Recorder, afterReading(play(events, send{500 * ms, word + c.last})), c.opt)
			resp, err := latencyhttp.Transport(client.Recorder, listen(t, false, model), c.opt).RoundTrip(asking("m", 32_000))
			require.NoError(t, err)
			_, _ = io.Copy(io.Discard, resp.Body)

			for kind, tr := range map[span.Kind]*testRecorder{span.Served: server, span.Called: client} {
				rec, snap := tr.only(t, kind), tr.Snapshot()
				assert.Equal(t, c.tokens, rec.InputTokens, name)
				assert.Equal(t, c.estimated, rec.InputEstimated, name)
				assert.Equal(t, c.good, snap.Good, name)
				if c.estimated {
					assert.Zero(t, snap.Select("", "").InputTokens+snap.Rates.InputTokens, "an estimate stays out of the counters")
				}
			}
		})
	}
}

func TestAFailureGetsTheModelThatWasAskedForOnceItIsKnown(t *testing.T) {
	tr, fails := newTestRecorder(t), false
	h := latencyhttp.Handler(tr.Recorder, afterReading(func(w http.ResponseWriter, _ *http.Request) {
		if fails {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, strings.Replace(document, `"m"`, `"big-2026-01"`, 1))
	}), latencyhttp.WithRequestBody())
	for i := range 80 {
		fails = i%4 == 3
		h.ServeHTTP(httptest.NewRecorder(), asking("big", 3))
	}
	h.ServeHTTP(httptest.NewRecorder(), asking("made up", 3))

	snap := tr.Snapshot()
	big := snap.Select("", "big-2026-01").Outcomes
	assert.EqualValues(t, 80, big.Total())
	assert.EqualValues(t, 20, big[span.Error])
	assert.Zero(t, snap.Select("", "made up").Outcomes.Total())
}

func TestAServedRequestTakesItsTokensFromItsCalls(t *testing.T) {
	tr := newTestRecorder(t)
	model := roundTripper(func(r *http.Request) (*http.Response, error) {
		return canned(http.Header{"Content-Type": {events}}, strings.NewReader(word+finish+usage))(r)
	})
	via := latencyhttp.Transport(tr.Recorder, model, latencyhttp.WithRollUp())
	rec := tr.serve(t, func(w http.ResponseWriter, r *http.Request) {
		fetch(r.Context(), via)
		last, _ := fetch(r.Context(), via)
		play(events, send{0, last})(w, r)
	})
	assert.Equal(t, "m", rec.Model)
	assert.Equal(t, []int{60, 4, 1}, []int{rec.InputTokens, rec.OutputTokens, rec.Chunks})
}

func TestRetriesInsideOneLogicalCall(t *testing.T) {
	for last, want := range map[string]span.Outcome{word + finish + usage: span.OK, word + usage: span.Truncated} {
		synctest.Test(t, func(t *testing.T) {
			tr, tries := newTestRecorder(t), 0
			via := latencyhttp.Transport(tr.Recorder, roundTripper(func(r *http.Request) (*http.Response, error) {
				tries++
				if tries < 3 {
					return &http.Response{StatusCode: http.StatusTooManyRequests, Body: http.NoBody}, nil
				}
				return canned(http.Header{"Content-Type": {events}}, strings.NewReader(last))(r)
			}), latencyhttp.WithRollUp())

			ctx, call := tr.StartCall(t.Context(), "logical")
			for range 2 {
				fetch(ctx, via)
				time.Sleep(time.Second)
			}
			fetch(ctx, via)
			call.End()

			rec := tr.all(span.Called)[3]
			assert.Equal(t, measures{want.String(), 2 * time.Second, 2 * time.Second, -1, 1, 30, 2}, measure(rec))
			assert.EqualValues(t, 1, tr.Snapshot().Rates.Ended)
		})
	}
}

func TestCallsWithoutTheRequestsContext(t *testing.T) {
	for counted, opt := range map[uint64]latencyhttp.TransportOption{200: nil, 100: latencyhttp.WithNestedCalls()} {
		tr := newTestRecorder(t)
		via := latencyhttp.Transport(tr.Recorder, canned(http.Header{}, http.NoBody), opt)
		h := latencyhttp.Handler(tr.Recorder, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetch(context.Background(), via) }))
		for range 100 {
			h.ServeHTTP(httptest.NewRecorder(), post(t.Context()))
		}
		snap := tr.Snapshot()
		assert.Equal(t, counted, snap.Objectives[0].EndToEnd.Good+snap.Objectives[0].EndToEnd.Bad)
		assert.Equal(t, counted-100, snap.Anomalies[span.UnlinkedCall])
		assert.Equal(t, counted > 100, strings.Contains(snap.String(), "WithNestedCalls"))
		assert.EqualValues(t, 100, snap.SelectCalls("", "").Outcomes.Total())
	}
}
