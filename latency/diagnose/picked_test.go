package diagnose_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// A step is a stage of a replayed request.
type step struct {
	name       string
	start, end time.Duration
}

// replaySteps records 100 requests that end with their last stage.
func replaySteps(rec *latency.Recorder, op, class string, steps ...step) {
	for i := range 100 {
		start := time.Date(2020, time.March, 1, 0, 0, i, 0, time.UTC)
		ctx, req := rec.StartAt(context.Background(), op, start)
		req.SetClass(class)
		req.SetLabel("tier", class)
		var total time.Duration
		for _, s := range steps {
			span.Add(ctx, s.name, start.Add(s.start), s.end-s.start)
			total = max(total, s.end)
		}
		req.EndAt(start.Add(total))
	}
}

func TestOfParallelStagesTheOneThatEndsLastIsNamed(t *testing.T) {
	const µs = time.Microsecond
	model := step{span.Inference, 900 * ms, 1000 * ms}
	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"the later one ends first":    {[]step{{"sql", 0, 900 * ms}, {"weather", µs, 850*ms + µs}, model}, "sql"},
		"the later one ends last":     {[]step{{"weather", 0, 850 * ms}, {"sql", µs, 900 * ms}, model}, "sql"},
		"three share the time evenly": {[]step{{"sql", 0, 900 * ms}, {"search", µs, 600 * ms}, {"weather", 2 * µs, 300 * ms}, model}, "sql"},
		"a timer around two steps":    {[]step{{"handler", 0, 1000 * ms}, {"sql", µs, 900 * ms}, model}, "sql"},
	} {
		rec := newRecorder(t, nil)
		replaySteps(rec, "chat", "", c.steps...)
		findings := diagnose.Findings(rec.Snapshot())
		require.Equal(t, []diagnose.Rule{diagnose.SlowStage}, rules(findings), name)
		assert.Equal(t, c.want, findings[0].Stage, name)
	}

	rec := newRecorder(t, nil)
	replaySteps(rec, "chat", "", step{"sql", 0, 900 * ms}, step{"weather", µs, 850*ms + µs}, model)
	snap := rec.Snapshot()
	assert.Regexp(t, `"weather".* 50ms`, diagnose.Findings(snap)[0].Evidence)
	shares, err := snap.Select("", "").TotalShares(0, 1)
	require.NoError(t, err)
	assert.Equal(t, "weather", shares[0].Stage, "attributed time keeps its definition")
}

func TestFindingsAreOfTheRequestsThatAnObjectivePicks(t *testing.T) {
	byClass := slo.Objective{Name: "gold", Class: "gold", Budget: slo.Budget{Base: 200 * ms}, Target: 0.99}
	byLabel := byClass
	byLabel.Class, byLabel.Labels = "", slo.Labeled(map[string]string{"tier": "gold"})
	for _, o := range []slo.Objective{byClass, byLabel} {
		rec := newRecorder(t, []slo.Objective{o})
		replaySteps(rec, "chat", "gold", step{span.Inference, 0, 300 * ms})
		replaySteps(rec, "embed", "gold", step{span.Inference, 0, 5 * ms})
		replaySteps(rec, "embed", "batch", step{span.Inference, 0, 2 * time.Second})
		findings := diagnose.Findings(rec.Snapshot())
		require.Equal(t, []diagnose.Rule{diagnose.SlowExecution}, rules(findings))
		assert.Equal(t, "chat", findings[0].Op)

		// Within one series, the other requests' slow model is not the reason either.
		rec = newRecorder(t, []slo.Objective{o})
		replaySteps(rec, "chat", "gold", step{"retrieval", 0, 280 * ms}, step{span.Inference, 280 * ms, 300 * ms})
		replaySteps(rec, "chat", "batch", step{span.Inference, 0, 2 * time.Second})
		findings = diagnose.Findings(rec.Snapshot())
		require.Equal(t, []diagnose.Rule{diagnose.SlowStage}, rules(findings))
		assert.Equal(t, "retrieval", findings[0].Stage)
	}
}

func TestShedLoadComesBeforeASlowUpstream(t *testing.T) {
	rec := newRecorder(t, nil)
	replaySteps(rec, "chat", "", step{span.Upstream, 0, time.Second})
	for range 100 {
		rec.Observe(&span.Record{Op: "chat", Outcome: span.Rejected})
	}
	assert.Equal(t, []diagnose.Rule{diagnose.ShedLoad, diagnose.SlowUpstream}, rules(diagnose.Findings(rec.Snapshot())))
}

func TestOneLostRequestIsNamedButNotFirst(t *testing.T) {
	rec := newRecorder(t, nil)
	for range 20_000 {
		rec.Observe(&span.Record{Op: "embed"})
	}
	replaySteps(rec, "chat", "", step{span.Inference, 0, time.Second})
	rec.StartAt(t.Context(), "chat", time.Now().Add(-time.Hour))
	for range 20_000 {
		rec.Observe(&span.Record{Op: "embed", Outcome: span.Rejected})
	}
	found := rules(diagnose.Findings(rec.Snapshot()))
	assert.Equal(t, diagnose.ShedLoad, found[0])
	assert.Contains(t, found, diagnose.StuckRequests)
}
