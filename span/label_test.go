package span_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/wire/wiretest"
	"github.com/inferlat/inferlat/span"
)

func labelMap(r *span.Record) map[string]string {
	labels := map[string]string{}
	for _, l := range r.Labels {
		labels[l.Key] = l.Value
	}
	return labels
}

// The requests share one Tracer, so each gets the recycled state of an earlier one.
func TestLabelsBehaveAsAMapOfAtMostEight(t *testing.T) {
	tracer, r := newRecordingTracer(span.Config{}), rand.New(rand.NewPCG(1, 2))
	var dropped uint64
	for range 2000 {
		_, req := tracer.StartAt(context.Background(), "chat", epoch)
		want := map[string]string{}
		for range r.IntN(30) {
			key, value := strings.Repeat("k", r.IntN(11)), strings.Repeat("v", r.IntN(6))
			req.SetLabel(key, value)
			switch {
			case value == "":
				delete(want, key)
			case key == "" || want[key] == "" && len(want) == span.MaxLabels:
				dropped++
			default:
				want[key] = value
			}
		}
		req.EndAt(epoch)
		got := tracer.records[len(tracer.records)-1]
		require.Len(t, got.Labels, len(want))
		require.Equal(t, want, labelMap(got))
	}
	assert.Equal(t, dropped, tracer.Anomalies()[span.BadLabel])
}

func TestAnObservedRecordsLabelsAreMendedInACopy(t *testing.T) {
	given := []span.Label{{"tenant", "a"}, {"", "x"}, {"tenant", "b"}, {"empty", ""}, {"long", strings.Repeat("x", 200)}, {"bytes", "\xff"}}
	before, tracer := slices.Clone(given), newRecordingTracer(span.Config{})
	tracer.Observe(&span.Record{Labels: given})
	assert.Equal(t, before, given)
	assert.Equal(t, map[string]string{"tenant": "b", "long": strings.Repeat("x", 128), "bytes": "\uFFFD"}, labelMap(tracer.records[0]))

	_, req := tracer.Start(t.Context(), "chat")
	req.SetLabel("tenant", "c")
	req.End()
	assert.Equal(t, before, given, "the Tracer did not keep the caller's slice")
}

// labeledRecord adds to fullRecord the fields that need version 2 of the encoding.
func labeledRecord() *span.Record {
	r := fullRecord()
	r.Labels = []span.Label{{"tenant", "acme"}, {"a\"b\n", "=\x1b[2J\" outcome=ok"}}
	r.CachedTokens, r.Choices, r.InputEstimated, r.Unread = 1024, 2, true, true
	return r
}

func TestLabelsStayTextInLogs(t *testing.T) {
	r := labeledRecord()
	var asText, asLog bytes.Buffer
	slog.New(slog.NewTextHandler(&asText, nil)).Info("done", "request", r)
	assert.Contains(t, asText.String(), strconv.Quote(r.Labels[1].Value))
	assert.Equal(t, 1, strings.Count(asText.String(), "\n"))
	assert.Contains(t, r.String(), "tenant=acme")
	assert.NotContains(t, r.String(), "\x1b")

	var logged struct {
		Request, Marshaled struct{ Labels map[string]string }
	}
	slog.New(slog.NewJSONHandler(&asLog, nil)).Info("done", "request", r)
	require.NoError(t, json.Unmarshal(asLog.Bytes(), &logged))
	require.NoError(t, json.Unmarshal([]byte(asJSON(t, r)), &logged.Marshaled))
	assert.Equal(t, labelMap(r), logged.Request.Labels)
	assert.Equal(t, labelMap(r), logged.Marshaled.Labels)
}

func TestVersion2Opens(t *testing.T) {
	want, r := labeledRecord(), new(span.Record)
	require.NoError(t, r.UnmarshalBinary(wiretest.Stored(t, "record-v2.bin", encoded(t, want))))
	assert.Equal(t, want.Labels, r.Labels)
	assert.JSONEq(t, asJSON(t, want), asJSON(t, r))
}

func TestARecordWithNothingNewIsStillWrittenAsVersion1(t *testing.T) {
	assert.Equal(t, wiretest.Stored(t, "record-v1.bin", nil), encoded(t, fullRecord()))
}
