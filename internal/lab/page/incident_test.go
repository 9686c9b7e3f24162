package page_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

// A service is a Recorder with the preset alerts, in fake time that begins at 14:00:00.
type service struct {
	rec    *latency.Recorder
	alerts *alert.Watcher
	ctx    context.Context // ends with the test, which frees the requests that hang
	wg     sync.WaitGroup
}

func inFakeTime(t *testing.T, run func(*service)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 3, 9, 14, 0, 0, 0, time.UTC)))
		ctx, cancel := context.WithCancel(t.Context())
		s := &service{rec: newRecorder(t, latency.Config{}), ctx: ctx}
		var err error
		s.alerts, err = s.rec.NewWatcher(alert.Config{})
		require.NoError(t, err)
		s.wg.Go(func() { s.alerts.Watch(ctx, nil) })
		run(s)
		cancel()
		s.wg.Wait()
	})
}

// A handler serves the nth request of some traffic.
type handler func(ctx context.Context, req *span.Request, n int)

// send sends qps requests a second for some time. It does not wait for their answers.
func (s *service) send(qps int, length time.Duration, serve handler) {
	for n := range qps * int(length/time.Second) {
		s.wg.Go(func() {
			ctx, req := s.rec.Start(s.ctx, "chat")
			defer req.End()
			serve(ctx, req, n)
		})
		time.Sleep(time.Second / time.Duration(qps))
	}
}

// page returns the page as it stands now.
func (s *service) page() http.Handler {
	return frozen(latencyui.Handler(s.rec, latencyui.WithTitle("chat"), latencyui.WithAlerts(s.alerts)))
}

func healthy(ctx context.Context, req *span.Request, _ int) {
	defer span.Time(ctx, span.Inference).End()
	for range 2 {
		time.Sleep(40 * ms)
		req.Chunk()
	}
}

// oneIn serves every nth request with faulty, and the rest as a healthy server does.
func oneIn(nth int, faulty handler) handler {
	return func(ctx context.Context, req *span.Request, n int) {
		if n%nth == 0 {
			faulty(ctx, req, n)
		} else {
			healthy(ctx, req, n)
		}
	}
}

func hang(ctx context.Context, _ *span.Request, _ int) {
	defer span.Time(ctx, "retrieval").End()
	<-ctx.Done()
}

func endAs(outcome span.Outcome) handler {
	return func(_ context.Context, req *span.Request, _ int) { req.SetOutcome(outcome) }
}

// A firstScreen is what a phone shows of a page before any scrolling.
type firstScreen struct{ Tone, Headline, When, Reason string }

// openOnPhone opens a page on a small phone, and fails unless the whole summary is in sight.
func (b *browser) openOnPhone(name string, page http.Handler) firstScreen {
	b.t.Helper()
	url := serve(b.t, page)
	if *screenshots != "" {
		b.open(url, 1280, "light")
		b.screenshot(name, chromedp.CaptureScreenshot())
	}
	b.open(url, 360, "dark")
	b.screenshot(name+"-phone", chromedp.CaptureScreenshot())
	assert.Less(b.t, eval[float64](b, `$(".answer").getBoundingClientRect().bottom`), 560.0, name)
	assert.Empty(b.t, eval[[]string](b, overflowing), name)
	b.assertLoadedOnly(url)
	return eval[firstScreen](b, `({Tone: $(".answer").classList[1], Headline: $("#headline").innerText,
		When: $("#when")?.innerText, Reason: $("#reason")?.innerText})`)
}

// assertTime checks the time of day that follows some words, such as "Over since".
func assertTime(t *testing.T, sentence, words, want string, within time.Duration) {
	t.Helper()
	found := regexp.MustCompile(`(?i)` + words + ` (\d\d:\d\d:\d\d)`).FindStringSubmatch(sentence)
	require.NotNil(t, found, "no %q in %q", words, sentence)
	got, err := time.Parse(time.TimeOnly, found[1])
	require.NoError(t, err)
	expected, err := time.Parse(time.TimeOnly, want)
	require.NoError(t, err)
	assert.WithinDuration(t, expected, got, within, sentence)
}

