package latencytest_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/span"
)

func serve(tb testing.TB, h http.HandlerFunc) *latencytest.Server {
	return latencytest.NewServer(tb, h)
}

func TestServerInRealTime(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /health/{id}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusSeeOther)
		fmt.Fprintf(w, "%s %s %s %s", r.PathValue("id"), r.Header.Get("Content-Type"), body, host)
	})
	srv := latencytest.NewServer(t, mux)
	resp := srv.Post("/health/7", "{}")
	require.NoError(t, resp.Err)
	assert.Equal(t, http.StatusSeeOther, resp.StatusCode)
	assert.Equal(t, "/elsewhere", resp.Header.Get("Location"))
	assert.Equal(t, "7 application/json {} 127.0.0.1", resp.Body)
	assert.Equal(t, "POST /health/{id}", resp.Record.Op)
	assert.Equal(t, span.Invalid, srv.Do(httptest.NewRequest(http.MethodGet, "https://api.test/nowhere", nil)).Record.Outcome)
	assert.Len(t, srv.Records(), 2)
}

func TestEachCallGetsItsOwnRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := serve(t, func(_ http.ResponseWriter, r *http.Request) {
			n, _ := strconv.Atoi(r.FormValue("n"))
			span.FromContext(r.Context()).SetInputTokens(n)
			time.Sleep(time.Duration(n%3) * ms)
		})
		var wg sync.WaitGroup
		for n := range 200 {
			wg.Go(func() { assert.Equal(t, n, srv.Get("/?n="+strconv.Itoa(n)).Record.InputTokens) })
		}
		wg.Wait()
		assert.Len(t, srv.Records(), 200)
	})
}

func TestCallsWaitForAHandlerThatOutlastsItsAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "2")
			fmt.Fprint(w, "ok")
			http.NewResponseController(w).Flush()
			time.Sleep(time.Second)
			assert.NoError(t, r.Context().Err())
		})
		assert.Equal(t, time.Second, srv.Get("/").Record.Total)

		resp, err := srv.Client().Get("http://service.test/")
		require.NoError(t, err)
		_, err = io.Copy(io.Discard, resp.Body)
		require.NoError(t, err)
		resp.Body.Close()
		assert.Len(t, srv.Records(), 2)
	})
}

// unflushed hides the Flush of the writer, as a careless middleware does.
type unflushed struct{ http.ResponseWriter }

func TestServerSeesAMissingFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := latencytest.NewModel(0, latencytest.Script{OutputTokens: 3, Gap: time.Second})
		assert.Zero(t, value(latencytest.NewServer(t, model).Get("/").Record.TTFT()))
		srv := serve(t, func(w http.ResponseWriter, r *http.Request) { model.ServeHTTP(unflushed{w}, r) })
		assert.Equal(t, 2*time.Second, value(srv.Get("/").Record.TTFT()))
	})
}

func TestClientThatLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := latencytest.NewServer(t, latencytest.NewModel(0, latencytest.Script{InputTokens: 1, Prefill: 100 * ms, Gap: 100 * ms}))
		ctx, cancel := context.WithTimeout(t.Context(), 150*ms)
		defer cancel()
		resp := srv.Do(httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		assert.ErrorIs(t, resp.Err, context.DeadlineExceeded)
		assert.Equal(t, 1, strings.Count(resp.Body, "data:"))
		assert.Equal(t, span.Canceled, resp.Record.Outcome)
		assert.Equal(t, 150*ms, resp.Record.Total)
		latencytest.TTFTWithin(t, 100*ms, resp.Record)

		resp = srv.Do(httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		assert.ErrorIs(t, resp.Err, context.DeadlineExceeded)
		assert.Nil(t, resp.Record)
	})
}

func TestNoCallHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		aborted := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).Get("/")
		assert.Error(t, aborted.Err)
		assert.NotEqual(t, span.OK, aborted.Record.Outcome)

		srv := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat("x", 1<<20)) })
		assert.Len(t, srv.Get("/").Body, 1<<20)
		for _, size := range []int{10 << 10, 1 << 20} {
			assert.NotNil(t, srv.Post("/", strings.Repeat("unread", size)).Record)
		}
		assert.ErrorContains(t, srv.Get("/%zz").Err, "invalid URL escape")
		noSlash := srv.Get("chat")
		assert.Equal(t, http.StatusBadRequest, noSlash.StatusCode)
		assert.Nil(t, noSlash.Record)

		skipping := latencytest.NewServer(t, http.NotFoundHandler(), latencyhttp.WithSkip(latencyhttp.IsProbe))
		assert.Nil(t, skipping.Get("/healthz").Record)
		assert.Empty(t, skipping.Records())

		hijacked := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if c, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
				fmt.Fprint(c, "HTTP/1.1 200 OK\r\n\r\nmine")
				c.Close()
			}
		}).Get("/")
		assert.Equal(t, "mine", hijacked.Body)
		assert.NotNil(t, hijacked.Record)
	})
}

// synctest panics if a goroutine is left when the test ends.
func TestServerStopsWithItsTest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var srv *latencytest.Server
		t.Cleanup(func() {
			assert.Equal(t, span.Canceled, srv.Records()[0].Outcome)
			assert.ErrorIs(t, srv.Get("/").Err, net.ErrClosed)
		})
		srv = latencytest.NewServer(t, latencytest.NewModel(0, latencytest.Script{Gap: time.Hour}))
		_, err := srv.Client().Get("http://service.test/") // never read or closed
		require.NoError(t, err)
	})
}

func TestTrafficGivesTheSameResultEveryTime(t *testing.T) {
	results := map[string]bool{}
	for range 5 {
		synctest.Test(t, func(t *testing.T) {
			short, long := latencytest.Script{Queue: ms, Gap: 10 * ms}, latencytest.Script{InputTokens: 4000, Prefill: 100 * time.Microsecond, Gap: 20 * ms}
			srv := latencytest.NewServer(t, latencytest.NewModel(3, short, short, long))
			var wg sync.WaitGroup
			for range 100 {
				wg.Go(func() { srv.Get("/") })
				time.Sleep(100 * ms)
			}
			wg.Wait()
			results[fmt.Sprint(srv.Records())] = true
		})
	}
	assert.Len(t, results, 1)
}

func BenchmarkServerStream(b *testing.B) {
	srv := latencytest.NewServer(b, latencytest.NewModel(0))
	b.ReportAllocs()
	for b.Loop() {
		require.NoError(b, srv.Get("/").Err)
	}
}
