package main

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/bubble"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// pipes is a listener in memory, so that a gateway and its upstream can run in fake time.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (*pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p.conns <- server
	return client, nil
}

// A fixture is a gateway in front of an upstream in memory. Make it inside synctest.Test.
type fixture struct {
	*gateway
	t     *testing.T
	out   *process // has the log
	front http.Handler
}

func newFixture(t *testing.T, upstream http.Handler, args ...string) *fixture {
	bubble.OneThread(t)
	out := &process{t: t}
	g, err := newGateway(flags(t, append(args, "-upstream", "http://upstream.test")...), slog.New(slog.NewTextHandler(out, nil)))
	require.NoError(t, err)
	listener, server := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}, &http.Server{Handler: upstream}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	g.transport.Proxy, g.transport.DialContext = nil, listener.dial
	t.Cleanup(func() {
		g.transport.CloseIdleConnections()
		server.Close()
	})
	g.warnOfDefaults()
	return &fixture{g, t, out, g.handler()}
}

// batchingServer is as slow as an engine for 128 sequences whose 550 tokens take 14 ms each, and 0.25 ms
// more for each sequence, after 300 ms. It saturates at 5.1 requests a second. To save the test's time,
// its answers are of 25 tokens or so, which each take 22 times as long.
func batchingServer() http.Handler {
	return latencytest.Simulate(latencytest.Simulation{
		Slots: 128, Preprocess: 300 * time.Millisecond,
		Step: func(decoding, _, _ int) time.Duration {
			return 22 * (14*time.Millisecond + time.Duration(decoding)*250*time.Microsecond)
		},
	})
}

func (b *fixture) post(ctx context.Context, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, latencytest.ChatPath, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	b.front.ServeHTTP(w, r)
	return w
}

// drive sends Poisson arrivals, and returns the share that the gateway has rejected so far.
func (b *fixture) drive(qps float64, d time.Duration) (rejected float64) {
	_, err := load.Run(b.t.Context(), load.Config{Schedule: load.Poisson(qps, 1), Duration: d}, func(ctx context.Context) error {
		rng := rand.New(rand.NewPCG(2, uint64(load.Index(ctx))))
		request := latencytest.Request{InputTokens: 20 + rng.IntN(200), OutputTokens: 12 + rng.IntN(27), Stream: true}
		b.post(b.t.Context(), string(request.Body("")))
		return nil
	})
	require.NoError(b.t, err)
	outcomes := b.rec.Snapshot().Select("POST "+latencytest.ChatPath, "").Outcomes
	return float64(outcomes[span.Rejected]) / float64(outcomes.Total())
}

func (b *fixture) get(path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	b.debugHandler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

func TestBeforeABatchingServerThatHoldsTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFixture(t, batchingServer())
		assert.Regexp(t, `WARN.* 16 .*200ms.*-slots`, b.out.logged())
		assert.InDelta(t, 0.5, b.drive(3, time.Minute), 0.1, "the released defaults")
		assert.Regexp(t, `WARN.*has begun`, b.out.logged())
	})
	for _, args := range []string{"-slots 0", "-slots auto -budget 2s", "-slots 64 -wait 10s"} {
		synctest.Test(t, func(t *testing.T) {
			b := newFixture(t, batchingServer(), strings.Fields(args)...)
			assert.Zero(t, b.drive(3, time.Minute), args)
			assert.NotContains(t, b.out.logged(), "WARN", args)
		})
	}
}

func TestSlotsAutoFindsALimitInAnOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFixture(t, batchingServer(), "-slots", "auto", "-budget", "3s")
		rejected := b.drive(10, 2*time.Minute)
		assert.InDelta(t, 0.5, rejected, 0.15, "twice the capacity")
		const capacity = 5.1 // in QPS
		assert.GreaterOrEqual(t, 10*(1-rejected), 0.85*capacity, "the rate that was served")
		slots := gauge(b.gateway, "slots")
		assert.True(t, slots >= 32 && slots <= 192, "%d slots, from 1,000, before an engine for 128", slots)
		assert.Regexp(t, "WARN.*has begun.*-budget", b.out.logged())
	})
}

func TestAnSDKGetsNo202AndItsRetriesAreCountedApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFixture(t, batchingServer(), "-slots", "1", "-tier", "P2", "-defer-on-request")
		body := string(latencytest.Request{InputTokens: 10, OutputTokens: 30, Stream: true}.Body(""))
		go b.post(t.Context(), body)
		synctest.Wait()
		for _, try := range []string{"0", "1", "2"} {
			assert.Equal(t, http.StatusServiceUnavailable, b.post(t.Context(), body, "X-Stainless-Retry-Count", try).Code)
		}
		assert.Equal(t, http.StatusAccepted, b.post(t.Context(), body, "Prefer", "respond-async").Code)
		time.Sleep(time.Minute)

		rejected := map[string]uint64{}
		for _, class := range b.rec.Snapshot().Select("POST "+latencytest.ChatPath, "").Classes {
			rejected[class.Name] = class.Outcomes[span.Rejected]
		}
		assert.Equal(t, map[string]uint64{"P2": 1, "P2/retry": 2, "P2/deferred": 0}, rejected)
		assert.Len(t, b.model.sink.Recent(), 3, "the retries are no new demand")
	})
}

