package reqlog

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

type replayed struct {
	*File
	records []*span.Record
	snap    *latency.Snapshot
	notes   string
}

func replay(t testing.TB, file string, cfg Config) (r replayed, err error) {
	p, err := NewReplay(latency.Config{Sinks: []span.Sink{span.SinkFunc(func(rec *span.Record) { r.records = append(r.records, rec.Clone()) })}})
	require.NoError(t, err)
	r.File, err = Read(strings.NewReader(file), cfg, p.Add)
	p.recordAll() // also after an error, since the sink writes to r
	if err == nil {
		p.EndFile(r.File)
		var notes []string
		r.snap, notes = p.Snapshot()
		slices.SortStableFunc(r.records, func(a, b *span.Record) int { return a.Start.Compare(b.Start) })
		r.notes = strings.Join(append(r.Notes, notes...), "\n")
	}
	return r, err
}

func mustReplay(t *testing.T, file string) replayed {
	t.Helper()
	r, err := replay(t, file, Config{})
	require.NoError(t, err)
	return r
}

// known returns -1 for a measure that is absent.
func known(d time.Duration, ok bool) time.Duration {
	if !ok {
		return -1
	}
	return d
}

const spreadsheet = `Start,Op,Model,Status,Total (s),TTFT (ms),Decode ms,Queue ms,stage_search_ms,Prompt tokens,Output tokens,Cold,Note
2026-03-14 12:00:00,chat,llama,OK,1.2,200,1000,120,30,1200,101,yes,fine
2026-03-14 12:00:01,chat,llama,timeout,30,,,2950,,800,,,
2026-03-14 12:00:02,chat,llama,429,0.001,n/a,,,,800,,,
`

func TestOwnLayout(t *testing.T) {
	r := mustReplay(t, spreadsheet)
	require.Len(t, r.records, 3)
	first := r.records[0]
	assert.Equal(t, []any{"chat", "llama", 1200 * ms, 1200, 101, true}, []any{first.Op, first.Model, first.Total, first.InputTokens, first.OutputTokens, first.Cold})
	assert.Equal(t, 80*ms, known(first.Excluding(span.QueueTime).TTFT()))
	assert.Equal(t, 10*ms, known(first.TPOT()))
	assert.Equal(t, 30*ms, known(first.StageTime("search")))
	assert.Equal(t, 50*ms, first.Unattributed())
	assert.Equal(t, []span.Outcome{span.Timeout, span.Rejected}, []span.Outcome{r.records[1].Outcome, r.records[2].Outcome})
	assert.Equal(t, 31*time.Second, r.snap.Rates.Period())
	require.Len(t, r.Asides, 1)
	assert.Regexp(t, `columns Note$`, r.Asides[0])
	assert.Empty(t, r.notes)
}

func TestOtherWaysToSayIt(t *testing.T) {
	for file, want := range map[string]string{
		"start_s,end_s\n10,11.5":                                    "ok 1.5s -1ns -1ns",
		"latency,ttft\n1.5s,200 ms":                                 "ok 1.5s 200ms -1ns",
		"total_ms,latency_ms,ttft_ms\n1500,7,0":                     "ok 1.5s -1ns -1ns",
		"total_ms,ttft_ms,tpot_ms,output_tokens\n1500,200,12,11":    "ok 1.5s 200ms 12ms",
		"total_ms,ttft_ms,chunks\n1500,200,14":                      "ok 1.5s 200ms 100ms",
		"total_ms,ttft_ms,output_tokens,code\n1500,200,11,503":      "error 1.5s 200ms -1ns",
		`{"total_ms": 1500, "error": "boom"}`:                       "error 1.5s -1ns -1ns",
		`{"total_ms": 1500, "success": false}`:                      "error 1.5s -1ns -1ns",
		`{"total_ms": 1500, "success": true}`:                       "ok 1.5s -1ns -1ns",
		`{"total_ms": 1500, "error": false}`:                        "ok 1.5s -1ns -1ns",
		`{"total_ms": 1500, "inference_ms": 1400, "decode_ms":900}`: "ok 1.5s -1ns -1ns",
	} {
		rec := mustReplay(t, file).records[0]
		assert.Equal(t, want, fmt.Sprint(rec.Outcome, rec.Total, known(rec.TTFT()), known(rec.TPOT())), file)
	}
}

