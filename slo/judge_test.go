package slo_test

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

// epoch is when a synctest bubble begins.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// A request waits in the network and then the queue, and decodes until its total. Times are in ms.
type request struct {
	outcome               span.Outcome
	network, queue, total time.Duration
	chunks                []time.Duration
	input, output         int
	streamed, cold        bool
}

func (r request) record() (rec *span.Record) {
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) { rec = r.Clone() })}})
	ctx, req := tracer.StartAt(context.Background(), "chat", epoch)
	at := func(d time.Duration) time.Time { return epoch.Add(d * ms) }
	span.Add(ctx, span.Network, epoch, r.network*ms)
	span.Add(ctx, span.Queue, at(r.network), r.queue*ms)
	if waited := r.network + r.queue; r.total > waited {
		span.Add(ctx, span.Decode, at(waited), (r.total-waited)*ms)
	}
	for _, c := range r.chunks {
		req.ChunkAt(at(c))
	}
	req.Infer(span.Inferred{InputTokens: r.input, OutputTokens: r.output, Streamed: r.streamed, Outcome: r.outcome})
	if r.cold {
		req.MarkColdStart()
	}
	req.EndAt(at(r.total))
	return rec
}

func evaluator(tb testing.TB, objectives ...slo.Objective) *slo.Evaluator {
	e, err := slo.NewEvaluator(slo.Config{Objectives: objectives})
	require.NoError(tb, err)
	return e
}

func statusOf(tb testing.TB, o slo.Objective, records ...*span.Record) slo.Status {
	e := evaluator(tb, o)
	for _, r := range records {
		e.Observe(r)
	}
	return e.Results().Objectives[0]
}

// views returns one request's result end-to-end and then queue-excluded, such as "bad good".
// A request that is left out is "out".
func views(s slo.Status) string {
	names := map[slo.Tally]string{{Good: 1}: "good", {Bad: 1}: "bad", {}: "out"}
	return names[s.EndToEnd] + " " + names[s.QueueExcluded]
}

func within200(m slo.Measure) slo.Objective {
	return slo.Objective{Name: "test", Measure: m, Budget: slo.Budget{Base: 200 * ms}, Target: 0.99}
}

func TestDefaultBudgetIsLinear(t *testing.T) {
	for _, c := range dataset.Math[struct {
		Tokens int
		Millis float64 `json:"linear_1000"`
	}](t, "token_budget") {
		assert.Equal(t, nanos.Round(c.Millis*1e6), slo.DefaultBudget().For(c.Tokens, 999))
	}
	assert.Equal(t, 200*ms, slo.DefaultBudget().For(-5, -5))
	huge := slo.Budget{Base: math.MaxInt64, Per1kInput: math.MaxInt64, PerOutputToken: math.MaxInt64}
	assert.Equal(t, time.Duration(math.MaxInt64), huge.For(math.MaxInt, math.MaxInt))
}

func TestOutcomesUnderTheDefaultObjectives(t *testing.T) {
	c := func(millis ...time.Duration) []time.Duration { return millis }
	for name, tc := range map[string]struct {
		request
		latency, availability string
	}{
		"at the budget":             {request{total: 200}, "good good", "good good"},
		"over it":                   {request{total: 201}, "bad bad", "good good"},
		"with time for its tokens":  {request{total: 230, input: 2000}, "good good", "good good"},
		"late from queueing":        {request{queue: 150, total: 300}, "bad good", "good good"},
		"a long stream":             {request{chunks: c(100, 9000), total: 9000}, "good good", "good good"},
		"a stream with no chunk":    {request{streamed: true, total: 10}, "bad bad", "good good"},
		"a fast error":              {request{outcome: span.Error, total: 1}, "bad bad", "bad bad"},
		"a timeout":                 {request{outcome: span.Timeout, queue: 50, total: 50}, "bad bad", "bad bad"},
		"truncated after a chunk":   {request{outcome: span.Truncated, chunks: c(10), total: 20}, "bad bad", "bad bad"},
		"rejected":                  {request{outcome: span.Rejected, total: 1}, "bad out", "bad out"},
		"invalid":                   {request{outcome: span.Invalid, total: 900}, "out out", "out out"},
		"canceled early":            {request{outcome: span.Canceled, total: 100}, "out out", "out out"},
		"canceled late":             {request{outcome: span.Canceled, streamed: true, total: 300}, "bad bad", "out out"},
		"canceled late in a queue":  {request{outcome: span.Canceled, queue: 300, total: 300}, "bad out", "out out"},
		"canceled after its TTFT":   {request{outcome: span.Canceled, chunks: c(100), total: 900}, "good good", "out out"},
		"canceled after a late one": {request{outcome: span.Canceled, queue: 200, chunks: c(300), total: 900}, "bad good", "out out"},
	} {
		defaults := slo.DefaultObjectives()
		assert.Equal(t, tc.latency, views(statusOf(t, defaults[0], tc.record())), name)
		assert.Equal(t, tc.availability, views(statusOf(t, defaults[1], tc.record())), name)
	}
}

