package abuse

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

// bothSides runs fill at a limit, one past it and far past it. Each time what is over the limit
// must be counted as the anomaly, the heap must stay small, and every output must still work.
func bothSides(t *testing.T, limit int, anomaly span.Anomaly, fill func(rec *latency.Recorder, n int), check func(t *testing.T, snap *latency.Snapshot, n int)) {
	for _, n := range []int{limit, limit + 1, 200_000} {
		t.Run(strconv.Itoa(n), func(t *testing.T) {
			before, rec := liveHeap(), recorder(t, latency.Config{})
			fill(rec, n)
			assert.Less(t, liveHeap(), before+4<<20)

			snap := rec.Snapshot()
			assert.EqualValues(t, n-limit, snap.Anomalies[anomaly])
			check(t, snap, n)
			requireEveryOutputWorks(t, rec)
		})
	}
}

func TestSeriesLimit(t *testing.T) {
	bothSides(t, 128, latency.TooManySeries, func(rec *latency.Recorder, n int) {
		for i := range n {
			rec.Observe(&span.Record{Op: "chat", Model: strconv.Itoa(i), Total: time.Second})
		}
	}, func(t *testing.T, snap *latency.Snapshot, n int) {
		assert.Len(t, snap.Series, min(n, 129))
		assert.EqualValues(t, n-128, snap.Select("chat", span.Other).Total.Count())
		assert.EqualValues(t, n, snap.Select("", "").Total.Count())
	})
}

func TestStageNameLimit(t *testing.T) {
	bothSides(t, 32, latency.TooManyNames, func(rec *latency.Recorder, n int) {
		for i := range n {
			ctx, req := rec.Start(context.Background(), "chat")
			span.Time(ctx, strconv.Itoa(i)).End()
			req.End()
		}
	}, func(t *testing.T, snap *latency.Snapshot, n int) {
		assert.Len(t, snap.Series[0].Stages, min(n, 33))
		assert.EqualValues(t, n-32, snap.Series[0].Stage(span.Other).Count())
	})
}

func TestStagesInARequestLimit(t *testing.T) {
	bothSides(t, 1024, span.TooManyStages, func(rec *latency.Recorder, n int) {
		ctx, req := rec.Start(context.Background(), "chat")
		for range n {
			ctx, _ = span.Start(ctx, "tool") // each inside the last, and left open
		}
		req.End()
	}, func(t *testing.T, snap *latency.Snapshot, n int) {
		kept := snap.Slowest()[0]
		assert.Len(t, kept.Stages(), 1024)
		assert.Equal(t, n-1024, kept.DroppedStages)
	})
}

func TestChunksHaveNoLimit(t *testing.T) {
	const n = 20_000_000
	rec := recorder(t, latency.Config{})
	_, req := rec.Start(context.Background(), "chat")
	at := time.Now()
	assert.Less(t, allocated(func() {
		for i := range time.Duration(n) {
			at = at.Add(1 + i%1000*time.Microsecond)
			req.ChunkAt(at)
		}
	}), uint64(1<<20))
	req.EndAt(at)
	assert.EqualValues(t, n-1, rec.Snapshot().Series[0].ITL.Count())
}

func TestNameLimit(t *testing.T) {
	for _, n := range []int{128, 129, 256 << 20} {
		before, rec := liveHeap(), recorder(t, latency.Config{})
		func() {
			name := strings.Repeat("x", n)
			ctx, req := rec.Start(context.Background(), name)
			req.SetModel(name)
			req.SetClass(name)
			span.Time(ctx, name).End()
			req.End()
		}()
		assert.Less(t, liveHeap(), before+4<<20, "the cut name keeps the whole one alive")

		snap, want := rec.Snapshot(), strings.Repeat("x", 128)
		s := &snap.Series[0]
		assert.Equal(t, []string{want, want, want, want}, []string{s.Op, s.Model, s.Classes[0].Name, s.Stages[0].Name})
		assert.Equal(t, n > 128, snap.Anomalies[span.BadName] > 0)
	}
}

// countingWriter keeps nothing of a response but its length.
type countingWriter struct {
	header http.Header
	n      int
}

func (w *countingWriter) Header() http.Header         { return w.header }
func (w *countingWriter) Write(p []byte) (int, error) { w.n += len(p); return len(p), nil }
func (w *countingWriter) WriteHeader(int)             {}
func (w *countingWriter) Flush()                      {}

// answer serves one body of the given size through the middleware, in writes of 16 KiB.
func answer(rec *latency.Recorder, contentType, head, tail string, size int) (passed int) {
	out, text := &countingWriter{header: http.Header{}}, []byte(strings.Repeat("a", 16<<10))
	latencyhttp.Handler(rec, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		fmt.Fprint(w, head)
		for left := size - len(head) - len(tail); left > 0; left -= len(text) {
			_, _ = w.Write(text[:min(left, len(text))])
		}
		fmt.Fprint(w, tail)
	})).ServeHTTP(out, httptest.NewRequest(http.MethodPost, "/v1/completions", nil))
	return out.n
}

const (
	completionHead = `{"choices":[{"finish_reason":"stop","text":"`
	completionTail = `"}],"usage":{"prompt_tokens":7,"completion_tokens":9}}`
)

func TestAnEventOrBodyOfAnySizeIsReadInLittleMemory(t *testing.T) {
	for contentType, frame := range map[string][2]string{"application/json": {}, "text/event-stream": {"data: ", "\n\n"}} {
		for _, size := range []int{4 << 20, 100 << 20} {
			t.Run(fmt.Sprint(contentType, size), func(t *testing.T) {
				rec, framed := recorder(t, latency.Config{}), size+len(frame[1]) // an event ends before its blank line
				assert.Less(t, allocated(func() {
					assert.Equal(t, framed, answer(rec, contentType, frame[0]+completionHead, completionTail+frame[1], framed))
				}), uint64(2<<20))

				snap := rec.Snapshot()
				assert.EqualValues(t, 1, snap.Series[0].Outcomes[span.OK])
				assert.EqualValues(t, 9, snap.Series[0].OutputTokens)
				assert.Empty(t, snap.Anomalies)
			})
		}
	}
}

func TestSnapshotSizeLimit(t *testing.T) {
	data := make([]byte, latency.MaxSnapshotSize+1)
	copy(data, "ILsn\x01")
	assert.Less(t, allocated(func() {
		assert.ErrorContains(t, new(latency.Snapshot).UnmarshalBinary(data), strconv.Itoa(latency.MaxSnapshotSize))
		assert.ErrorContains(t, new(latency.Snapshot).UnmarshalBinary(data[:latency.MaxSnapshotSize]), "checksum", "it is read")
	}), uint64(1<<20))
}

// A sketch of a nanosecond and a century is 50 bytes, and takes 30 KiB once it is decoded.
func TestSmallSnapshotCannotAskForEndlessMemory(t *testing.T) {
	rec := recorder(t, latency.Config{})
	rec.Observe(&span.Record{Total: 1})
	rec.Observe(&span.Record{Total: 100 * 365 * 24 * time.Hour})
	wide := rec.Snapshot().Series[0]
	snapshot := func(series int) *latency.Snapshot {
		s := new(latency.Snapshot)
		for i := range series {
			wide.Op = fmt.Sprintf("%06d", i)
			s.Series = append(s.Series, wide)
		}
		return s
	}

	_, err := snapshot(4096).MarshalBinary() // it decodes what it wrote
	require.NoError(t, err)
	_, err = snapshot(50_000).MarshalBinary()
	assert.ErrorContains(t, err, "512 MiB")
}
