package latencystream_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/latency/latencystream"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A reference is a body's file and the right reading of it.
type reference struct {
	File        string
	Status      int
	ContentType string `json:"content_type"`
	Headers     map[string]string
	Split       string
	reading

	Hidden  int     `json:"hidden_tokens"`
	TPOT    float64 `json:"tpot_ms"`
	Queue   float64 `json:"queue_ms"`
	NoStage string  `json:"no_stage"`
	SLO     string
}

type reading struct {
	Outcome span.Outcome
	Input   int `json:"input_tokens"`
	Output  int `json:"output_tokens"`
	Chunks  int
}

func readingOf(r *span.Record) reading {
	return reading{r.Outcome, r.InputTokens, r.OutputTokens, r.Chunks}
}

func (ref *reference) response(pieces [][]byte, pause time.Duration) response {
	header := typed(ref.ContentType)
	for key, value := range ref.Headers {
		header.Set(key, value)
	}
	return response{cmp.Or(ref.Status, http.StatusOK), header, pieces, pause}
}

// checkAtAnySplit sends a body along every route, in pieces of each size, and hands check the Records.
func checkAtAnySplit(t *testing.T, tp *tape, ref *reference, body []byte, sizes []int, check func(rec *span.Record, how string)) {
	for how, route := range routes() {
		for _, size := range sizes {
			out := route(t, tp.Recorder, latencystream.Config{}, ref.response(slices.Collect(slices.Chunk(body, size)), 0))
			require.True(t, bytes.Equal(body, out), "the bytes changed")
			check(tp.take(t), how)
		}
	}
}

func TestCases(t *testing.T) {
	index, err := os.ReadFile("testdata/cases.json")
	require.NoError(t, err)
	var cases []reference
	require.NoError(t, json.Unmarshal(index, &cases))
	require.NotEmpty(t, cases)

	for _, c := range cases {
		body, err := os.ReadFile(filepath.Join("testdata", c.File))
		require.NoError(t, err)
		t.Run(c.File, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tp := newTape(t)
				checkAtAnySplit(t, tp, &c, body, []int{1, 2, 3, 7, 64, len(body)}, func(rec *span.Record, how string) {
					assert.Equal(t, c.reading, readingOf(rec), how)
					assert.False(t, rec.Unread, how)
				})
				byEvent := bytes.SplitAfter(body, []byte(cmp.Or(c.Split, "\n\n")))
				byEvent = slices.DeleteFunc(byEvent, func(piece []byte) bool { return len(piece) == 0 })
				for how, route := range routes() {
					route(t, tp.Recorder, latencystream.Config{}, c.response(byEvent, 20*ms))
					checkTimes(t, &c, tp.take(t), how)
				}
			})
		})
	}
}

func checkTimes(t *testing.T, c *reference, rec *span.Record, how string) {
	assert.Equal(t, c.reading, readingOf(rec), how)
	if c.Hidden > 0 {
		assert.Equal(t, c.Hidden, rec.HiddenTokens, how)
	}
	if c.TPOT > 0 {
		assert.InEpsilon(t, c.TPOT, float64(orAbsent(rec.TPOT()))/float64(ms), 0.25, how)
	}
	assert.Equal(t, time.Duration(c.Queue)*ms, rec.Waited(span.QueueTime), how)
	if c.NoStage != "" {
		_, has := rec.StageTime(c.NoStage)
		assert.False(t, has, how)
	}
	if c.SLO == "met" {
		objective := slo.Objective{Name: "latency", Budget: slo.DefaultBudget(), Target: 0.99}
		assert.Equal(t, slo.Met, objective.Judge(rec).Verdict, how)
	}
}

// TestRecordings reads responses that were recorded from about 30 providers.
func TestRecordings(t *testing.T) {
	for _, ref := range dataset.JSON[[]reference](t, "reference/responses.json") {
		body := dataset.Read(t, "data/responses/"+ref.File)
		t.Run(ref.File, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				checkAtAnySplit(t, newTape(t), &ref, body, []int{13, 1000, max(len(body), 1)}, func(rec *span.Record, how string) {
					require.Equal(t, ref.reading, readingOf(rec), how)
					require.False(t, rec.Unread, how)
				})
			})
		})
	}
}
