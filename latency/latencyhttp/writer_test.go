package latencyhttp_test

import (
	"bufio"
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

type (
	onlyUnwrap struct{ http.ResponseWriter }
	bare       struct{ http.ResponseWriter }
)

func (w onlyUnwrap) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func abilitiesOf(w http.ResponseWriter) [3]bool {
	_, flush := w.(http.Flusher)
	_, hijack := w.(http.Hijacker)
	_, push := w.(http.Pusher)
	return [3]bool{flush, hijack, push}
}

func TestTheWriterCanDoWhatTheOneBehindItCan(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, http2 bool) {
		body, _ := fetch(t.Context(), listen(t, http2, http.HandlerFunc(func(server http.ResponseWriter, r *http.Request) {
			for _, outer := range []http.ResponseWriter{server, bare{server}, httptest.NewRecorder()} {
				latencyhttp.Handler(newTestRecorder(t).Recorder, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					assert.Equal(t, abilitiesOf(outer), abilitiesOf(w))
					assert.Equal(t, outer == server, w.(interface{ CloseNotify() <-chan bool }).CloseNotify() != nil)
					assert.Equal(t, outer == server, http.NewResponseController(w).EnableFullDuplex() == nil)
				})).ServeHTTP(outer, r)
			}
			_, _ = io.WriteString(server, "checked")
		})))
		assert.Equal(t, "checked", body)
	})
}

func TestWritersThatOnlyUnwrapAreStillFlushed(t *testing.T) {
	wrap := func(h http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.ServeHTTP(onlyUnwrap{w}, r) })
	}
	onBothProtocols(t, func(t *testing.T, http2 bool) {
		tr := newTestRecorder(t)
		h := wrap(latencyhttp.Handler(tr.Recorder, wrap(play(events, send{100 * ms, word}, send{300 * ms, finish}))))
		fetch(t.Context(), latencyhttp.Transport(tr.Recorder, listen(t, http2, h)))
		assert.Equal(t, oneChunk("ok", 100*ms), measure(tr.only(t, span.Served)))
		assert.Equal(t, oneChunk("ok", 100*ms), measure(tr.only(t, span.Called)))
	})
}

func TestACopiedBodyIsObservedAndUnchanged(t *testing.T) {
	for name, c := range map[string]struct {
		contentType, body string
		fails             bool
		code, chunks, in  int
	}{
		"a stream":            {events, strings.Repeat(word, 500) + finish, false, 200, 500, 0},
		"an untyped stream":   {"", word + finish, false, 200, 1, 0},
		"a document":          {"application/json", document, false, 200, 0, 3},
		"a file":              {"image/png", strings.Repeat("x", 100_000), false, 200, 0, 0},
		"untyped text":        {"", strings.Repeat("x", 1000), false, 200, 0, 0},
		"a source that fails": {"image/png", "", true, 500, 0, 0},
	} {
		h := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", "today")
			if c.contentType != "" {
				w.Header().Set("Content-Type", c.contentType)
			}
			src := iotest.HalfReader(strings.NewReader(c.body))
			if c.fails {
				src = iotest.ErrReader(io.ErrUnexpectedEOF)
			}
			n, err := io.Copy(w, src)
			assert.EqualValues(t, len(c.body), n, name)
			if err != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		dump := func(h http.Handler) string {
			server := httptest.NewServer(h)
			defer server.Close()
			resp, err := server.Client().Get(server.URL)
			require.NoError(t, err)
			defer resp.Body.Close()
			head, err := httputil.DumpResponse(resp, false)
			require.NoError(t, err)
			body, err := io.ReadAll(resp.Body)
			require.NoError(t, err)
			return string(head) + string(body)
		}
		tr := newTestRecorder(t)
		assert.Equal(t, dump(h), dump(latencyhttp.Handler(tr.Recorder, h)), name)
		for _, r := range []*span.Record{tr.only(t, span.Served), newTestRecorder(t).serve(t, h)} {
			assert.Equal(t, []int{c.code, c.chunks, c.in}, []int{r.Code, r.Chunks, r.InputTokens}, name)
			assert.Equal(t, c.fails, r.Outcome != span.OK, name)
		}
	}
}

