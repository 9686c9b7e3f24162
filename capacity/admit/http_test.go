package admit_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/span"
)

func says(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
}

func inP1() admit.HandlerOption {
	return admit.WithTier(func(*http.Request) string { return admit.P1 })
}

func post(ctx context.Context, h http.Handler) (*httptest.ResponseRecorder, *span.Record) {
	w := httptest.NewRecorder()
	return w, record(ctx, func(ctx context.Context) {
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
		r.Header.Set("X-Priority", admit.P0) // the gate must not believe a client
		h.ServeHTTP(w, r)
	})
}

// busyGate has one slot, which is taken, and which it has learned is held for 1.5 s.
func busyGate(t *testing.T, cfg admit.Config) (*admit.Gate, *admit.Ticket) {
	cfg.Slots = 1
	gate := newGate(t, cfg)
	assert.NoError(t, gate.Enter(t.Context(), "").Do(admit.Work{Run: sleeps(1500 * ms)}))
	return gate, hold(t, gate)
}

func TestHandlerLeavesARequestAloneWhenASlotIsFree(t *testing.T) {
	w, rec := post(t.Context(), newGate(t, admit.Config{Slots: 1}).Handler(says("main")))
	assert.Equal(t, "main", w.Body.String())
	assert.Equal(t, http.Header{"Content-Type": {"text/plain; charset=utf-8"}}, w.Header())
	assert.Equal(t, admit.P2, rec.Class)
}

func TestHandlerTellsAWaiterWhereItStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, holder := busyGate(t, admit.Config{})
		time.AfterFunc(80*ms, holder.Release)
		var seen []int
		w, rec := post(t.Context(), gate.Handler(says("main"), admit.WithQueueHook(func(_ *http.Request, ticket *admit.Ticket) {
			seen = positions(ticket)
		})))
		assert.Equal(t, []int{1}, seen)
		assert.Equal(t, "main", w.Body.String())
		assert.Equal(t, "1", w.Header().Get(admit.HeaderPosition))
		assert.Equal(t, "1500", w.Header().Get(admit.HeaderEstimatedWait))
		assert.Equal(t, 80*ms, queued(rec))
	})
}

func TestHandlerRefusesPastTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, _ := busyGate(t, admit.Config{})
		gate.Enter(t.Context(), admit.P1)
		gate.Enter(t.Context(), admit.P1)
		w, rec := post(t.Context(), gate.Handler(says("main"), inP1(), admit.WithFallback(says("light"))))
		assert.Equal(t, http.StatusServiceUnavailable, w.Code)
		assert.Equal(t, "5", w.Header().Get("Retry-After"))
		assert.Equal(t, "4500", w.Header().Get(admit.HeaderEstimatedWait))
		assert.JSONEq(t, `{"error":{"message":"admit: the queue is full (estimated wait 4.5s)","type":"overloaded_error"}}`, w.Body.String())
		assert.Equal(t, span.Rejected, rec.Outcome)
	})
}

func TestHandlerDegrades(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, _ := busyGate(t, admit.Config{})
		gatedFallback := newGate(t, admit.Config{Slots: 1}).Handler(says("light"))
		w, rec := post(t.Context(), gate.Handler(says("main"), inP1(), admit.WithFallback(gatedFallback)))
		assert.Equal(t, "light", w.Body.String())
		assert.Equal(t, "true", w.Header().Get(admit.HeaderDegraded))
		assert.Equal(t, "P1/degraded", rec.Class)

		w, _ = post(t.Context(), gate.Handler(says("main"), inP1()))
		assert.Equal(t, http.StatusServiceUnavailable, w.Code, "there is no fallback")
		assert.Empty(t, w.Header().Get(admit.HeaderPosition))
	})
}