func recordLines(t testing.TB) (string, *latency.Snapshot) {
	var log bytes.Buffer
	rec, err := latency.New(latency.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
		require.NoError(t, json.NewEncoder(&log).Encode(r))
	})}})
	require.NoError(t, err)
	start := time.Date(2020, 3, 14, 12, 0, 0, 0, time.UTC)
	ctx, req := rec.StartAt(context.Background(), "chat", start)
	req.SetClass("P1")
	req.SetLabel("Tenant.id", "acme")
	req.SetCachedTokens(512)
	req.Infer(span.Inferred{Model: "llama", InputTokens: 900, InputEstimated: true, OutputTokens: 12, HiddenTokens: 3, Code: 200, RTT: 2 * ms, Retransmits: 1})
	span.Add(span.Add(ctx, "upstream", start, 400*ms), span.Queue, start.Add(ms), 250*ms)
	span.StartAt(ctx, span.Decode, start.Add(300*ms))
	for _, at := range []time.Duration{300, 310, 390, 400, 420} {
		req.ChunkAt(start.Add(at * ms))
	}
	req.EndAt(start.Add(450 * ms))
	rec.Observe(&span.Record{Op: "POST host", Kind: span.Called, Nested: true, Start: start, Total: 400 * ms, TraceID: [16]byte{1}})
	rec.Observe(&span.Record{Op: "chat", Streamed: true, Cold: true, Outcome: span.Truncated, Start: start, Total: 9 * ms})
	rec.Observe(&span.Record{Op: "chat", Streamed: true, Empty: true, Unread: true, Choices: 2, Start: start, Total: 9 * ms})
	return log.String(), rec.Snapshot()
}

func TestRecordsComeBackAsTheyWereWritten(t *testing.T) {
	lines, live := recordLines(t)
	r := mustReplay(t, lines)
	var again bytes.Buffer
	for _, rec := range r.records {
		require.NoError(t, json.NewEncoder(&again).Encode(rec))
	}
	assert.ElementsMatch(t, strings.Split(lines, "\n"), strings.Split(again.String(), "\n"))
	assert.Empty(t, r.Asides)
	assert.Equal(t, live.Rates, r.snap.Rates)
	assert.Equal(t, live.Objectives[0].QueueExcluded, r.snap.Objectives[0].QueueExcluded)
	assert.Zero(t, r.snap.Select("", "").ITL.Count(), "a log has only the longest gap")
}

func TestWhatAFileCannotSupportIsLeftOut(t *testing.T) {
	r := mustReplay(t, "start_s,total_ms,ttft_ms,output_tokens,outcome\n1,900,100,2,ok\n,900,100,9,ok\n3,,,,error\n")
	s := r.snap.Select("", "")
	assert.Equal(t, []uint64{2, 2, 0, 0, 0, 0}, []uint64{s.Total.Count(), s.TPOT.Count(), s.ITL.Count(), s.LongestGap.Count(), s.Failed.Count(), s.Chunks})
	assert.Zero(t, r.snap.Rates)
	assert.Empty(t, r.snap.Timeline)
	assert.Zero(t, r.snap.Objectives[1].ErrorBudget)
	assert.Regexp(t, `1 of 3 .*no start`, r.notes)
	assert.Regexp(t, `duration .*\b1 failed`, r.notes)
}

const (
	vllmBench = `{"model_id": "m", "request_rate": Infinity, "mean_ttft_ms": 1, "p99_ttft_ms": 2, "input_lens": [10, 20, 30],
		"output_lens": [5, 0, 0], "ttfts": [0.1, 0.0, 0.0], "itls": [[0.01, 0.03], [], []], "errors": ["", "", "boom"], "start_times": [7, 8, 9]}`
	llmperfFile = `[{"error_code": null, "ttft_s": 0.5, "end_to_end_latency_s": 1.5, "inter_token_latency_s": 9, "number_output_tokens": 11},
		{"error_code": 429, "ttft_s": 0, "end_to_end_latency_s": 0, "number_output_tokens": 1}]`
	vllmRequests = `{"input_toks": 9, "output_toks": 11, "arrival_time": 1773489600, "queued_ts": 50, "scheduled_ts": 51, "first_token_ts": 51.5, "last_token_ts": 52.5}`
)

func TestBenchmarkLayouts(t *testing.T) {
	r := mustReplay(t, vllmBench)
	s := r.snap.Select("", "m")
	assert.Equal(t, []uint64{1, 2, 1, 2}, []uint64{s.Outcomes[span.OK], s.Outcomes[span.Error], s.TTFT.Count(), s.ITL.Count()})
	assert.Equal(t, []time.Duration{140 * ms, 10 * ms, 2 * time.Second}, []time.Duration{s.Total.Max(), s.TPOT.Max(), r.snap.Rates.Period()})
	assert.Regexp(t, `1 of 3 .*nothing`, r.notes)

	s = mustReplay(t, llmperfFile).snap.Select("", "")
	assert.Equal(t, []uint64{1, 1, 1, 0}, []uint64{s.Outcomes[span.OK], s.Outcomes[span.Rejected], s.TTFT.Count(), s.ITL.Count()})
	assert.Equal(t, 100*ms, s.TPOT.Max())

	rec := mustReplay(t, vllmRequests).records[0]
	assert.Equal(t, []time.Duration{2500 * ms, 1500 * ms, 500 * ms}, []time.Duration{rec.Total, known(rec.TTFT()), known(rec.Excluding(span.QueueTime).TTFT())})
	assert.Equal(t, int64(1773489600), rec.Start.Unix())
}

