package reqlog

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/span"
)

func sample(t testing.TB, name string) string {
	t.Helper()
	contents, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(contents)
}

func mapping(t testing.TB, pairs string) Config {
	t.Helper()
	cfg := Config{Ask: true}
	require.NoError(t, cfg.Mapping.Set(pairs))
	return cfg
}

// figures gives each record as "start op/model outcome total", and then what else is known of it.
func figures(records []*span.Record) (lines []string) {
	for _, r := range records {
		line := fmt.Sprintf("%s %s/%s %v %v", r.Start.Format("04:05.000"), r.Op, r.Model, r.Outcome, r.Total.Round(ms))
		if ttft, ok := r.TTFT(); ok {
			line += fmt.Sprint(" ttft=", ttft.Round(ms))
		}
		if tpot, ok := r.TPOT(); ok {
			line += fmt.Sprint(" tpot=", tpot.Round(time.Microsecond))
		}
		if r.InputTokens > 0 {
			line += fmt.Sprintf(" tokens=%d(%d)+%d", r.InputTokens, r.CachedTokens, r.OutputTokens)
		}
		parts := []string{line}
		for _, stage := range r.StageTotals() {
			parts = append(parts, fmt.Sprintf("%s=%v", stage.Name, stage.Time.Round(ms)))
		}
		lines = append(lines, strings.Join(parts, " "))
	}
	return lines
}

const chat = "POST /v1/chat/completions/"

// samples were written for these tests, after each tool's source or documentation.
var samples = []struct {
	files  []string
	layout string
	want   []string
	notes  []string // a word or a figure from each
}{
	{[]string{"envoy.log"}, "Envoy access log", []string{
		"00:00.250 " + chat + " ok 1.83s", "00:01.000 " + chat + " canceled 900ms", "00:02.000 " + chat + " truncated 700ms",
		"00:03.000 " + chat + " timeout 15s", "00:04.000 " + chat + " rejected 0s", "00:05.000 GET /v1/files/{id}/ error 31ms",
	}, []string{"first token", "TCP", `"upstream_service_time"`, "line 1"}},
	{[]string{"envoy.jsonl"}, "Envoy access log", []string{
		"00:00.250 " + chat + "llama ok 1.83s tokens=1200(0)+0", "00:01.000 " + chat + " canceled 900ms", "00:02.000 " + chat + " error 5ms",
		"00:03.000 POST /llm.Chat/Stream/ timeout 40ms",
	}, []string{"first token"}},
	{[]string{"nginx.jsonl"}, "nginx access log", []string{
		"00:00.249 " + chat + " ok 1.83s", "00:01.000 " + chat + " canceled 2s", "00:02.000 " + chat + " canceled 2s",
		"00:04.996 GET /v1/batches/{id}/ error 4ms",
	}, []string{"first token", "1 of 4", "ttft_UNIT=upstream_header_time"}},
	{[]string{"vegeta.jsonl", "vegeta.csv"}, "vegeta results", []string{
		"00:00.250 low: POST /v1/embeddings/ ok 1.83s", "00:01.000 high: POST /v1/embeddings/ rejected 1ms",
		"00:02.000 high: POST /v1/embeddings/ timeout 30s",
	}, []string{"first token"}},
	{[]string{"k6.jsonl", "k6.csv"}, "k6 samples", []string{
		"00:00.250 " + chat + " ok 1.75s", "00:01.000 " + chat + " error 2s", "00:02.000 " + chat + " timeout 1m0s",
	}, []string{"connect", "dropped 7", "first token", `"http_req_waiting"`}},
	{[]string{"aiperf.jsonl"}, "aiperf records", []string{
		"00:00.250 requests/ ok 250ms ttft=200ms tpot=10ms tokens=550(0)+6", "00:01.000 requests/ canceled 500ms tokens=550(0)+0",
		"00:02.000 requests/ rejected 125ms",
	}, nil},
	{[]string{"guidellm.json"}, "GuideLLM result", []string{
		"00:00.250 run 1 (synchronous)/llama ok 1.5s ttft=250ms tpot=10ms tokens=1200(0)+101",
		"00:02.000 run 2 (constant 2.5 QPS)/ timeout 1m0s tokens=1200(0)+0", "00:03.000 run 2 (constant 2.5 QPS)/ canceled 1s tokens=1200(0)+0",
	}, []string{"2 more successful"}},
	{[]string{"litellm.jsonl", "litellm.csv"}, "LiteLLM log", []string{
		"00:00.250 acompletion/llama ok 1.25s ttft=250ms tpot=10ms tokens=1200(1024)+101", "00:01.000 acompletion/llama ok 2s tokens=30(0)+50",
		"00:02.000 acompletion/llama rejected 125ms",
	}, nil},
	{[]string{"langfuse.jsonl", "langfuse.json"}, "Langfuse observations", []string{
		"00:00.250 answer/llama ok 1.25s ttft=250ms tpot=10ms tokens=1200(1024)+121", "00:01.000 answer/llama timeout 30s",
	}, []string{"not calls of a model", "no end"}},
	{[]string{"otlp.jsonl"}, "OTLP traces", []string{
		"00:00.250 POST /ask/llama ok 1.75s tokens=1200(0)+101 search=90ms llm_request=1.5s queue=300ms",
		"00:00.400 llm_request/llama ok 1.5s ttft=500ms tpot=10ms tokens=1200(0)+101 queue=300ms",
		"00:03.000 POST /ask/ rejected 10ms", "00:04.000 POST /ask/ error 500ms",
	}, []string{"sampled"}},
}

