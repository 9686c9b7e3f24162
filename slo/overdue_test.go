package slo_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

var midnight = time.Date(2020, time.March, 1, 0, 0, 0, 0, time.UTC)

// requestAged returns a request that began some time after midnight, and has had chunks at the given times.
func requestAged(begin, age time.Duration, chunks ...time.Duration) (rec *span.Record) {
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) { rec = r.Clone() })}})
	start := midnight.Add(begin)
	_, req := tracer.StartAt(context.Background(), "chat", start)
	for _, at := range chunks {
		req.ChunkAt(start.Add(at))
	}
	req.EndAt(start.Add(age))
	return rec
}

func TestWhenARequestIsOverdue(t *testing.T) {
	const s, m = time.Second, time.Minute
	with := func(measure slo.Measure, budget slo.Budget) slo.Config {
		return slo.Config{Objectives: []slo.Objective{{Name: "o", Measure: measure, Budget: budget, Target: 0.99}}}
	}
	for name, c := range map[string]struct {
		cfg    slo.Config
		chunks []time.Duration
		after  time.Duration
	}{
		"the defaults":              {slo.Config{}, nil, 30 * s},
		"no objective":              {slo.Config{Objectives: []slo.Objective{}}, nil, 2 * m},
		"a generous TTFT":           {with(slo.TTFT, slo.Budget{Base: m}), nil, 2 * m},
		"a long total":              {with(slo.Total, slo.Budget{Base: 10 * m}), nil, 20 * m},
		"time for each token":       {with(slo.ResponseTime, slo.Budget{PerOutputToken: 10 * time.Millisecond}), nil, 81920 * time.Millisecond},
		"a silent stream":           {slo.Config{}, []time.Duration{s, 2 * s}, 32 * s},
		"a stream with a slow pace": {slo.Config{}, []time.Duration{0, 20 * s, 40 * s}, 240 * s},
		"a budget for gaps":         {with(slo.LongestGap, slo.Budget{Base: 5 * m}), []time.Duration{s}, 10*m + s},
		"the caller's own limit":    {slo.Config{OverdueAfter: 2 * s}, []time.Duration{0, 20 * s}, 22 * s},
	} {
		e, err := slo.NewEvaluator(c.cfg)
		require.NoError(t, err)
		assert.False(t, e.Overdue(requestAged(0, c.after, c.chunks...)), name)
		assert.True(t, e.Overdue(requestAged(0, c.after+time.Millisecond, c.chunks...)), name)
	}
	assert.True(t, (*slo.Evaluator)(nil).Overdue(requestAged(0, 3*m)))
	_, err := slo.NewEvaluator(slo.Config{OverdueAfter: -1})
	assert.ErrorContains(t, err, "OverdueAfter is -1ns")
}

func TestAUsualWaitIsNotOverdueButAFreezeTeachesNothing(t *testing.T) {
	const m = time.Minute
	for name, chunks := range map[string][]time.Duration{"a whole answer": nil, "a pause in a stream": {0}} {
		e, err := slo.NewEvaluator(slo.Config{})
		require.NoError(t, err)
		for i := range 1000 { // one freeze holds these up, and they all end ok
			begin := time.Duration(i) * 100 * time.Millisecond
			e.Observe(requestAged(begin, 10*m-begin, chunks...))
		}
		assert.True(t, e.Overdue(requestAged(10*m, m, chunks...)), name)

		for i := range time.Duration(3) {
			e.Observe(requestAged(20*m+i*2*m, 90*time.Second, chunks...))
		}
		assert.False(t, e.Overdue(requestAged(30*m, 3*m, chunks...)), name)
		assert.True(t, e.Overdue(requestAged(30*m, 5*m, chunks...)), name)
		assert.True(t, e.Overdue(requestAged(3*time.Hour, m, chunks...)), "%s is forgotten in time", name)

		another := requestAged(30*m, m, chunks...)
		another.Op = "embed"
		assert.True(t, e.Overdue(another), name)
	}
}

func TestOneOffOpsDoNotCrowdOutAUsualWait(t *testing.T) {
	e, err := slo.NewEvaluator(slo.Config{})
	require.NoError(t, err)
	for i := range 1000 {
		e.Observe(&span.Record{Op: fmt.Sprint(i), Start: midnight, Total: time.Minute})
	}
	for i := range time.Duration(3) {
		e.Observe(requestAged(i*time.Minute, time.Minute))
	}
	assert.False(t, e.Overdue(requestAged(5*time.Minute, time.Minute)))
}

func TestAStreamIsAbandonedOnlyAfterSilence(t *testing.T) {
	const s = time.Second
	ended := func(outcome span.Outcome, total time.Duration, chunks ...time.Duration) slo.Verdict {
		rec := requestAged(0, total, chunks...)
		rec.Outcome = outcome
		return slo.Abandoned.Judge(rec)
	}
	assert.Equal(t, slo.Missed, ended(span.Canceled, 60*s, s))
	assert.Equal(t, slo.Met, ended(span.Canceled, 3*s, s, 2*s), "its user pressed stop")
	assert.Equal(t, slo.Met, ended(span.Canceled, 28*s, 0, 10*s, 20*s), "that is its pace")
	assert.Equal(t, slo.Met, ended(span.Timeout, 60*s, s), "availability counts that")
	assert.Equal(t, slo.NoData, ended(span.Canceled, 60*s))
}