func TestHandlerDefers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, holder := busyGate(t, admit.Config{Deferred: 1})
		done := make(chan error, 1)
		h := gate.Handler(says("main"), admit.WithDeferral(func(*http.Request, *admit.Ticket) (admit.Job, error) {
			return admit.Job{Run: nothing, Done: func(err error) { done <- err }, Location: "/jobs/1"}, nil
		}))
		w, rec := post(t.Context(), h)
		assert.Equal(t, http.StatusAccepted, w.Code)
		assert.Equal(t, "/jobs/1", w.Header().Get("Location"))
		assert.Equal(t, "1", w.Header().Get(admit.HeaderPosition))
		assert.JSONEq(t, `{"status":"deferred","location":"/jobs/1"}`, w.Body.String())
		assert.Equal(t, "P2/deferred", rec.Class)

		w, rec = post(t.Context(), h)
		assert.Equal(t, http.StatusServiceUnavailable, w.Code)
		assert.Equal(t, span.Rejected, rec.Outcome)
		assert.ErrorIs(t, <-done, admit.ErrFull)

		holder.Release()
		assert.NoError(t, <-done)
	})
}

func TestHandlerKeepsTheReasonForAFailedDeferralFromTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, _ := busyGate(t, admit.Config{})
		w, rec := post(t.Context(), gate.Handler(says("main"), admit.WithDeferral(func(*http.Request, *admit.Ticket) (admit.Job, error) {
			return admit.Job{}, errors.New("the job table is down")
		})))
		assert.Equal(t, http.StatusServiceUnavailable, w.Code)
		assert.NotContains(t, w.Body.String(), "table")
		assert.Equal(t, span.Rejected, rec.Outcome)
	})
}

func TestHandlerDoesNotCountAClientThatLeftAsRejected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, _ := busyGate(t, admit.Config{})
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*ms, cancel)
		_, rec := post(ctx, gate.Handler(says("main")))
		assert.Equal(t, span.Canceled, rec.Outcome)
	})
}

func TestHandlerFreesTheSlotOnAPanic(t *testing.T) {
	gate := newGate(t, admit.Config{Slots: 1})
	assert.PanicsWithValue(t, http.ErrAbortHandler, func() {
		post(t.Context(), gate.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })))
	})
	assert.Zero(t, gauges(gate)["slots_in_use"])
}

func postWith(h http.Handler, header, value string) (*httptest.ResponseRecorder, *span.Record) {
	w := httptest.NewRecorder()
	return w, record(context.Background(), func(ctx context.Context) {
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
		r.Header.Set(header, value)
		h.ServeHTTP(w, r)
	})
}

func TestDeferralOnlyOnRequest(t *testing.T) {
	for prefer, want := range map[string]int{
		"":                         http.StatusServiceUnavailable,
		"wait=10":                  http.StatusServiceUnavailable,
		"respond-asynchronously":   http.StatusServiceUnavailable,
		"respond-async":            http.StatusAccepted,
		"wait=10, Respond-Async;x": http.StatusAccepted,
	} {
		synctest.Test(t, func(t *testing.T) {
			gate, holder := busyGate(t, admit.Config{})
			prepare := func(*http.Request, *admit.Ticket) (admit.Job, error) { return admit.Job{Run: nothing}, nil }
			w, _ := postWith(gate.Handler(says("main"), admit.WithDeferral(prepare), admit.WithDeferralOnRequest()), "Prefer", prefer)
			assert.Equal(t, want, w.Code, prefer)
			assert.Equal(t, want == http.StatusAccepted, w.Header().Get("Preference-Applied") == "respond-async", prefer)
			holder.Release()
			assert.NoError(t, gate.Shutdown(t.Context()))
		})
	}
}

func TestRetriesGetAClassOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, holder := busyGate(t, admit.Config{})
		classOf := func(count string, opts ...admit.HandlerOption) string {
			_, rec := postWith(gate.Handler(says("main"), append(opts, inP1())...), "X-Stainless-Retry-Count", count)
			return rec.Class
		}
		apart := admit.WithRetriesApart()
		assert.Equal(t, "P1/retry", classOf("2", apart))
		assert.Equal(t, "P1/retry/degraded", classOf("1", apart, admit.WithFallback(says("light"))))
		holder.Release()
		assert.Equal(t, "P1/retry", classOf("1", apart))
		assert.Equal(t, []string{"P1", "P1", "P1"}, []string{classOf("0", apart), classOf("many", apart), classOf("1")})
	})
}
