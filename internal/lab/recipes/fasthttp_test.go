package recipes_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/adaptor"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"

	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencystream"
	"github.com/inferlat/inferlat/span"
)

func watchResponse(watcher *latencystream.Watcher, resp *fasthttp.Response) {
	watcher.Begin(resp.StatusCode(), http.Header{"Content-Type": {string(resp.Header.ContentType())}})
	if !resp.IsBodyStream() {
		watcher.Write(resp.Body())
		watcher.End(nil)
		return
	}
	body, header := resp.BodyStream(), new(fasthttp.ResponseHeader)
	resp.Header.CopyTo(header)
	*resp = fasthttp.Response{ImmediateHeaderFlush: resp.ImmediateHeaderFlush} // or SetBodyStream would close body
	header.CopyTo(&resp.Header)
	resp.SetBodyStream(watcher.Reader(body), header.ContentLength())
}

func measured(monitor *latencystream.Monitor, op string, next func(context.Context, *fasthttp.RequestCtx)) fasthttp.RequestHandler {
	return func(c *fasthttp.RequestCtx) {
		ctx, watcher := monitor.Start(context.Background(), op)
		next(ctx, c)
		watchResponse(watcher, &c.Response)
	}
}

func streamWriter(ctx context.Context, scenario string) func(*bufio.Writer) {
	return func(w *bufio.Writer) {
		_ = generate(ctx, scenario, func(event []byte) error {
			_, err := w.Write(serverSent(event))
			return errors.Join(err, w.Flush())
		})
	}
}

func TestFastHTTP(t *testing.T) {
	const document = `{"model":"m","choices":[{"message":{"content":"a"}}],"usage":{"prompt_tokens":11}}`
	tp, l := newTape(t), listen(t)
	monitor := latencystream.New(tp.Recorder, latencystream.Config{})
	go fasthttp.Serve(l, measured(monitor, "chat", func(ctx context.Context, c *fasthttp.RequestCtx) { //nolint:errcheck // returns when l is closed
		switch scenario := strings.Split(string(c.Path()), "/")[2]; scenario {
		case refuses:
			c.Error(errRefused.Error(), http.StatusInternalServerError)
		case "sized":
			c.Response.Header.Set("X-Kept", "yes")
			c.SetBodyStream(strings.NewReader(document), len(document))
		default:
			c.SetContentType("text/event-stream")
			c.SetBodyStreamWriter(streamWriter(ctx, scenario))
		}
	}))
	base := "http://" + l.Addr().String()
	tp.agreeOverHTTP(t, "chat", base)

	resp, err := http.Get(base + "/v1/sized")
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, document, string(body))
	assert.Equal(t, "yes", resp.Header.Get("X-Kept"))
	assert.EqualValues(t, len(document), resp.ContentLength)
	rec := tp.next(t)
	assert.Equal(t, span.OK, rec.Outcome)
	assert.Equal(t, 11, rec.InputTokens)
}

func serveFiber(t *testing.T, app *fiber.App) string {
	app.Post("/v1/:scenario/chat", func(c fiber.Ctx) error {
		scenario := strings.Clone(c.Params("scenario"))
		if scenario == refuses {
			return errRefused
		}
		c.Set("Content-Type", "text/event-stream")
		return c.SendStreamWriter(streamWriter(c.Context(), scenario))
	})
	l := listen(t)
	go app.Listener(l, fiber.ListenConfig{DisableStartupMessage: true}) //nolint:errcheck // returns when l is closed
	return "http://" + l.Addr().String()
}

func TestFiber(t *testing.T) {
	tp, app := newTape(t), fiber.New()
	monitor := latencystream.New(tp.Recorder, latencystream.Config{})

	app.Use(func(c fiber.Ctx) (err error) {
		ctx, watcher := monitor.Start(c.Context(), "")
		c.SetContext(ctx)
		err = c.Next()
		if err != nil {
			err = app.ErrorHandler(c, err) // now, so that the status is known
		}
		span.FromContext(ctx).SetOp(c.Route().Path)
		watchResponse(watcher, c.Response())
		return err
	})

	tp.agreeOverHTTP(t, "/v1/:scenario/chat", serveFiber(t, app))
}

func TestFibersAdaptorIsReported(t *testing.T) {
	tp, app := newTape(t), fiber.New()
	app.Use(adaptor.HTTPMiddleware(latencyhttp.Middleware(tp.Recorder)))
	require.Equal(t, span.Error, askHTTP(t, serveFiber(t, app), refuses).outcome)
	assert.True(t, tp.next(t).Unread)
	snap := tp.Snapshot()
	assert.EqualValues(t, 1, snap.Anomalies[span.HandlerNotSeen])
	assert.False(t, snap.Met())
}
