package alert_test

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

// newLiveReplay is a replay whose Watcher also sees the requests in flight.
func newLiveReplay(t *testing.T, cfg alert.Config, objectives ...slo.Objective) *replay {
	t.Helper()
	var tracer *span.Tracer
	cfg.InFlight = func(now time.Time) iter.Seq2[*span.Record, int] { return tracer.AllInFlight(now) }
	r := newReplay(t, cfg, objectives...)
	tracer = r.tracer
	return r
}

func (r *replay) begin(n int) (open []*span.Request) {
	for range n {
		_, req := r.tracer.StartAt(context.Background(), "chat", r.now)
		open = append(open, req)
	}
	return open
}

func TestStuck(t *testing.T) {
	for name, c := range map[string]struct {
		qps  float64
		hung int
		want []string
	}{
		"two lost requests":            {1, 2, nil},
		"three":                        {1, 3, []string{"+stuck_requests@3m40s", "-stuck_requests@12m10s"}},
		"a few in heavy traffic":       {20, 11, nil},
		"1% of a minute's":             {20, 13, []string{"+stuck_requests@3m40s", "-stuck_requests@12m10s"}},
		"all, and nothing else coming": {0, 16, []string{"+stuck_requests@3m40s", "-stuck_requests@12m10s"}},
	} {
		r := newLiveReplay(t, alert.Config{}) // with no objective, a request is overdue after 2 minutes
		r.steady(time.Minute, c.qps)
		hung := r.begin(c.hung)
		r.steady(10*time.Minute, c.qps)
		for _, req := range hung {
			req.EndAt(r.now)
		}
		r.steady(5*time.Minute, c.qps)
		assert.Equal(t, c.want, r.changes(), name)
	}
}

func TestShares(t *testing.T) {
	type phase struct {
		length    time.Duration
		good, bad int // every 10 seconds
	}
	const minute, hour = time.Minute, time.Hour
	for name, c := range map[string]struct {
		outcome span.Outcome
		phases  []phase
		want    []string
	}{
		"a moment of shedding":      {span.Rejected, []phase{{hour, 100, 0}, {20 * time.Second, 100, 1000}, {hour, 100, 0}}, nil},
		"shedding at the limit":     {span.Rejected, []phase{{hour, 95, 5}}, nil},
		"lasting shedding":          {span.Rejected, []phase{{hour, 100, 0}, {hour, 50, 50}, {hour, 100, 0}}, []string{"+shed_load@1h1m10s", "-shed_load@2h2m0s"}},
		"shedding that hovers":      {span.Rejected, []phase{{10 * minute, 90, 10}, {10 * minute, 96, 4}, {10 * minute, 90, 10}}, []string{"+shed_load@2m0s"}},
		"four rejections in a lull": {span.Rejected, []phase{{hour, 0, 0}, {20 * time.Second, 0, 1}, {minute, 0, 0}, {20 * time.Second, 0, 1}, {hour, 0, 0}}, nil},
		"a steady share of invalid": {span.Invalid, []phase{{3 * hour, 75, 25}}, nil},
		"a jump from that share":    {span.Invalid, []phase{{hour, 75, 25}, {10 * minute, 40, 60}, {hour, 75, 25}}, []string{"+invalid_jump@1h1m20s", "-invalid_jump@1h11m50s"}},
		"invalid from the start":    {span.Invalid, []phase{{3 * hour, 60, 40}}, []string{"+invalid_jump@2m0s", "-invalid_jump@2h2m0s"}},
		"a second jump": {span.Invalid, []phase{{10 * minute, 100, 0}, {hour, 60, 40}, {5 * minute, 100, 0}, {10 * minute, 60, 40}},
			[]string{"+invalid_jump@11m20s", "-invalid_jump@1h11m50s", "+invalid_jump@1h16m20s"}},
	} {
		r := newReplay(t, alert.Config{})
		for _, p := range c.phases {
			r.run(p.length, func() {
				r.send(p.good, ms, span.OK)
				r.send(p.bad, ms, c.outcome)
			})
		}
		assert.Equal(t, c.want, r.changes(), name)
	}
}