type copier struct {
	http.ResponseWriter
	last io.Reader
}

func (c *copier) ReadFrom(src io.Reader) (int64, error) {
	c.last = src
	return io.Copy(c.ResponseWriter, src)
}

func TestAFileReachesTheServerUnwrapped(t *testing.T) {
	for _, contentType := range []string{"image/png", "text/plain"} {
		file, w := &io.LimitedReader{R: strings.NewReader(strings.Repeat("x", 1<<20)), N: 1 << 20}, &copier{ResponseWriter: httptest.NewRecorder()}
		tr := newTestRecorder(t)
		latencyhttp.Handler(tr.Recorder, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			w.Header().Set("Content-Length", "1048576")
			_, _ = io.Copy(w, file)
		})).ServeHTTP(w, post(t.Context()))
		assert.Same(t, file, w.last, contentType)
		assert.Equal(t, span.OK, tr.only(t, span.Served).Outcome)
	}
}

func TestTrailersPass(t *testing.T) {
	for _, option := range []latencyhttp.HandlerOption{nil, latencyhttp.WithServerTiming()} {
		onBothProtocols(t, func(t *testing.T, http2 bool) {
			_, resp := fetch(t.Context(), newTestRecorder(t).gateway(t, http2, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Trailer", "Declared")
				play(events, send{0, word + finish})(w, r)
				w.Header().Set("Declared", "1")
				w.Header().Set(http.TrailerPrefix+"Late", "2")
			}), option))
			assert.Equal(t, "1 2", resp.Trailer.Get("Declared")+" "+resp.Trailer.Get("Late"))
			assert.Equal(t, option != nil, resp.Header.Get("Server-Timing") != "")
			assert.Equal(t, option != nil, resp.Trailer.Get("Server-Timing") != "")
		})
	}
}

func TestMultipartFilesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
	var form bytes.Buffer
	mw := multipart.NewWriter(&form)
	part, err := mw.CreateFormFile("audio", "a.wav")
	require.NoError(t, err)
	_, _ = io.WriteString(part, strings.Repeat("x", 1000))
	require.NoError(t, mw.Close())
	files := func() int {
		entries, err := os.ReadDir(dir)
		assert.NoError(t, err)
		return len(entries)
	}

	synctest.Test(t, func(t *testing.T) {
		client := http.Client{Transport: listen(t, false, latencyhttp.Handler(newTestRecorder(t).Recorder, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			assert.NoError(t, r.ParseMultipartForm(10))
			assert.Equal(t, 1, files())
		})))}
		resp, err := client.Post("http://model.test/", mw.FormDataContentType(), &form)
		require.NoError(t, err)
		resp.Body.Close()
		synctest.Wait()
		assert.Zero(t, files())
	})
}

func TestAnUpgradeWorksAndEndsTheRequest(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.Copy(conn, rw)
		}
	}))
	defer echo.Close()
	tr := newTestRecorder(t)
	target, err := url.Parse(echo.URL)
	require.NoError(t, err)
	p := httputil.NewSingleHostReverseProxy(target)
	p.Transport = latencyhttp.Transport(tr.Recorder, echo.Client().Transport)
	gateway := httptest.NewServer(latencyhttp.Handler(tr.Recorder, p))
	defer gateway.Close()

	req, err := http.NewRequest(http.MethodGet, gateway.URL, nil)
	require.NoError(t, err)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp, err := gateway.Client().Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	_, _ = io.WriteString(resp.Body.(io.Writer), "hello\n")
	line, err := bufio.NewReader(resp.Body).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "hello\n", line)
	for _, r := range []*span.Record{tr.only(t, span.Served), tr.only(t, span.Called)} {
		assert.Equal(t, http.StatusSwitchingProtocols, r.Code)
		assert.Equal(t, span.OK, r.Outcome)
	}
}
