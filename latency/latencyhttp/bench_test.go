package latencyhttp_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
)

func recorder(tb testing.TB) *latency.Recorder {
	rec, err := latency.New(latency.Config{})
	require.NoError(tb, err)
	return rec
}

// streamOf sends that many chunks as fast as it can.
func streamOf(chunks int) http.HandlerFunc {
	contentType, chunk, last := []string{events}, []byte(word), []byte(finish)
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = contentType
		for range chunks {
			_, _ = w.Write(chunk)
			w.(http.Flusher).Flush()
		}
		_, _ = w.Write(last)
	}
}

func BenchmarkHandler(b *testing.B) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat", empty)
	body := []byte(document)
	for _, c := range []struct {
		name string
		next http.Handler
	}{
		{"empty", http.HandlerFunc(empty)},
		{"ServeMux", mux},
		{"document", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })},
		{"100 chunks", streamOf(100)},
	} {
		b.Run(c.name, func(b *testing.B) {
			h, w, r := latencyhttp.Handler(recorder(b), c.next), discard{http.Header{}}, post(b.Context())
			b.ReportAllocs()
			for b.Loop() {
				r.Pattern = ""
				h.ServeHTTP(w, r)
			}
		})
	}
}

func BenchmarkTransportOf100Chunks(b *testing.B) {
	body, src := []byte(strings.Repeat(word, 100)+finish), new(bytes.Reader)
	via, r := latencyhttp.Transport(recorder(b), canned(http.Header{"Content-Type": {events}}, src)), post(b.Context())
	b.ReportAllocs()
	for b.Loop() {
		src.Reset(body)
		resp, err := via.RoundTrip(r)
		require.NoError(b, err)
		_, _ = io.Copy(io.Discard, resp.Body)
	}
}