func TestMeasures(t *testing.T) {
	c := func(millis ...time.Duration) []time.Duration { return millis }
	queue := within200(slo.StageTime)
	queue.Stage = span.Queue
	perToken := within200(slo.ResponseTime)
	perToken.Budget.PerOutputToken = 10 * ms
	for i, tc := range []struct {
		slo.Objective
		request
		want slo.Verdict
	}{
		{within200(slo.Total), request{chunks: c(10), total: 300}, slo.Missed},
		{within200(slo.Total), request{outcome: span.Canceled, chunks: c(10), total: 100}, slo.NoData},
		{within200(slo.TTFT), request{total: 300}, slo.NoData},
		{within200(slo.TPOT), request{chunks: c(500, 900), output: 3, total: 900}, slo.Met},
		{within200(slo.TPOT), request{chunks: c(500, 900), total: 900}, slo.Missed},
		{within200(slo.TPOT), request{chunks: c(500), total: 900}, slo.NoData},
		{within200(slo.LongestGap), request{chunks: c(500, 510, 711), total: 711}, slo.Missed},
		{within200(slo.LongestGap), request{chunks: c(500, 510), total: 900}, slo.Met},
		{within200(slo.LongestGap), request{outcome: span.Canceled, chunks: c(500), total: 900}, slo.Missed},
		{queue, request{queue: 200, total: 900}, slo.Met},
		{queue, request{outcome: span.Canceled, queue: 100, total: 100}, slo.NoData},
		{queue, request{outcome: span.Canceled, queue: 100, total: 150}, slo.Met},
		{queue, request{outcome: span.Canceled, queue: 201, total: 201}, slo.Missed},
		{perToken, request{output: 10, total: 300}, slo.Met},
		{perToken, request{output: 10, chunks: c(300), total: 300}, slo.Missed},
	} {
		assert.Equal(t, tc.want, tc.Judge(tc.record()).Verdict, "case %d", i)
		assert.Equal(t, tc.want, statusOf(t, tc.Objective, tc.record()).Verdict, "case %d", i)
	}
	assert.Equal(t, slo.Judgment{Verdict: slo.Missed, Measured: 350 * ms, Budget: 215 * ms},
		slo.DefaultObjectives()[0].Judge(request{queue: 50, total: 400, input: 1000}.record()))
}

func TestWhichRequestsAnObjectivePicks(t *testing.T) {
	o := within200(slo.Total)
	o.Op, o.Model, o.Class = "chat", "llama", "P1"
	for i, tc := range []struct {
		span.Record
		want string
	}{
		{span.Record{Op: "chat", Model: "llama", Class: "P1"}, "good good"},
		{span.Record{Op: "chat", Model: "llama", Class: "P1/degraded"}, "good good"},
		{span.Record{Op: "chat", Model: "llama", Class: "P10"}, "out out"},
		{span.Record{Op: "chat", Model: "qwen", Outcome: span.Error}, "out out"},
		{span.Record{Op: "chat"}, "out out"},
		{span.Record{Op: "chat", Outcome: span.Error}, "bad bad"},
		{span.Record{Outcome: span.Rejected}, "bad out"},
		{span.Record{Outcome: span.Canceled, Total: time.Second}, "bad bad"},
		{span.Record{Op: "chat", Model: "llama", Class: "P1", Kind: span.Called}, "good good"},
		{span.Record{Op: "chat", Model: "llama", Class: "P1", Kind: span.Called, Nested: true}, "out out"},
	} {
		assert.Equal(t, tc.want, views(statusOf(t, o, &tc.Record)), "case %d", i)
	}
	calls := within200(slo.Total)
	calls.Calls = true
	assert.Equal(t, slo.Tally{Good: 1}, statusOf(t, calls, &span.Record{}, &span.Record{Kind: span.Called, Nested: true}).EndToEnd)
}

