package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPrintsTheReportAndAPlan(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out, 500*time.Millisecond))
	for _, want := range []string{
		`server is simulated`, `100% ok`, `SLO "latency"`, `POST /v1/chat/completions, sim: \d+ ok`,
		`TTFT`, `stage queue`, `stage decode`, `\d+ input tokens`, `Capacity plan for`, `\d+ instances?:`, `Erlang C`,
	} {
		assert.Regexp(t, want, out.String())
	}
}
