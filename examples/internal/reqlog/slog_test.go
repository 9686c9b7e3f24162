package reqlog

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/span"
)

// gatewayRecords returns a gateway's request, the call that it made, and a failure.
func gatewayRecords() []*span.Record {
	var b span.Builder
	start := time.Date(2020, 3, 14, 12, 0, 0, 0, time.UTC)
	b.Begin(&span.Record{
		Op: "POST /v1/chat", Model: `llama "8b"`, Class: "P1", Start: start, Total: 1500 * ms, Code: 200, TraceID: [16]byte{1},
		InputTokens: 1200, CachedTokens: 1024, InputEstimated: true, OutputTokens: 301, HiddenTokens: 200,
		Labels: []span.Label{{Key: "tenant", Value: "a b=c"}},
	})
	b.AddStage(span.StageRun{Name: span.Queue, Parent: noParent, End: 100 * ms})
	b.AddStage(span.StageRun{Name: span.Upstream, Parent: noParent, Start: 100 * ms, End: 1490 * ms})
	b.AddStage(span.StageRun{Name: span.Queue, Parent: 1, Start: 100 * ms, End: 300 * ms})
	b.AddStage(span.StageRun{Name: span.Prefill, Parent: 1, Start: 300 * ms, End: 450 * ms})
	b.AddStage(span.StageRun{Name: "My.Tool", Parent: 1, Start: 450 * ms, End: 1450 * ms})
	b.AddChunks(450*ms, 1450*ms, 51)
	return []*span.Record{
		b.Record().Clone(),
		{Op: "call", Kind: span.Called, Nested: true, Start: start.Add(100 * ms), Total: 1390 * ms},
		{Op: "chat", Streamed: true, Outcome: span.Timeout, Err: errors.New("too\nslow"), Start: start.Add(time.Second), Total: 30 * time.Second},
	}
}

// logged writes the records as slog does when each request ends, among other messages.
func logged(t testing.TB, handler func(io.Writer) slog.Handler, key string) string {
	var b bytes.Buffer
	h := handler(&b)
	write := func(at time.Time, message string, attrs ...slog.Attr) {
		line := slog.NewRecord(at, slog.LevelInfo, message, 0)
		line.AddAttrs(attrs...)
		require.NoError(t, h.Handle(context.Background(), line))
	}
	for _, rec := range gatewayRecords() {
		write(rec.Start, "cache reloaded", slog.Int("entries", 3))
		write(rec.EndTime(), "request done", slog.String("replica", "gpu-1"), slog.Any(key, rec))
	}
	return b.String()
}

func asJSON(w io.Writer) slog.Handler { return slog.NewJSONHandler(w, nil) }
func asText(w io.Writer) slog.Handler { return slog.NewTextHandler(w, nil) }

func slogFiles(t testing.TB) map[string]string {
	// The default handler writes through package log, and differs from the text handler only before the attributes.
	prefix := regexp.MustCompile(`time=(\d+)-(\d+)-(\d+)T(\S+)Z level=(\w+) msg="([^"]*)"`)
	return map[string]string{
		"JSON":           logged(t, asJSON, "request"),
		"JSON, no key":   logged(t, asJSON, ""),
		"JSON in groups": logged(t, func(w io.Writer) slog.Handler { return asJSON(w).WithGroup("llm") }, "r"),
		"text":           logged(t, asText, "request"),
		"text, no key":   logged(t, asText, ""),
		"default":        prefix.ReplaceAllString(logged(t, asText, "request"), "$1/$2/$3 $4 $5 $6"),
	}
}

func TestSlogLinesGiveTheRecordsThatWereLogged(t *testing.T) {
	want := gatewayRecords()
	for name, file := range slogFiles(t) {
		r, err := replay(t, file, Config{})
		require.NoError(t, err, name)
		require.Equal(t, figures(want), figures(r.records), name)
		got := r.records[0]
		assert.Equal(t, []any{want[0].Labels, want[0].TraceID, "P1", true}, []any{got.Labels, got.TraceID, got.Class, got.InputEstimated}, name)
		assert.Equal(t, 150*ms, known(got.Excluding(span.QueueTime).TTFT()), name)
		assert.EqualValues(t, 2, r.snap.Rates.Ended, "%s: the call is nested", name)
		assert.True(t, r.records[2].Streamed, name)
		assert.Contains(t, r.notes, "passed over: 3", name)
	}
}

func TestSlogLinesByALabelOrAnAttribute(t *testing.T) {
	r, err := replay(t, logged(t, asJSON, "request"), Config{Labels: []string{"replica", "tenant"}})
	require.NoError(t, err)
	assert.Equal(t, []string{"gpu-1", "a b=c"}, []string{r.records[0].Label("replica"), r.records[0].Label("tenant")})
}

func TestSlogLinesWithoutHiddenTokensKeepTheirTPOT(t *testing.T) {
	file := strings.Replace(logged(t, asText, "request"), " request.hidden_tokens=200", "", 1)
	assert.Equal(t, 10*ms, known(mustReplay(t, file).records[0].TPOT()))
}

func TestSlogLinesInOtherUnitsAreRefused(t *testing.T) {
	_, err := replay(t, `{"level": "info", "ts": 1773489600.5, "msg": "done", "r": {"op": "chat", "outcome": "ok", "total": 1.83}}`, Config{})
	assert.ErrorContains(t, err, "nanoseconds")
}

func FuzzSlog(f *testing.F) {
	files := slogFiles(f)
	fuzzLayout(f, files["JSON"], files["text, no key"], files["default"])
}