func TestBadFiles(t *testing.T) {
	for file, pattern := range map[string]string{
		"total_ms\n":                                  "no requests",
		"latency\n12":                                 `line 2: latency .*"12".* unit.* latency_ms`,
		"op,total_ms\na,1\nb,":                        "line 3: total_ms .*no value",
		"total_ms,total_s\n1,1":                       `"total_ms".*"total_s".* same`,
		"total_ms,queue_ms,queue_s\n1,0,0":            `"queue_ms".*"queue_s".* same`,
		"total_s,ttft_s\n1.5,200":                     `ttft_s .*"200".* total .*1\.5s`,
		"total_ms,ttft_ms,queue_ms\n900,50,300":       `queue_ms .*"300".* TTFT .*50ms`,
		"total_ms,queue_ms,decode_ms\n900,500,500":    "stages .* total .*900ms",
		"total_ms,outcome\n1,maybe":                   `outcome .*"maybe".* ok, error`,
		"start_s,end_s\n2,1":                          `end_s .*"1".* start`,
		"start_s,input_tokens,output_tokens\n1,,2":    `line 2: input_tokens .*""`,
		"timestamp,input_tokens,output_tokens\n5,1,2": "timestamp_s .*timestamp_ms",
		"op,ttft_ms\na,1":                             "op, ttft_ms.* total_ms",
		"duration_s,ttft_mean,ttft_p99\n60,1,2":       "summary",
		`{"total_ms": 1, "stages": [{"name": "a", "end_ms": 1, "parent": 0}]}`: "stage 1 of 1",
		strings.Replace(vllmRequests, "51.5", "0", 1):                          `first_token_ts .*"0".* order`,
		strings.Replace(vllmBench, "[10, 20, 30]", "[10]", 1):                  `input_lens .*\b1\b.*\b3\b`,
		strings.Replace(vllmBench, "0.03", "NaN", 1):                           "request 1 of 3: itls",
	} {
		_, err := replay(t, file, Config{})
		require.Error(t, err, file)
		assert.Regexp(t, pattern, err.Error(), file)
	}
}

func TestSkipBadCountsWhatItLeavesOut(t *testing.T) {
	r, err := replay(t, "{\"total_ms\": 1}\n{\"total_ms\": -2}\n{\"total_\n{\"total_ms\": 3}\n{\"total_ms\"", Config{SkipBad: true})
	require.NoError(t, err)
	assert.Equal(t, 2, r.Requests)
	assert.Regexp(t, `\b3 bad rows.* line 2: total_ms .*"-2"`, r.notes)
}

func TestLookalikeNamesAreNoted(t *testing.T) {
	for _, other := range []string{"CAFÉ", "café.", "cafe\u0301", "ｃafé"} {
		assert.Contains(t, mustReplay(t, "model,total_ms\ncafé,1\n"+other+",1").notes, "look like one name", other)
	}
	assert.Contains(t, mustReplay(t, "model,total_ms\nllama 8b,1\nllama\u00a08b,1").notes, "look like one name")
	assert.NotContains(t, mustReplay(t, "model,total_ms\ngpt-4.1,1\ngpt-41,1").notes, "look like")
}

// rows is a CSV file that is made as it is read.
type rows struct {
	n, limit int
	pending  bytes.Buffer
}

func newRows(limit int) io.Reader {
	return io.MultiReader(strings.NewReader("start_ms,op,total_ms,ttft_ms,queue_ms,input_tokens,output_tokens\n"), &rows{limit: limit})
}

func (r *rows) Read(p []byte) (int, error) {
	for ; r.pending.Len() < len(p) && r.n < r.limit; r.n++ {
		fmt.Fprintf(&r.pending, "%d,chat,%d.5,%d.25,%d,900,120\n", 10*r.n, 1000+r.n%997, 100+r.n%89, r.n%83)
	}
	return r.pending.Read(p)
}

func TestMemoryIsFlat(t *testing.T) {
	const warm, all = 10_000, 60_000
	p, err := NewReplay(latency.Config{})
	require.NoError(t, err)
	var heap []float64
	_, err = Read(newRows(all), Config{}, func(q *Request) {
		p.Add(q)
		if p.requests == warm || p.requests == all {
			p.recordAll()
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heap = append(heap, float64(stats.HeapAlloc))
		}
	})
	require.NoError(t, err)
	assert.Less(t, (heap[1]-heap[0])/(all-warm), 8.0, "bytes kept for each row")
}

func FuzzReplay(f *testing.F) {
	lines, _ := recordLines(f)
	for _, file := range []string{spreadsheet, lines, vllmBench, llmperfFile, vllmRequests, "start_s,input_tokens,output_tokens\n1,2,3"} {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		if r, err := replay(t, file, Config{SkipBad: true}); err == nil {
			require.Len(t, r.records, r.Requests)
			_, err = r.snap.MarshalBinary()
			require.NoError(t, err)
		}
	})
}

func BenchmarkReplay(b *testing.B) {
	const n = 10_000
	file, err := io.ReadAll(newRows(n))
	require.NoError(b, err)
	for b.Loop() {
		p, _ := NewReplay(latency.Config{})
		_, err := Read(bytes.NewReader(file), Config{}, p.Add)
		require.NoError(b, err)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/row")
}
