package recipes_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/gorilla/mux"
	"github.com/labstack/echo/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func TestGin(t *testing.T) {
	gin.SetMode(gin.ReleaseMode)
	tp, router := newTape(t), gin.New()
	rec := tp.Recorder

	router.ContextWithFallback = true // so that a *gin.Context carries the request
	router.Use(func(c *gin.Context) { span.FromContext(c).SetOp(c.FullPath()) })
	handler := latencyhttp.Handler(rec, router) // serve this, in place of router.Run

	router.POST("/v1/:scenario/chat", func(c *gin.Context) {
		if err := stream(c, c.Writer, c.Param("scenario")); err != nil {
			_ = c.AbortWithError(http.StatusInternalServerError, err)
		}
	})
	tp.agreeOverHTTP(t, "/v1/:scenario/chat", serve(t, handler))
}

func TestEcho(t *testing.T) {
	tp, e := newTape(t), echo.New()
	rec := tp.Recorder

	e.Use(echo.WrapMiddleware(latencyhttp.Middleware(rec)), func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			span.FromContext(c.Request().Context()).SetOp(c.Path())
			if err := next(c); err != nil {
				c.Error(err) // now, while the response is still watched
			}
			return nil
		}
	})

	e.POST("/v1/:scenario/chat", func(c echo.Context) error {
		return stream(c.Request().Context(), c.Response(), c.Param("scenario"))
	})
	e.GET("/busy", func(echo.Context) error { return echo.ErrTooManyRequests })
	e.Listener, e.HideBanner, e.HidePort = listen(t), true, true
	go e.Start("") //nolint:errcheck // returns when it is closed
	t.Cleanup(func() { e.Close() })
	base := "http://" + e.Listener.Addr().String()
	tp.agreeOverHTTP(t, "/v1/:scenario/chat", base)

	for path, want := range map[string]span.Outcome{"/busy": span.Rejected, "/no/such/route": span.Invalid} {
		resp, err := http.Get(base + path)
		require.NoError(t, err)
		resp.Body.Close()
		got := tp.next(t)
		assert.Equal(t, want, got.Outcome)
		assert.Equal(t, resp.StatusCode, got.Code)
		assert.NotContains(t, got.Op, "such", "a raw path must not become an op")
	}
}

func TestGorillaMux(t *testing.T) {
	tp, router := newTape(t), mux.NewRouter()
	rec := tp.Recorder

	router.Use(latencyhttp.Middleware(rec, latencyhttp.WithOp(func(r *http.Request) string {
		template, _ := mux.CurrentRoute(r).GetPathTemplate()
		return template
	})))

	router.HandleFunc("/v1/{scenario}/chat", func(w http.ResponseWriter, r *http.Request) {
		if err := stream(r.Context(), w, mux.Vars(r)["scenario"]); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	tp.agreeOverHTTP(t, "/v1/{scenario}/chat", serve(t, router))
}
