package latency_test

import (
	"bytes"
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/span"
)

func TestTailIsBlamedOnItsOwnStage(t *testing.T) {
	rec := recorder(t, latency.Config{})
	for i := range 1000 {
		queue := time.Duration(0)
		if i%50 == 0 {
			queue = 900 * ms
		}
		inTurn(rec, "chat", epoch, nil, stage{span.Queue, queue}, stage{span.Decode, 100 * ms})
		inTurn(rec, "chat", epoch, func(req *span.Request) { req.SetOutcome(span.Rejected) }, stage{span.Queue, ms})
	}
	s := rec.Snapshot().Select("", "")
	for between, want := range map[[2]float64][]latency.Share{
		{0, 1}:       {{span.Decode, 100.0 / 118, 100 * ms}, {span.Queue, 18.0 / 118, 18 * ms}},
		{0.25, 0.75}: {{span.Decode, 1, 100 * ms}},
		{0.99, 1}:    {{span.Queue, 0.9, 900 * ms}, {span.Decode, 0.1, 100 * ms}},
	} {
		shares, err := s.TotalShares(between[0], between[1])
		require.NoError(t, err)
		assert.Equal(t, want, shares)
	}
	_, err := s.TTFTShares(0, 1)
	require.ErrorIs(t, err, quantile.ErrEmpty)
	_, err = s.TotalShares(99, 100)
	require.ErrorContains(t, err, "[0, 1]")
}

func TestQueuesShareOfMeasuredTTFT(t *testing.T) {
	reference := dataset.JSON[map[string]struct {
		Share map[string]float64 `json:"queue_share_of_ttft"`
	}](t, "reference/vllm-requests.json")
	require.Len(t, reference, 2)
	for name, want := range reference {
		rec := recorder(t, latency.Config{})
		for line := range bytes.Lines(dataset.Read(t, "data/vllm-requests/"+name)) {
			var ts map[string]json.RawMessage
			require.NoError(t, json.Unmarshal(line, &ts))
			at := func(field string) time.Time {
				var seconds float64
				require.NoError(t, json.Unmarshal(ts[field+"_ts"], &seconds))
				return epoch.Add(nanos.FromSeconds(seconds))
			}
			inTurn(rec, "chat", at("queued"), func(req *span.Request) { req.ChunkAt(at("first_token")) },
				stage{span.Queue, at("scheduled").Sub(at("queued"))}, stage{span.Prefill, at("first_token").Sub(at("scheduled"))},
				stage{span.Decode, at("last_token").Sub(at("first_token"))})
		}
		for part, from := range map[string]float64{"all": 0, "at_or_above_p99": 0.99} {
			shares, err := rec.Snapshot().Series[0].TTFTShares(from, 1)
			require.NoError(t, err)
			t.Logf("%s, %s: %.4f against %.4f", name, part, shares[0].Fraction, want.Share[part])
			assert.Equal(t, span.Queue, shares[0].Stage)
			assert.InDelta(t, want.Share[part], shares[0].Fraction, 0.02)
		}
	}
}

func TestWholeRequestsOutliveFastTraffic(t *testing.T) {
	rec := recorder(t, latency.Config{})
	slow, failed := trace.TraceID{1}, trace.TraceID{2}
	rec.Observe(&span.Record{Start: epoch, Total: time.Minute, TraceID: slow, Sampled: true})
	rec.Observe(&span.Record{Start: epoch, Outcome: span.Timeout, TraceID: failed})
	inTurn(rec, "stream", epoch, func(req *span.Request) { req.ChunkAt(epoch.Add(ms)) }, stage{span.Prefill, ms})
	const n = 40_000
	for i := range time.Duration(n) {
		rec.Observe(&span.Record{Start: epoch.Add(i * 10 * ms), Total: ms + i, Outcome: span.Rejected * span.Outcome(i%2)})
	}

	snap := rec.Snapshot()
	require.Len(t, snap.Slowest(), 8)
	assert.Equal(t, []time.Duration{time.Minute, ms + n - 1}, []time.Duration{snap.Slowest()[0].Total, snap.Slowest()[1].Total})
	assert.Equal(t, "stream", snap.SlowestTTFT()[0].Op)
	require.Len(t, snap.Failures(), 9)
	assert.Equal(t, ms+n-1, snap.Failures()[0].Total)
	for id, want := range map[trace.TraceID]bool{slow: true, failed: true, {3}: false, {}: false} {
		_, found := snap.Find(id)
		assert.Equal(t, want, found)
	}
	assert.Equal(t, []latency.Exemplar{{TraceID: slow, End: epoch.Add(time.Minute), Total: time.Minute}}, snap.Series[0].Exemplars)
}

