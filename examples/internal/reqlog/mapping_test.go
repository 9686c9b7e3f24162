package reqlog

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const nestedLine = `{"sent_at": "2026-03-14T12:00:00Z", "timing": {"e2e_ms": 1500, "first_token_ms": 500, "search": 0.2},` +
	` "response": {"status": 503, "choices": [{"model": "llama"}]}, "usage": {"tokens_in": 1200, "tokens_out": 101}}`

func TestAMappingReachesNestedColumns(t *testing.T) {
	cfg := mapping(t, "start=sent_at,total_ms=timing.e2e_ms, ttft_ms = Timing.First Token ms,stage_search_s=timing.search")
	require.NoError(t, cfg.Mapping.Set("code=response.status,model=response.choices.0.model,input_tokens=usage.tokens_in,label.size=usage.tokens_out"))
	r, err := replay(t, nestedLine, cfg)
	require.NoError(t, err)
	assert.Equal(t, []string{"00:00.000 requests/llama error 1.5s ttft=500ms tokens=1200(0)+0 search=200ms"}, figures(r.records))
	assert.Equal(t, "101", r.records[0].Label("size"))
}

func TestAMappingOverrulesNames(t *testing.T) {
	for _, c := range []struct{ file, pairs, want string }{
		{"duration_ms,took\n1,2", "total_s=took", "ok 2s"},
		{"total_ms,total_s\n1,2", "ignore=total_ms", "ok 2s"},
		{"total_ms,status,upstream\n1,done,500", "code=upstream", "error 1ms"},
		{"a,b\n,2", "total_ms=a,total_s=b", "ok 2s"},
		{"n,info\n1,\"{\"\"ms\"\": 7}\"", "total_ms=info.ms", "ok 7ms"},
		{"total_ms,rpc\n1,RESOURCE_EXHAUSTED", "grpc_code=rpc", "rejected 1ms"},
		{"t0,t1,t2\n10,10.5,12", "start_s=t0,first_token_s=t1,end_s=t2", "ok 2s ttft=500ms"},
		{`{"results": [{"took": 3}]}`, "total_s=took", "ok 3s"},
	} {
		r, err := replay(t, c.file, mapping(t, c.pairs))
		require.NoError(t, err, c)
		_, got, _ := strings.Cut(figures(r.records)[0], "/ ")
		assert.Equal(t, c.want, got, c)
	}
}

func TestBadMappings(t *testing.T) {
	for _, pairs := range []string{"", "total_ms", "total_ms=", "e2e=total_ms", "total_UNIT=e2e", "label.=x"} {
		assert.Error(t, new(Mapping).Set(pairs), pairs)
	}
	for _, file := range []string{"total_ms\n1", `{"took": 1}`} {
		_, err := replay(t, file, mapping(t, "ttft_ms=frist"))
		assert.ErrorContains(t, err, `"frist"`, "a misspelled column is not passed over")
	}
}

var suggested = regexp.MustCompile(`-map (?:'([^']*)'|(\S*[^\s.]))`)

func TestAnErrorSuggestsAMappingThatWorks(t *testing.T) {
	for file, want := range map[string]string{
		nestedLine: "00:00.000 requests/ error 1.5s ttft=500ms tokens=1200(0)+101",
		"Report of today\nFinished at,Response time (ms),Result\n2026-03-14 12:00:02,2000,failed\n": "00:00.000 requests/ error 2s",
		"start_s,e2e_ms,input_tokens,output_tokens\n1,1500,12,3\n":                                  "00:01.000 requests/ ok 1.5s tokens=12(0)+3",
		"latency\n12\n": "00:00.000 requests/ ok 12ms",
		`{"level": "info", "msg": "up"} {"level": "info", "msg": "done", "elapsed": 12}`: "00:00.000 requests/ ok 12ms",
	} {
		_, err := replay(t, file, Config{Ask: true})
		require.Error(t, err, file)
		found := suggested.FindStringSubmatch(err.Error())
		require.NotNil(t, found, err)

		r, err := replay(t, file, mapping(t, strings.ReplaceAll(found[1]+found[2], unitPlaceholder, "ms")))
		require.NoError(t, err, found[0])
		assert.Equal(t, []string{want}, figures(r.records), found[0])
	}
}