func TestAnOverloadIsDatedAndThenCalledOver(t *testing.T) {
	var during, justAfter, later, muchLater http.Handler
	inFakeTime(t, func(s *service) {
		model := latencytest.Simulate(latencytest.Simulation{Slots: 2, Gap: 100 * ms}) // it holds 20 QPS
		serve := func(ctx context.Context, req *span.Request, _ int) {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			req.Fail(model.Serve(ctx, latencytest.Request{InputTokens: 100, OutputTokens: 2}))
		}
		s.send(5, 10*time.Minute, serve)
		s.send(50, time.Minute, serve)
		during = s.page()
		s.send(5, 90*time.Second, serve)
		justAfter = s.page()
		s.send(5, 10*time.Minute, serve)
		later = s.page()
		s.send(5, 25*time.Minute, serve)
		muchLater = s.page()
	})
	b := newBrowser(t)

	screen := b.openOnPhone("overload", during)
	assert.Equal(t, "bad", screen.Tone)
	assertTime(t, screen.When, "began at", "14:10:00", 10*time.Second)
	assert.Contains(t, screen.When, "still going on")
	assert.Contains(t, screen.Reason, "queue")
	assert.Equal(t, 2, eval[int](b, `$$("#timeline .trouble").length`))

	for _, after := range []struct {
		name string
		page http.Handler
		tone string
	}{{"overload-just-over", justAfter, "warn"}, {"overload-10m-later", later, "warn"}, {"overload-35m-later", muchLater, "warn"}} {
		screen = b.openOnPhone(after.name, after.page)
		assert.Equal(t, after.tone, screen.Tone, after.name)
		assert.Contains(t, screen.Headline, "Recovered", after.name)
		assertTime(t, screen.When, "began at", "14:10:00", 10*time.Second)
		assertTime(t, screen.When, "over since", "14:11:00", 10*time.Second)
		assert.NotContains(t, eval[string](b, `document.body.textContent`), "qps_drop", after.name)
	}
}

func TestLongerPromptsAreNamedAsTheChange(t *testing.T) {
	var page http.Handler
	inFakeTime(t, func(s *service) {
		model := latencytest.Simulate(latencytest.Simulation{Slots: 64, Prefill: 40 * time.Microsecond, Gap: 10 * ms, Jitter: 0.1})
		promptsUpTo := func(most int) handler {
			return func(ctx context.Context, req *span.Request, n int) {
				req.Fail(model.Serve(ctx, latencytest.Request{InputTokens: 100 + n*7919%most, OutputTokens: 5, Stream: true}))
			}
		}
		s.send(3, 10*time.Minute, promptsUpTo(3000))
		s.send(3, 290*time.Second, promptsUpTo(12_000))
		page = s.page()
	})
	b := newBrowser(t)
	b.openOnPhone("longer-prompts", page)
	b.screenshot("changes-phone", chromedp.FullScreenshot(100))
	assert.Regexp(t, `(?i)(prompts|inputs) .*longer|longer (prompts|inputs)`, eval[string](b, `$("#causes .concern b").textContent`))
	assert.Positive(t, eval[int](b, `$$("#by-input circle.failed").length`))
	b.open(serve(t, page), 1280, "dark")
	b.screenshot("changes", chromedp.FullScreenshot(100))
}

func TestRequestsThatHang(t *testing.T) {
	var third, all, recovered http.Handler
	inFakeTime(t, func(s *service) {
		s.send(6, 5*time.Minute, healthy)
		thaw := make(chan struct{})
		s.send(6, 2*time.Minute, oneIn(3, func(ctx context.Context, req *span.Request, _ int) {
			defer span.Time(ctx, span.Decode).End()
			req.Chunk()
			<-thaw
			req.Chunk()
		}))
		third = s.page()
		close(thaw)
		s.send(6, 7*time.Minute, healthy)
		recovered = s.page()
	})
	inFakeTime(t, func(s *service) {
		s.send(1, 2*time.Minute, hang)
		all = s.page()
	})
	b := newBrowser(t)

	screen := b.openOnPhone("hang", third)
	assert.Equal(t, "bad", screen.Tone)
	assert.Regexp(t, `^18[01] streams stuck.* decode`, screen.Headline, "two a second, but for the last 30 seconds")
	assertTime(t, screen.When, "began at", "14:05:00", time.Second)
	assert.Contains(t, screen.When, "still going on")
	assert.Zero(t, eval[int](b, `$$("#objectives .pill.good").length`))
	assert.Equal(t, 8, eval[int](b, `$$("#in-flight .remark.bad").length`))

	screen = b.openOnPhone("hang-recovered", recovered)
	assert.Equal(t, "good", screen.Tone)
	assertTime(t, screen.When, "over since", "14:07:00", 2*time.Minute)
	assert.Contains(t, eval[string](b, `$("#resolved").innerText`), "stuck_requests")

	screen = b.openOnPhone("hang-from-the-start", all)
	assert.Equal(t, "bad", screen.Tone)
	assert.Regexp(t, `^9[01] requests stuck.* retrieval`, screen.Headline)
	assertTime(t, screen.When, "began at", "14:00:00", time.Second)
	assert.False(t, eval[bool](b, `Boolean($("#empty"))`), "no advice on setting up")
}