func TestEachToolsFileNeedsNoFlags(t *testing.T) {
	for _, s := range samples {
		for _, name := range s.files {
			r := mustReplay(t, sample(t, name))
			assert.Equal(t, s.layout, r.Layout, name)
			assert.Equal(t, s.want, figures(r.records), name)
			assert.True(t, r.Outcomes, name)
			assert.Len(t, r.Notes, len(s.notes), name)
			for _, word := range s.notes {
				assert.Contains(t, r.notes, word, name)
			}
		}
	}
}

func TestAnExportThatAnotherToolHasRewritten(t *testing.T) {
	file := sample(t, "litellm.csv")
	header, rows, _ := strings.Cut(file, "\n")
	assert.Equal(t, figures(mustReplay(t, file).records), figures(mustReplay(t, strings.ToUpper(header)+"\n"+rows).records))
	assert.Regexp(t, `2 of 3 .*"metadata"`, mustReplay(t, strings.ReplaceAll(file, `""`, "'")).notes, "Python's quotes are not JSON")
}

func TestPublishedTraces(t *testing.T) {
	for name, want := range map[string][]string{
		"mooncake.jsonl": {"0 700 50", "1500 600 20"},
		"burstgpt.csv":   {"5000 700 50", "45000 600 0"},
	} {
		var got []string
		file, err := Read(strings.NewReader(sample(t, name)), Config{Ask: true}, func(q *Request) {
			assert.False(t, q.Timed)
			assert.Equal(t, span.OK, q.Outcome, "every arrival is planned for")
			got = append(got, fmt.Sprint(q.Start.UnixMilli(), q.InputTokens, q.OutputTokens))
		})
		require.NoError(t, err)
		assert.True(t, file.Trace)
		assert.Equal(t, want, got)
	}

	assert.Contains(t, mustReplay(t, sample(t, "burstgpt.csv")).notes, `"Elapsed time"`)
	r, err := replay(t, sample(t, "burstgpt.csv"), mapping(t, "total_s=Elapsed time"))
	require.NoError(t, err)
	assert.False(t, r.Trace)
	assert.Equal(t, []string{"00:05.000 Conversation log/small ok 4s tokens=700(0)+50", "00:45.000 API log/large error 0s tokens=600(0)+0"}, figures(r.records))
}

func TestAMappingAddsToALayout(t *testing.T) {
	for name, pair := range map[string]string{
		"k6.jsonl": "ttft_ms=http_req_waiting", "k6.csv": "ttft_ms=http_req_waiting",
		"nginx.jsonl": "ttft_s=upstream_header_time", "envoy.log": "ttft_ms=upstream_service_time",
	} {
		r, err := replay(t, sample(t, name), mapping(t, pair))
		require.NoError(t, err, name)
		assert.Equal(t, 212*ms, known(r.records[0].TTFT()), name)
		assert.NotContains(t, r.notes, "Not used", name)
	}
}

func TestAnyColumnCanBeALabel(t *testing.T) {
	for _, c := range []struct{ file, column, want string }{
		{"k6.jsonl", "tenant", "acme"}, {"k6.csv", "Tenant", "acme"}, {"otlp.jsonl", "service.name", "app"},
		{"envoy.log", "upstream_host", "10.0.2.1:80"}, {"langfuse.jsonl", "model", "llama"}, {"vegeta.csv", "run", "low"},
		{"litellm.csv", "metadata.usage_object.prompt_tokens_details.cached_tokens", "1024"},
	} {
		r, err := replay(t, sample(t, c.file), Config{Labels: []string{c.column}})
		require.NoError(t, err, c)
		assert.Equal(t, c.want, r.records[0].Label(c.column), c)
	}
	_, err := replay(t, spreadsheet, Config{Labels: []string{"tenant"}})
	assert.ErrorContains(t, err, `"tenant"`)
}