func TestADurationIsNotMistakenForATrace(t *testing.T) {
	const file = "start_s,e2e_ms,input_tokens,output_tokens\n1,1500,12,3\n"
	_, err := replay(t, file, Config{Ask: true, SkipBad: true})
	require.ErrorContains(t, err, `"e2e_ms"`)
	require.ErrorContains(t, err, "-map ignore=e2e_ms")

	for _, cfg := range []Config{mapping(t, "ignore=e2e_ms"), {}} { // a caller that cannot ask wants only the arrivals
		r, err := replay(t, file, cfg)
		require.NoError(t, err)
		assert.True(t, r.Trace)
	}
}

func TestColumnsThatLookImportantAreNamed(t *testing.T) {
	for _, column := range []string{
		`"upstream_status": 502`, `"response": {"status": 500}`, `"is_error": true`, `"http_code": 500`, `"error_message": null`, `"result": "bad"`,
		`"e2e_ms": 9`, `"latency_ms": 9`, `"elapsed": 9`, `"timing": {"service_time": 9}`, `"wait_s": 9`,
		`"first_token_ms": 9`, `"ttfb": 9`, `"firstTokenAt": "2026-03-14T12:00:00Z"`, `"created_at": "2026-03-14T12:00:00Z"`,
	} {
		names := regexp.MustCompile(`"(\w+)":`).FindAllStringSubmatch(column, -1)
		notes := mustReplay(t, `{"total_ms": 10, "success": true}`+"\n"+`{"total_ms": 10, "success": true, `+column+"}").notes
		assert.Regexp(t, `Not used.*`+names[len(names)-1][1]+`"`, notes)
	}
	notes := mustReplay(t, `{"total_ms": 10, "success": true, "user": "a", "zip_code": 10115, "tokens_per_s": 40, "max_tokens": 9, "choices": [{}]}`).notes
	assert.NotContains(t, notes, "Not used")
}

func TestSignsOfFailure(t *testing.T) {
	for file, want := range map[string]span.Outcome{
		"duration_ms,response_code\n1,503":      span.Error,
		"duration_ms,response_code\n1,0":        span.Error,
		"duration_ms,status\n1,408":             span.Timeout,
		"duration_ms,status\n1,499":             span.Canceled,
		"duration_ms,status,error\n1,200,broke": span.Error,
		"duration_ms,code\n1,0":                 span.OK,
		`{"duration_ms": 1, "error": {}}`:       span.OK,
	} {
		assert.Equal(t, want, mustReplay(t, file).records[0].Outcome, file)
	}
	_, err := replay(t, "duration_ms,status_code\n1,14", Config{})
	assert.ErrorContains(t, err, "grpc_code")
}

func TestATimeoutIsFoundWhateverSpaceIsInItsText(t *testing.T) {
	const result = `{"attack": "", "seq": 0, "code": 0, "timestamp": "2026-03-14T12:00:00Z", "latency": 5, "bytes_in": 0, "bytes_out": 0, "error": "%s"}`
	for _, space := range []string{" ", "  ", "\u00a0", `\u00a0`, "\u202f", `\t`} {
		for message, want := range map[string]span.Outcome{
			"Request timed out":         span.Timeout,
			"context deadline exceeded": span.Timeout,
			"connection reset by peer":  span.Error,
		} {
			message = strings.ReplaceAll(message, " ", space)
			assert.Equal(t, want, mustReplay(t, fmt.Sprintf(result, message)).records[0].Outcome, "%+q", message)
		}
	}
}

func TestNoOutcomesGiveNoAvailability(t *testing.T) {
	for file, want := range map[string]slo.Verdict{
		"total_ms\n1\n": slo.NoData, "total_ms,status\n1,\n": slo.NoData, "total_ms,error\n1,\n": slo.Met, vllmRequests: slo.NoData,
	} {
		objectives := mustReplay(t, file).snap.Objectives
		assert.Equal(t, want, objectives[1].Verdict, file)
		assert.EqualValues(t, 1, objectives[0].EndToEnd.Total(), "latency is still judged")
	}
}

func FuzzMapping(f *testing.F) {
	f.Add("total_ms=timing.e2e_ms,code=response.status,model=response.choices.0.model,gaps_s=response.choices", nestedLine)
	f.Add("start_s=a,first_token_s=b,end_s=c,label.x=a", "a,b,c\n1,2,3")
	f.Fuzz(func(t *testing.T, pairs, file string) {
		cfg := Config{Ask: true, SkipBad: true}
		if cfg.Mapping.Set(pairs) != nil {
			return
		}
		if r, err := replay(t, file, cfg); err == nil {
			require.Len(t, r.records, r.Requests)
		}
	})
}