func TestStuckAndSharePresetsAreOffForOneWhoGivesEveryOtherKind(t *testing.T) {
	for name, c := range map[string]struct {
		cfg  alert.Config
		want int
	}{
		"some presets are taken": {alert.Config{}, 2},
		"none is":                {alert.Config{Burns: alert.DefaultBurns}, 0},
		"one is asked for":       {alert.Config{Burns: alert.DefaultBurns, Stuck: alert.DefaultStuck()}, 1},
		"both are emptied":       {alert.Config{Stuck: []alert.Stuck{}, Shares: []alert.Share{}}, 0},
	} {
		r := newLiveReplay(t, c.cfg) // which empties Percentiles and Drops
		r.begin(10)
		r.run(5*time.Minute, func() { r.send(10, ms, span.Rejected) })
		assert.Len(t, r.Firing(), c.want, name)
	}
}

func TestBadStuckAndShares(t *testing.T) {
	none := (*span.Tracer)(nil).AllInFlight
	for want, cfg := range map[string]alert.Config{
		"without Config.InFlight": {Stuck: alert.DefaultStuck()},
		"share is 2":              {Stuck: []alert.Stuck{{Name: "s", Share: 2}}, InFlight: none},
		"window is -1s":           {Stuck: []alert.Stuck{{Name: "s", For: -time.Second}}, InFlight: none},
		"limit is 0":              {Shares: []alert.Share{{Name: "s"}}},
		"symptom is 9":            {Shares: []alert.Share{{Name: "s", Symptom: 9, Limit: 0.1}}},
		"the same name":           {Shares: []alert.Share{{Name: "qps_drop", Limit: 0.1}}},
	} {
		_, err := alert.New(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestALongStreamCountsOnceInAPercentile(t *testing.T) {
	p := alert.DefaultPercentiles()[2]
	p.Windows = 1
	r := newLiveReplay(t, alert.Config{Percentiles: []alert.Percentile{p}, Stuck: []alert.Stuck{}})
	streams := r.begin(20) // alike in every way
	for _, req := range streams {
		req.ChunkAt(r.now.Add(2 * time.Second))
	}
	r.run(time.Minute, func() {})
	require.Len(t, r.Firing(), 1)
	assert.Contains(t, r.Firing()[0].Detail, "20 of 20 requests")

	r.run(9*time.Minute, func() {})
	for _, req := range streams {
		req.EndAt(r.now)
	}
	r.run(5*time.Minute, func() {})
	assert.Equal(t, []string{"+ttft_p99@1m0s", "-ttft_p99@2m0s"}, r.changes())
}

func TestALongPromptIsNotLateBeforeItsTokensAreKnown(t *testing.T) {
	r := newLiveReplay(t, alert.Config{Stuck: []alert.Stuck{}}, slo.DefaultObjectives()...)
	streams := r.begin(50)
	for _, req := range streams {
		req.ChunkAt(r.now.Add(time.Second))
	}
	r.run(10*time.Minute, func() {})
	for _, req := range streams {
		req.SetInputTokens(100_000)
		req.EndAt(r.now)
	}
	r.run(time.Minute, func() {})
	assert.Empty(t, r.changes())
}

func BenchmarkCheckWithTenThousandStreams(b *testing.B) {
	tracer, start := span.NewTracer(span.Config{}), time.Now().Add(-time.Minute)
	for i := range 10_000 {
		ctx, req := tracer.StartAt(context.Background(), "chat", start.Add(time.Duration(i)))
		span.StartAt(ctx, span.Decode, start)
		req.ChunkAt(start.Add(100 * ms))
	}
	evaluator, err := slo.NewEvaluator(slo.Config{})
	require.NoError(b, err)
	w, err := alert.New(alert.Config{Evaluator: evaluator, InFlight: tracer.AllInFlight})
	require.NoError(b, err)
	b.ReportAllocs()
	for b.Loop() {
		w.Check()
	}
}