func TestWhatIsLeftOutIsCountedAndShownUnfiltered(t *testing.T) {
	o := slo.DefaultObjectives()[0]
	o.ExcludeNetwork, o.ExcludeColdStarts, o.CutOff = true, true, time.Second
	var records []*span.Record
	for _, r := range []request{
		{total: 100, input: 10}, {network: 150, total: 300}, {cold: true, total: 900}, {total: 5000}, {total: 500, input: 10},
		{outcome: span.Timeout, total: 5000}, {outcome: span.Rejected}, {outcome: span.Invalid}, {outcome: span.Canceled},
	} {
		records = append(records, r.record())
	}
	s := statusOf(t, o, records...)
	assert.Equal(t, slo.Tally{Good: 2, Bad: 2}, s.QueueExcluded)
	assert.Equal(t, slo.Tally{Good: 1, Bad: 4}, s.EndToEnd)
	assert.Equal(t, slo.Tally{Good: 1, Bad: 5}, s.Unfiltered)
	assert.Equal(t, slo.LeftOut{Rejected: 1, Canceled: 1, Invalid: 1, ColdStarts: 1, Outliers: 1}, s.LeftOut)
	assert.EqualValues(t, 1, s.Failed)
	assert.EqualValues(t, 1, s.NoTokenCount)
	assert.Regexp(t, `"latency".*\bmissed\b.*queue-excluded\D*2 of 4\D+1 failed\D+0 allowed`, s.String())
}

func TestOnlyATotalLacksItsOutputTokens(t *testing.T) {
	budget := slo.Budget{Base: 200 * ms, Per1kInput: 100 * ms, PerOutputToken: ms}
	for _, d := range []time.Duration{100, 250, 900} { // within the base, within the budget, and late
		whole := request{total: d, input: 1000}
		counted := request{total: d, input: 1000, output: 5}
		stream := request{total: d, input: 1000, chunks: []time.Duration{d}}
		lacking := func(m slo.Measure) string {
			o := slo.Objective{Name: "latency", Measure: m, Budget: budget, Target: 0.99}
			count := func(r request) uint64 { return statusOf(t, o, r.record()).NoTokenCount }
			return fmt.Sprint(count(whole), count(counted), count(stream))
		}
		assert.Equal(t, "1 0 0", lacking(slo.ResponseTime), "%d ms", d)
		assert.Equal(t, "1 0 1", lacking(slo.Total), "%d ms", d)
	}
}

// A stream that completed with no chunk is judged by its total, whichever path counts it.
func TestAnEmptyStreamIsMeasuredAsATotal(t *testing.T) {
	budget := slo.Budget{Base: 200 * ms, Per1kInput: 100 * ms, PerOutputToken: ms}
	o := slo.Objective{Name: "latency", Budget: budget, Target: 0.99}
	for _, total := range []time.Duration{100 * ms, 250 * ms, 900 * ms} { // within the base, within the budget, and late
		rec := &span.Record{Streamed: true, Empty: true, Total: total, InputTokens: 1000}
		assert.EqualValues(t, 1, statusOf(t, o, rec).NoTokenCount, total)

		rec.OutputTokens = 5
		assert.Zero(t, statusOf(t, o, rec).NoTokenCount, total)
		sample, _ := o.Sample(rec)
		assert.Equal(t, slo.Sample{Measured: total, InputTokens: 1000, OutputTokens: 5}, sample)
	}
}