// Result is what vegeta encodes. Package gob sends the type's name, so it has vegeta's.
type Result struct {
	Attack    string
	Seq       uint64
	Code      uint16
	Timestamp time.Time
	Latency   time.Duration
	Body      []byte
	Method    string
	URL       string
	Headers   http.Header
}

func vegetaGob(t testing.TB, bodySize int) string {
	var b bytes.Buffer
	e := gob.NewEncoder(&b)
	for range 2 {
		require.NoError(t, e.Encode(&Result{
			Code: 200, Timestamp: time.Unix(1773489600, 0), Latency: 5 * ms, Body: make([]byte, bodySize),
			Method: "GET", URL: "http://llm.example/health", Headers: http.Header{"Date": {"today"}},
		}))
	}
	return b.String()
}

func TestVegetasOwnEncoding(t *testing.T) {
	file := vegetaGob(t, 10)
	r := mustReplay(t, file)
	assert.Equal(t, []string{"00:00.000 GET /health/ ok 5ms", "00:00.000 GET /health/ ok 5ms"}, figures(r.records))
	assert.Contains(t, r.notes, "several attacks", "both are the first of their attack")

	_, err := replay(t, file[:len(file)-5], Config{})
	assert.ErrorContains(t, err, "result 2")
}

const vllmWithWaits = `{"model_id": "m", "request_rate": 10, "max_concurrency": 1, "input_lens": [100, 100], "output_lens": [3, 3],
	"ttfts": [0.1, 0.1], "itls": [[0.4, 0.4], [0.4, 0.4]], "latencies": [1.0, 1.0], "start_times": [500.0, 502.0], "queue_times": [0.0, 1.8], "errors": ["", ""]}`

func TestVLLMWaitsAndTotals(t *testing.T) {
	r := mustReplay(t, vllmWithWaits)
	assert.Equal(t, []string{
		"08:20.000 requests/m ok 1s ttft=100ms tpot=400ms tokens=100(0)+3 queue=0s",
		"08:20.200 requests/m ok 2.8s ttft=1.9s tpot=400ms tokens=100(0)+3 queue=1.8s",
	}, figures(r.records))
	assert.Equal(t, time.Second, r.records[1].Excluding(span.QueueTime).Total())

	r = mustReplay(t, `{"model_id": "m", "input_lens": [9, 9], "latencies": [0.02, 0], "queue_times": [0, 0], "errors": ["", "boom"], "mean_e2el_ms": 20, "p99_e2el_ms": 20}`)
	assert.Equal(t, []string{"00:00.000 requests/m ok 20ms tokens=9(0)+0 queue=0s", "00:00.000 requests/m error 0s tokens=9(0)+0"}, figures(r.records))
	assert.Equal(t, 20*ms, known(r.records[0].ResponseTime()), "an embedding is not a stream")
}

func TestRunsAreToldApart(t *testing.T) {
	for file, want := range map[string][]string{
		vllmWithWaits + "\n" + vllmBench: {"run 1 (10 QPS)", "run 2"},
		"run,total_ms\n1,5\n2,9\n":       {"run 1", "run 2"},
		`{"total_ms": 5, "labels": {"run": "a"}} {"total_ms": 5, "labels": {"run": "b"}}`: {"a", "b"},
	} {
		r := mustReplay(t, file)
		assert.Equal(t, want, r.Runs)
		require.Len(t, r.snap.Series, 2)
		assert.Equal(t, want, []string{r.snap.Series[0].Op, r.snap.Series[1].Op})
	}
	r := mustReplay(t, "run,op,total_ms\n1,chat,5\n2,chat,9\n")
	assert.Equal(t, "chat", r.snap.Series[0].Op, "objectives pick it")
	assert.Contains(t, r.notes, "-map run=run")
}

func TestATimeThatMarksTheEnd(t *testing.T) {
	const noon, earlier = "00:00.000 ", "59:58.000 "
	for file, want := range map[string]string{
		`{"timestamp": "2026-03-14T12:00:00Z", "level": "info", "message": "done", "duration_ms": 2000}`:       earlier,
		`time=2026-03-14T12:00:00Z level=INFO msg=done duration=2s`:                                            earlier,
		`{"@timestamp": "2026-03-14T12:00:00Z", "status": 200, "request_time": 2.000}`:                         earlier,
		`{"timestamp": "2026-03-14T12:00:00Z", "start_time": "2026-03-14T11:59:58Z", "total_s": 2}`:            earlier,
		`{"timestamp": "2026-03-14T12:00:00Z", "response_code": 200, "response_flags": "-", "duration": 2000}`: noon,
	} {
		assert.Equal(t, want, figures(mustReplay(t, file).records)[0][:len(want)], file)
	}

	const inOrder, outOfOrder = "timestamp_s,total_s\n10,2\n11,1\n", "timestamp_s,total_s\n11,1\n10,3\n"
	assert.Contains(t, mustReplay(t, inOrder).notes, "-map end_s=timestamp_s")
	assert.NotContains(t, mustReplay(t, outOfOrder).notes, "-map end")
	r, err := replay(t, inOrder, mapping(t, "end_s=timestamp_s"))
	require.NoError(t, err)
	assert.Equal(t, int64(8), r.records[0].Start.Unix())
}