func TestItLearnsTheHeadroom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFixture(t, batchingServer(), "-slots", "0", "-budget", "4s", "-max-sequences", "128")
		go b.refitPeriodically(t.Context())
		unknown := b.get("/headroom")
		assert.Equal(t, http.StatusServiceUnavailable, unknown.Code)
		assert.Contains(t, unknown.Body.String(), "too little")
		assert.NotContains(t, b.get("/metrics").Body.String(), "engine_load")

		b.drive(1.5, 3*time.Minute)
		assert.InDelta(t, 0.3, metric(t, b.get("/metrics").Body.String(), "inferlat_engine_load"), 0.12)
		var h engine.Headroom
		require.NoError(t, json.Unmarshal(b.get("/headroom?format=json&growth=10").Body.Bytes(), &h))
		assert.InEpsilon(t, 5.1, h.MaxQPS.Likely, 0.2)
		assert.InDelta(t, 4, h.Instances.Likely, 1)
		assert.Contains(t, b.get("/headroom").Body.String(), "QPS")
		assert.True(t, strings.Contains(b.get("/?headroom=on").Body.String(), text.Number(h.MaxQPS.Likely)+" QPS"), "the page has it too")
		assert.Equal(t, http.StatusBadRequest, b.get("/headroom?growth=NaN").Code)
	})
}

func TestADeferredJobIsTheEnginesWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFixture(t, batchingServer(), "-slots", "1", "-tier", "P2")
		body := string(latencytest.Request{InputTokens: 10, OutputTokens: 12, Stream: true}.Body(""))
		go b.post(t.Context(), body)
		synctest.Wait()
		require.Equal(t, http.StatusAccepted, b.post(t.Context(), body).Code)
		time.Sleep(time.Minute)
		seen := b.model.sink.Recent()
		require.Len(t, seen, 2)
		assert.Equal(t, []int{12, 12}, []int{seen[0].OutputTokens, seen[1].OutputTokens})
	})
}

func TestRequestsAreGroupedByAHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failing := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Tenant") == "<b>" {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		b := newFixture(t, failing, "-slots", "0", "-label", "tenant=x-tenant")
		for _, tenant := range []string{"acme", "acme", "acme", "<b>", "<b>", ""} {
			b.post(t.Context(), "", "X-Tenant", tenant, "X-Replica", "not asked for")
		}
		series := b.rec.Snapshot().Select("POST "+latencytest.ChatPath, "")
		assert.Equal(t, []string{"tenant"}, series.GroupKeys())
		got := map[string][2]uint64{}
		for _, group := range series.By("tenant") {
			got[group.Value] = [2]uint64{group.Outcomes[span.OK], group.Outcomes[span.Error]}
		}
		assert.Equal(t, map[string][2]uint64{"acme": {3, 0}, "<b>": {0, 2}, "": {1, 0}}, got)
		assert.NotContains(t, b.get("/metrics").Body.String(), "acme", "exporting groups is opt-in")

		b = newFixture(t, failing, "-slots", "0", "-label", "tenant=x-tenant", "-export-groups", "10")
		b.post(t.Context(), "", "X-Tenant", "acme")
		assert.Regexp(t, `(?m)^inferlat_group_.*"acme"`, b.get("/metrics").Body.String())
	})
}

func TestALongPromptGetsItsBudgetByEstimate(t *testing.T) {
	noUsage := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(400 * time.Millisecond)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, `data: {"object":"chat.completion.chunk","choices":[{"delta":{"content":"a"}}]}`+"\n\ndata: [DONE]\n\n")
	})
	body := `{"messages": [{"role": "user", "content": "` + strings.Repeat("word ", 32_000) + `"}]}`
	for args, late := range map[string]uint64{"-slots 0": 1, "-slots 0 -estimate-input": 0, "-slots 1 -estimate-input": 0} {
		synctest.Test(t, func(t *testing.T) {
			b := newFixture(t, noUsage, strings.Fields(args)...)
			b.post(t.Context(), body, "Content-Type", "application/json")
			assert.Equal(t, slo.Tally{Good: 1 - late, Bad: late}, b.rec.Snapshot().Objectives[0].EndToEnd, args)
		})
	}
}

func TestAHungUpstreamPagesUnlessAlertsAreOff(t *testing.T) {
	hung := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	for set, want := range map[string]bool{"presets": true, "objectives": true, "off": false} {
		synctest.Test(t, func(t *testing.T) {
			b := newFixture(t, hung, "-slots", "0", "-alerts", set, "-overdue", "3s")
			go b.logAlerts(t.Context())
			for range 5 {
				go b.post(t.Context(), "a")
			}
			time.Sleep(15 * time.Second)
			assert.Equal(t, want, strings.Contains(b.out.logged(), "stuck_requests"), set)
		})
	}
}