func TestWhatObjectivesLeaveOutIsInTheHeadline(t *testing.T) {
	abandon := func(_ context.Context, req *span.Request, _ int) {
		req.Chunk()
		time.Sleep(20 * time.Second)
		req.SetOutcome(span.Canceled)
	}
	b := newBrowser(t)
	for _, c := range []struct {
		name, tone, headline, began string
		serve                       handler
	}{
		{"shed", "bad", `\b[23]\d%\D*shed`, "14:02:00", oneIn(2, endAs(span.Rejected))},
		{"invalid", "warn", `\b[23]\d%\D*invalid`, "14:02:00", oneIn(2, endAs(span.Invalid))},
		{"abandoned", "warn", `\b[23]\d%\D*abandoned`, "14:02:20", oneIn(2, abandon)},
	} {
		var page http.Handler
		inFakeTime(t, func(s *service) {
			s.send(5, 2*time.Minute, healthy)
			s.send(5, 170*time.Second, c.serve)
			page = s.page()
		})
		screen := b.openOnPhone(c.name, page)
		assert.Contains(t, []string{c.tone, "bad"}, screen.Tone, c.name)
		assert.Regexp(t, c.headline, screen.Headline)
		assertTime(t, screen.When, "began at", c.began, 10*time.Second)
		assert.Contains(t, screen.When, "still going on", c.name)
	}

	// A gate whose only slot is taken sends one tier to the fallback, and defers jobs that never get to run.
	var page http.Handler
	inFakeTime(t, func(s *service) {
		gate, err := admit.New(admit.Config{Slots: 1, DeferredWait: time.Second, Tiers: []admit.Tier{
			{Name: admit.P1, MaxWait: ms, Then: admit.Degrade}, {Name: admit.P2, MaxWait: ms, Then: admit.Defer},
		}})
		require.NoError(t, err)
		s.wg.Go(func() {
			assert.NoError(t, gate.Enter(context.Background(), admit.P1).Do(admit.Work{Run: func(context.Context) error {
				<-s.ctx.Done()
				return nil
			}}))
		})
		synctest.Wait()
		s.send(4, 4*time.Minute, func(ctx context.Context, req *span.Request, n int) {
			nothing := func(context.Context) error { return nil }
			err := gate.Enter(ctx, []string{admit.P1, admit.P2}[n%2]).Do(admit.Work{Run: nothing, Fallback: nothing, Done: func(error) {}})
			if !errors.Is(err, admit.ErrDeferred) {
				req.Fail(err)
			}
		})
		page = s.page()
		time.Sleep(2 * time.Second)
	})
	screen := b.openOnPhone("fallback", page)
	assert.NotEqual(t, "good", screen.Tone)
	assert.Regexp(t, `\b50%\D*fallback\D*100%\D*deferred`, screen.Headline)
	assert.Contains(t, screen.When, "14:0")
	assert.Regexp(t, `Fallback\s+50%`, eval[string](b, `$(".figures").innerText`))
}

// roundTripper is an upstream that runs in the caller's goroutine.
type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAGatewayListsEachStuckRequestOnce(t *testing.T) {
	var page http.Handler
	inFakeTime(t, func(s *service) {
		upstream := latencyhttp.Transport(s.rec, roundTripper(func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		}))
		gateway := latencyhttp.Handler(s.rec, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, err := upstream.RoundTrip(r)
			assert.Error(t, err)
		}))
		for range 5 {
			request := httptest.NewRequestWithContext(s.ctx, http.MethodPost, "http://127.0.0.1/v1/chat/completions", nil)
			s.wg.Go(func() { gateway.ServeHTTP(httptest.NewRecorder(), request) })
			time.Sleep(time.Second)
		}
		time.Sleep(3 * time.Minute)
		require.Len(t, s.rec.InFlight(100), 10, "each request has its call")
		page = s.page()
	})
	b := newBrowser(t)
	assert.Regexp(t, `^5 requests stuck`, b.openOnPhone("gateway", page).Headline)
	assert.Equal(t, []string{"14:00:00", "14:00:01", "14:00:02", "14:00:03", "14:00:04"},
		eval[[]string](b, `$$("#in-flight time").map(n => n.innerText)`))
}

func TestOneRequestIsTooFewToTell(t *testing.T) {
	rec := newRecorder(t, latency.Config{})
	finish(rec, "chat", 1, 20*ms)
	b := newBrowser(t)
	screen := b.openOnPhone("one-request", latencyui.Handler(rec))
	assert.Equal(t, "none", screen.Tone)
	assert.Contains(t, screen.Headline, "too few")
	assert.Zero(t, eval[int](b, `$$("#objectives .what .good, #objectives div:not(.budget) > p.good").length`))
}
