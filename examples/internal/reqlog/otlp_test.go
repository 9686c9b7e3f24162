package reqlog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func spanLine(trace int, id, parent string) string {
	return fmt.Sprintf(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"%032d","spanId":%q,"parentSpanId":%q,"name":%[2]q,`+
		`"startTimeUnixNano":1773489600000000000,"endTimeUnixNano":1773489601000000000}]}]}]}`+"\n", trace, id, parent)
}

func TestOddSpansAreCountedOnceOrNamed(t *testing.T) {
	r := mustReplay(t, spanLine(1, "root", "elsewhere")+spanLine(1, "child", "root")+spanLine(1, "child", "root")+
		spanLine(2, "a", "b")+spanLine(2, "b", "a")+`{"resourceMetrics": []}`)
	assert.Equal(t, []string{"00:00.000 root/ ok 1s child=1s"}, figures(r.records))
	assert.Len(t, r.records[0].Stages(), 1)
	for _, pattern := range []string{`twice.*\b1\b`, `ancestors.*\b2\b`, `no spans.*\b1\b`} {
		assert.Regexp(t, pattern, r.notes)
	}

	_, err := replay(t, strings.Replace(spanLine(1, "root", ""), "1773489601", "1773489599", 1), Config{})
	assert.ErrorContains(t, err, "endTimeUnixNano")
}

func TestASpansStatusInEachSpelling(t *testing.T) {
	withStatus := func(code string) string {
		return strings.Replace(spanLine(1, "root", ""), `"name"`, `"status":{"code":`+code+`},"name"`, 1)
	}
	for code, want := range map[string]string{"2": "error", "2.0": "error", `"STATUS_CODE_ERROR"`: "error", "1": "ok", `"STATUS_CODE_UNSET"`: "ok"} {
		assert.Equal(t, want, mustReplay(t, withStatus(code)).records[0].Outcome.String(), code)
	}
	_, err := replay(t, withStatus(`"broken"`), Config{})
	assert.ErrorContains(t, err, "broken")
}

func TestSpansWaitInBoundedMemory(t *testing.T) {
	const traces, limit = 100, 8 << 10
	var file strings.Builder
	for i := range traces {
		file.WriteString(spanLine(i+1, "child", "root") + spanLine(i+1, "root", ""))
	}
	file.WriteString(spanLine(1, "late", "root"))

	var ops []string
	held := &traceBuffer{limit: limit, byID: map[string]*bufferedTrace{}}
	r := newReader(Config{}, func(q *Request) {
		assert.LessOrEqual(t, held.size, limit)
		ops = append(ops, q.Op)
	})
	r.candidates = []*layout{otlpWith(held)}
	result, err := r.read(strings.NewReader(file.String()))
	require.NoError(t, err)
	assert.Equal(t, strings.Repeat("root ", traces)+"late", strings.Join(ops, " "))
	assert.Contains(t, strings.Join(result.Notes, "\n"), "1 of 101 requests")
}
