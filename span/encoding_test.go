package span_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/wire/wiretest"
	"github.com/inferlat/inferlat/span"
)

// fullRecord returns a Record with something in every field that version 1 of the encoding has.
func fullRecord() *span.Record {
	r := replayed(900, func(ctx context.Context, req *span.Request) {
		addStage(ctx, span.Queue, 0, 300)
		ctx = addStage(ctx, span.Inference, 300, 880)
		addStage(ctx, span.Prefill, 300, 420)
		span.StartAt(ctx, span.Decode, at(420))
		req.InferChunk(at(420), false)
		req.InferChunk(at(500), true)
		req.InferChunk(at(880), true)
		req.SetClass("P1")
		req.MarkColdStart()
		req.Infer(span.Inferred{Model: "llama", InputTokens: 2048, OutputTokens: 30, HiddenTokens: 6, Code: 200, RTT: 2 * ms, Retransmits: 1})
		req.Fail(errors.New("the prompt was: secret"))
	})
	r.TraceID, r.SpanID, r.Sampled = trace.TraceID{1}, trace.SpanID{2}, true
	return r
}

func encoded(tb testing.TB, r *span.Record) []byte {
	b, err := r.MarshalBinary()
	require.NoError(tb, err)
	return b
}

func asJSON(tb testing.TB, r *span.Record) string {
	b, err := json.Marshal(r)
	require.NoError(tb, err)
	return string(b)
}

func TestVersion1Opens(t *testing.T) {
	want, r := fullRecord(), new(span.Record)
	require.NoError(t, r.UnmarshalBinary(wiretest.Stored(t, "record-v1.bin", encoded(t, want))))
	assert.Equal(t, encoded(t, want), encoded(t, r))
	assert.JSONEq(t, asJSON(t, want), asJSON(t, r))
	assert.Equal(t, want.StageTotals(), r.StageTotals())
	assert.Equal(t, 120*ms, orAbsent(r.Excluding(span.QueueTime).TTFT()))
}

func TestErrorTextIsNotStored(t *testing.T) {
	assert.NotContains(t, string(encoded(t, fullRecord()))+asJSON(t, fullRecord()), "secret")
}

func TestDamagedEncodingsChangeNothing(t *testing.T) {
	r := span.Record{Op: "before"}
	for how, b := range wiretest.Damaged(encoded(t, fullRecord())) {
		require.Error(t, r.UnmarshalBinary(b), how)
	}
	require.ErrorContains(t, r.UnmarshalBinary(wiretest.Newer(encoded(t, fullRecord()))), "format version 99")
	assert.Equal(t, span.Record{Op: "before"}, r)
}

func FuzzUnmarshalBinary(f *testing.F) {
	f.Add(encoded(f, fullRecord()))
	f.Add(encoded(f, &span.Record{Op: "chat", Start: epoch, Total: time.Second}))
	f.Add(encoded(f, labeledRecord()))
	f.Fuzz(func(t *testing.T, b []byte) {
		var r span.Record
		if r.UnmarshalBinary(wiretest.Seal(b)) != nil {
			return
		}
		require.NoError(t, new(span.Record).UnmarshalBinary(encoded(t, &r)))
		require.NotEmpty(t, r.String()+asJSON(t, &r)+r.LogValue().String())
		require.GreaterOrEqual(t, r.Excluding(span.QueueTime|span.NetworkTime).Total(), time.Duration(0))
	})
}

func TestNamesCannotBreakAWaterfall(t *testing.T) {
	r := replayed(10, func(ctx context.Context, req *span.Request) {
		req.SetModel("a\nb")
		for range 50 {
			ctx = addStage(ctx, "\x1b[2J\n"+strings.Repeat("x", 100), 0, 10)
		}
	})
	lines := strings.Split(r.String(), "\n")
	assert.Len(t, lines, 42)
	assert.Regexp(t, `\b10 (more )?stages`, lines[41])
	assert.NotContains(t, r.String(), "\x1b")
}
