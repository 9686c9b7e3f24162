package main

import (
	"fmt"
	"html"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/slo"
)

func TestATenthOfAnEnvoyLogFails(t *testing.T) {
	var withCodes, without strings.Builder
	for i := range 100 {
		code := map[bool]int{true: 503, false: 200}[i%10 == 0]
		fmt.Fprintf(&withCodes, `{"start_time": %d, "duration_ms": 50, "response_code": %d}`+"\n", 1773489600+i, code)
		fmt.Fprintf(&without, `{"start_time": %d, "duration_ms": 50, "upstream_result": %d}`+"\n", 1773489600+i, code)
	}
	known, unknown := write(t, withCodes.String()), write(t, without.String())
	assert.Contains(t, asText(t, known), "90% ok")

	r := asJSON(t, unknown)
	assert.Equal(t, slo.NoData.String(), strings.ReplaceAll(r.Objectives[1].Verdict, "_", " "))
	assert.Contains(t, strings.Join(r.Notes, "\n"), "-map code=upstream_result")
	for _, files := range [][]string{{known, unknown}, {unknown, known}} {
		assert.Equal(t, slo.Tally{Good: 90, Bad: 10}, asJSON(t, files...).Objectives[1].EndToEnd, "only the requests with an outcome count")
	}
}

func TestSinceAndUntil(t *testing.T) {
	// The sample's requests start 0.25, 0.9, 1.1 and 2 seconds after noon.
	for flags, want := range map[string]int{
		"-since=2026-03-14T12:00:01Z":        2,
		"-since=2026-03-14T13:00:01.1+01:00": 2,
		"-since=1773489602":                  1,
		"-until=2026-03-14T12:00:02Z":        3,
		"-until=2026-03-15":                  4,
		"-until=2026-03-14T12:01":            4,
		"-since=2026-03-14T12:00Z":           4,
		"-since=500ms -until=1s":             2,
	} {
		assert.Equal(t, want, asJSON(t, append(strings.Fields(flags), sample)...).Rates.Ended, flags)
	}
}

func TestRunPicksOne(t *testing.T) {
	file := write(t, "run,start_s,total_ms\nwarm,0,5\nfull,1,7\nfull,2,9\n")
	assert.Len(t, asJSON(t, file).Series, 2)
	for _, run := range []string{"2", "full"} {
		series := asJSON(t, file, "-run", run).Series
		require.Len(t, series, 1)
		assert.Equal(t, []any{"requests", 2}, []any{series[0].Op, series[0].Outcomes["ok"]})
	}
	status, _, stderr := command("", file, "-run", "3")
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "warm, full")
}

func TestByGivesEachGroupsFigures(t *testing.T) {
	file := write(t, strings.Repeat(`{"total_ms": 100, "user": {"team": "<team>"}}`+`{"total_ms": 900, "user": {"team": "b\u001b"}}`, 30))
	page := filepath.Join(t.TempDir(), "page.html")
	report := asText(t, file, "-by", "user.team", "-html", page)
	assert.Regexp(t, `<team> +30 .*100ms`, report)
	assert.Regexp(t, `b\\x1b +30 .*900ms`, report)
	assert.NotContains(t, read(t, page), "<team>")
}

func TestThePageHasAllThatIsPrinted(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.html")
	trace := write(t, "start_s,input_tokens,output_tokens\n0,5000,20\n1,5000,20\n")
	for _, args := range [][]string{{sample, "-plan", "-interpolated", "-split", "700ms"}, {trace, "-slots", "1"}} {
		printed := asText(t, append(args, "-html", page)...)
		saved := strings.Join(strings.Fields(html.UnescapeString(read(t, page))), " ")
		for line := range strings.Lines(printed) {
			// The page has the findings too, as cards of its own.
			words := strings.TrimPrefix(strings.Join(strings.Fields(line), " "), "Note: ")
			words = regexp.MustCompile(`^(Finding \d+\.|Remedy:) `).ReplaceAllString(words, "")
			assert.True(t, strings.Contains(saved, words), words)
		}
	}
}

// A slowReader takes a second for each read.
type slowReader struct{ io.Reader }

func (s slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Second)
	return s.Reader.Read(p)
}

func TestProgressIsShownAndErased(t *testing.T) {
	file, err := os.Open(write(t, strings.Repeat("x", 4e6)))
	require.NoError(t, err)
	defer file.Close()
	synctest.Test(t, func(t *testing.T) {
		var terminal strings.Builder
		p := newProgress("big.csv", file, &terminal)
		buffer := make([]byte, 1e6)
		_, err := p.Read(buffer)
		require.NoError(t, err)
		assert.Empty(t, terminal.String(), "no time has passed")

		p.src = slowReader{file}
		_, err = p.Read(buffer)
		require.NoError(t, err)
		line := terminal.String()
		assert.Contains(t, line, "50%")
		p.erase()
		assert.Equal(t, line+"\r"+strings.Repeat(" ", len(line))+"\r", terminal.String())
	})
}
