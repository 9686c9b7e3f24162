package slo_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/wire/wiretest"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

const day = 24 * time.Hour

func send(e *slo.Evaluator, n int, outcome span.Outcome) {
	for range n {
		e.Observe(&span.Record{Outcome: outcome})
	}
}

func availability(e *slo.Evaluator) slo.Status { return e.Results().Objectives[1] }

func TestNoRequestsIsNoPass(t *testing.T) {
	for _, s := range evaluator(t).Results().Objectives {
		assert.Equal(t, slo.NoData, s.Verdict)
		assert.InDelta(t, 1, s.ErrorBudget.Remaining(), 0)
		_, burning := s.ErrorBudget.BurnRate()
		assert.False(t, burning)
	}
	assert.Empty(t, evaluator(t, []slo.Objective{}...).Results().Objectives)
}

func TestFailingOrSheddingMostRequests(t *testing.T) {
	for outcome, want := range map[span.Outcome][2]slo.Verdict{span.Error: {slo.Missed, slo.Missed}, span.Rejected: {slo.Met, slo.Missed}} {
		e := evaluator(t)
		send(e, 900, outcome)
		send(e, 100, span.OK)
		assert.Equal(t, want, [2]slo.Verdict{e.Results().Objectives[0].Verdict, availability(e).Verdict})
	}
}

func TestGoodputAndTheRecentWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := evaluator(t)
		send(e, 600, span.OK)
		send(e, 7, span.Canceled)
		e.Observe(&span.Record{Start: epoch, Total: time.Second})
		time.Sleep(time.Minute)
		assert.InDelta(t, 10, e.Results().Goodput(), 0)
		assert.Equal(t, e.Results(), e.Recent())

		time.Sleep(4 * time.Minute)
		assert.Equal(t, slo.NoData, e.Recent().Objectives[0].Verdict)
		assert.Equal(t, slo.Tally{Good: 600, Bad: 1}, e.Recent().Objectives[0].ErrorBudget.InPeriod)
		assert.Equal(t, slo.Tally{Good: 600, Bad: 1}, e.RecentAt(epoch.Add(time.Minute)).Objectives[0].EndToEnd)
	})
}

func TestGoodDaysPayForAnOverrunUntilItRollsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := evaluator(t)
		for range 10 {
			send(e, 1000, span.OK)
			time.Sleep(day)
		}
		send(e, 5, span.Error)
		send(e, 45, span.OK)
		budget := availability(e).ErrorBudget
		assert.InDelta(t, 1-5/10.05, budget.Remaining(), 1e-12)
		burn, _ := budget.BurnRate()
		assert.InDelta(t, 100, burn, 0)
		until, _ := budget.Exhaustion()
		assert.InDelta(t, 7.2*budget.Remaining(), until.Hours(), 1e-9)

		for window, want := range map[time.Duration]uint64{5 * time.Minute: 45, 6 * time.Hour: 45, 3 * day: 2045, 99 * day: 10045} {
			tally, _ := e.TallyAt("availability", window, time.Now())
			assert.Equal(t, slo.Tally{Good: want, Bad: 5}, tally, window)
		}
		_, known := e.TallyAt("typo", time.Hour, time.Now())
		assert.False(t, known)

		time.Sleep(30*day - time.Second)
		assert.Equal(t, slo.Tally{Good: 45, Bad: 5}, availability(e).ErrorBudget.InPeriod)
		time.Sleep(time.Second)
		assert.InDelta(t, 1, availability(e).ErrorBudget.Remaining(), 0)
	})
}

func TestConcurrentRequestsAreEachJudgedOnce(t *testing.T) {
	e := evaluator(t)
	var wg sync.WaitGroup
	for g := range time.Duration(8) {
		wg.Go(func() {
			for i := range time.Duration(2000) {
				e.Observe(&span.Record{Start: epoch.Add(g*time.Second + i*10*ms)})
				if i%500 == 0 {
					e.Results()
				}
			}
		})
	}
	wg.Wait()
	assert.Equal(t, slo.Tally{Good: 16000}, availability(e).EndToEnd)
	assert.Equal(t, slo.Tally{Good: 16000}, availability(e).ErrorBudget.LastHour)
}