func TestOpsOfPaths(t *testing.T) {
	for target, want := range map[string]string{
		"/v1/models?key=secret":                                 "GET /v1/models",
		"https://user:secret@llm.example:8443":                  "GET /",
		"/jobs/123e4567-e89b-12d3-a456-426614174000/parts/12":   "GET /jobs/{id}/parts/{id}",
		"/v1beta/models/gemini-2.5-flash:streamGenerateContent": "GET /v1beta/models/gemini-2.5-flash:streamGenerateContent",
	} {
		assert.Equal(t, want, httpOp("GET", target))
	}
}

// endless repeats a string for ever, and counts what has been read of it.
type endless struct {
	pattern []byte
	read    int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.pattern[e.read%len(e.pattern):])
	e.read += n
	return n, nil
}

func TestEveryFormatHasASizeLimit(t *testing.T) {
	slow.Test(t)
	const mib = 1 << 20
	for start, limit := range map[string]int{
		`{"total_ms": 1, "prompt": "`:       32 * mib,
		`time=2026-03-14T12:00:00Z msg=`:    16 * mib,
		`[2026-03-14T12:00:00.250Z] "GET /`: 16 * mib,
		"1773489600250000000,200,5,":        16 * mib,
		// This announces a message of 1 GB.
		vegetaGob(t, 0) + "\xfc\x3b\x9a\xca\x00": 32 * mib,
	} {
		rest := &endless{pattern: bytes.Repeat([]byte("x"), 1<<16)}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Read(io.MultiReader(strings.NewReader(start), rest), Config{SkipBad: true}, func(*Request) {})
		runtime.ReadMemStats(&after)
		require.ErrorContains(t, err, fmt.Sprintf("over %d MiB", limit/mib))
		assert.Less(t, rest.read, limit+mib)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8*limit), "%.30q", start)
	}
}

// fuzzLayout checks that whatever a file like the samples becomes is refused or gives sound records.
func fuzzLayout(f *testing.F, files ...string) {
	for _, file := range files {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		r, err := replay(t, file, Config{SkipBad: true, Ask: true})
		if err != nil {
			return
		}
		require.Len(t, r.records, r.Requests)
		for _, rec := range r.records {
			require.True(t, rec.Total >= 0 && rec.Total <= 2*year, rec.Total)
			require.LessOrEqual(t, known(rec.TTFT()), rec.Total)
			require.LessOrEqual(t, rec.Waited(span.QueueTime), rec.Total)
		}
		_, err = r.snap.MarshalBinary()
		require.NoError(t, err)
	})
}

func FuzzAIPerf(f *testing.F)   { fuzzLayout(f, sample(f, "aiperf.jsonl")) }
func FuzzEnvoy(f *testing.F)    { fuzzLayout(f, sample(f, "envoy.log"), sample(f, "envoy.jsonl")) }
func FuzzGuideLLM(f *testing.F) { fuzzLayout(f, sample(f, "guidellm.json")) }
func FuzzK6(f *testing.F)       { fuzzLayout(f, sample(f, "k6.jsonl"), sample(f, "k6.csv")) }
func FuzzLangfuse(f *testing.F) {
	fuzzLayout(f, sample(f, "langfuse.jsonl"), sample(f, "langfuse.json"))
}
func FuzzLiteLLM(f *testing.F) { fuzzLayout(f, sample(f, "litellm.jsonl"), sample(f, "litellm.csv")) }
func FuzzNginx(f *testing.F)   { fuzzLayout(f, sample(f, "nginx.jsonl")) }
func FuzzOTLP(f *testing.F)    { fuzzLayout(f, sample(f, "otlp.jsonl")) }
func FuzzTraces(f *testing.F)  { fuzzLayout(f, sample(f, "mooncake.jsonl"), sample(f, "burstgpt.csv")) }
func FuzzVLLM(f *testing.F)    { fuzzLayout(f, vllmWithWaits, vllmBench, vllmRequests) }

func FuzzVegeta(f *testing.F) {
	fuzzLayout(f, sample(f, "vegeta.jsonl"), sample(f, "vegeta.csv"), vegetaGob(f, 10))
}