func TestSampleIsUniformOverUnevenTrafficAndInstances(t *testing.T) {
	end := epoch.Add(5*time.Minute - 1)
	// A tenth of the requests are "few": they are most of one instance's time, and all of another's.
	uneven, quiet := recorder(t, latency.Config{}), recorder(t, latency.Config{})
	for i := range time.Duration(1000) {
		uneven.Observe(&span.Record{Op: "few", Start: epoch.Add(i * 100 * ms)})
		quiet.Observe(&span.Record{Op: "few", Start: epoch.Add(i * 100 * ms)})
	}
	for i := range time.Duration(18_000) {
		uneven.Observe(&span.Record{Op: "many", Start: epoch.Add(2*time.Minute + i*10*ms)})
	}
	for _, take := range []func(*latency.Recorder) *latency.Snapshot{
		(*latency.Recorder).Snapshot, func(r *latency.Recorder) *latency.Snapshot { return r.RecentAt(end) },
	} {
		snap := take(uneven)
		require.NoError(t, snap.Merge(take(quiet)))
		sample, few := snap.Sample(), 0.0
		for _, r := range sample {
			if r.Op == "few" {
				few++
			}
		}
		n := float64(len(sample))
		assert.True(t, n >= 100 && n <= 512, n)
		assert.InDelta(t, 0.1*n, few, 6*math.Sqrt(0.09*n), "six standard deviations")
	}
}

func TestFoldedStacks(t *testing.T) {
	rec := recorder(t, latency.Config{})
	for range 2 {
		ctx, req := rec.StartAt(t.Context(), "a;b\nc", epoch)
		span.Add(span.Add(ctx, span.Inference, epoch, 5*ms), span.Decode, epoch.Add(ms), 4*ms)
		req.EndAt(epoch.Add(8 * ms))
	}
	assert.Equal(t, `a,b\nc 6000`+"\n"+`a,b\nc;inference 2000`+"\n"+`a,b\nc;inference;decode 8000`+"\n", rec.Snapshot().Folded())
}

func TestTimelineCoversAnyLengthOfTime(t *testing.T) {
	for _, step := range []time.Duration{ms, time.Second, time.Hour, 100 * 24 * time.Hour} {
		rec := recorder(t, latency.Config{})
		for i := range time.Duration(1000) {
			inTurn(rec, "chat", epoch.Add((i*7%1000)*step), nil, stage{span.Queue, 10 * ms}, stage{span.Decode, (90 + 900*(i*7%1000/500)) * ms})
		}
		points := rec.Snapshot().Timeline
		assert.LessOrEqual(t, len(points), 120)
		var ended uint64
		for i, p := range points {
			ended += p.OK
			assert.True(t, i == 0 || p.Start.Equal(points[i-1].End))
		}
		assert.EqualValues(t, 1000, ended)
		first, _ := points[0].ResponseTime(0.5)
		last, _ := points[len(points)-1].ResponseTime(0.99)
		assert.InEpsilon(t, 100*ms, first, 0.125)
		assert.InEpsilon(t, time.Second, last, 0.125)
		assert.Equal(t, 10*ms, points[0].MeanQueueTime())
	}
}