func TestLateRequestsSpanSaysByHowMuch(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{evaluator(t)}, TracerProvider: sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))})
	for _, total := range []time.Duration{450 * ms, 200 * ms} {
		_, req := tracer.StartAt(t.Context(), "chat", epoch)
		req.EndAt(epoch.Add(total))
	}
	name := attribute.String("inferlat.slo.objective", "latency")
	assert.Subset(t, spans.Ended()[0].Attributes(), []attribute.KeyValue{
		name, attribute.Float64("inferlat.slo.budget_seconds", 0.2), attribute.Float64("inferlat.slo.overrun_seconds", 0.25),
	})
	assert.NotContains(t, spans.Ended()[1].Attributes(), name)
}

// spentBudgets saves two days of traffic, the last of it at the time that it returns.
func spentBudgets(tb testing.TB) []byte {
	e := evaluator(tb)
	send(e, 3000, span.OK)
	time.Sleep(2 * day)
	send(e, 2, span.Error)
	return e.SaveBudgets()
}

func TestVersion1BudgetsSurviveARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		saved := wiretest.Stored(t, "budgets-v1.bin", spentBudgets(t))
		time.Sleep(97 * time.Second)

		objectives := slo.DefaultObjectives()
		objectives[0].Budget.Base, objectives[1].Target = time.Second, 0.99
		e := evaluator(t, objectives...)
		send(e, 1, span.OK)
		dropped, err := e.RestoreBudgets(saved)
		require.NoError(t, err)
		assert.Equal(t, []string{"latency"}, dropped)
		assert.Equal(t, slo.Tally{Good: 1}, e.Results().Objectives[0].ErrorBudget.InPeriod)
		want := slo.ErrorBudget{Target: 0.99, Period: 30 * day, InPeriod: slo.Tally{Good: 3001, Bad: 2}, LastHour: slo.Tally{Good: 1, Bad: 2}}
		assert.Equal(t, want, availability(e).ErrorBudget)

		_, err = e.RestoreBudgets(saved)
		require.ErrorContains(t, err, "already restored")
		assert.Equal(t, want, availability(e).ErrorBudget)
		time.Sleep(28 * day)
		assert.Equal(t, slo.Tally{Good: 1, Bad: 2}, availability(e).ErrorBudget.InPeriod, "restored requests keep their age")
	})
}

func TestDamagedBudgetsChangeNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		saved, e := spentBudgets(t), evaluator(t)
		for how, b := range wiretest.Damaged(saved) {
			_, err := e.RestoreBudgets(b)
			require.Error(t, err, how)
		}
		_, err := e.RestoreBudgets(wiretest.Newer(saved))
		require.ErrorContains(t, err, "format version 99")
		assert.Zero(t, availability(e).ErrorBudget.InPeriod)

		_, err = e.RestoreBudgets(saved)
		require.NoError(t, err)
		assert.Equal(t, saved, e.SaveBudgets())
	})
}

func FuzzRestoreBudgets(f *testing.F) {
	e := evaluator(f)
	send(e, 3, span.Error)
	f.Add(e.SaveBudgets())
	f.Fuzz(func(t *testing.T, b []byte) {
		e := evaluator(t)
		if _, err := e.RestoreBudgets(wiretest.Seal(b)); err == nil {
			require.LessOrEqual(t, availability(e).ErrorBudget.Remaining(), 1.0)
		} else {
			require.Zero(t, availability(e).ErrorBudget.InPeriod)
		}
	})
}

func BenchmarkEvaluator(b *testing.B) {
	var records []*span.Record
	for _, d := range dataset.Latencies(1, 1024) {
		records = append(records, request{queue: d / ms / 4, chunks: []time.Duration{d / ms}, total: 5 * d / ms, input: 1020}.record())
		records[len(records)-1].Start = time.Now().Add(-5 * d)
	}
	e := evaluator(b)
	b.Run("Observe", func(b *testing.B) {
		b.RunParallel(func(pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				e.Observe(records[i%len(records)])
			}
		})
	})
	b.Run("Results", func(b *testing.B) {
		for b.Loop() {
			e.Results()
		}
	})
}

// Two readings of the clock never agree exactly on how its wall time and its monotonic time line up.
// If windows were laid out from different readings, a request on the edge of a slot could miss its budget.
func TestARequestThatEndsOnTheEdgeOfASlotIsInTheErrorBudget(t *testing.T) {
	end := time.Now().Add(-24 * time.Hour).Truncate(time.Hour)
	for range 300 {
		e, err := slo.NewEvaluator(slo.Config{})
		require.NoError(t, err)
		e.Observe(&span.Record{Start: end.Add(-ms), Total: ms})
		budget := e.Results().Objectives[0].ErrorBudget
		require.Equal(t, []slo.Tally{{Good: 1}, {Good: 1}}, []slo.Tally{budget.InPeriod, budget.LastHour})
	}
}
