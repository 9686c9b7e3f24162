package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
)

// Unbounded is the latency in a [Forecast] for an engine that cannot keep up, whose queue grows for as
// long as the load lasts. It is the longest Duration.
const Unbounded = time.Duration(math.MaxInt64)

// A Forecast predicts the latencies of one engine under a load that lasts. [Model.Forecast] and
// [Headroom.Curve] return them.
type Forecast struct {
	QPS    float64 `json:"qps"`    // the mean rate of arrivals that the forecast is for
	Growth float64 `json:"growth"` // QPS as a multiple of the traffic's own rate

	// Overloaded says that the engine likely cannot keep up, so the Likely latencies are [Unbounded].
	// The High latencies become Unbounded at a lower load.
	Overloaded bool `json:"overloaded"`

	TTFT  Latencies `json:"ttft"`
	TPOT  Latencies `json:"tpot"`
	Total Latencies `json:"total"`

	Objectives []ObjectiveForecast `json:"objectives"` // for the Question's objectives that can be predicted, in order

	// Beyond is this load as a multiple of the busiest that the Model was fitted on.
	Beyond float64 `json:"beyond"`
	Model  *Model  `json:"model"`  // the model that gave the answer, with its Backtest
	Doubts []Doubt `json:"doubts"` // the Model's doubts, and then those of this answer
}

// Latencies are the predicted mean and percentiles of one measure, such as TTFT, over all requests.
type Latencies struct {
	Mean Range[time.Duration] `json:"mean_ns"`
	P50  Range[time.Duration] `json:"p50_ns"`
	P90  Range[time.Duration] `json:"p90_ns"`
	P99  Range[time.Duration] `json:"p99_ns"`
}

// An ObjectiveForecast is the part of a [Forecast] for one objective. The objective is met when
// Latency.High is within Budget, and missed when Latency.Low is over it. In between, it may go
// either way.
type ObjectiveForecast struct {
	Objective slo.Objective `json:"objective"`

	// Latency is the objective's measure at its target: its p99, for a target of 99%. Where budgets grow
	// with the tokens, each request's measure is first scaled by Budget over its own budget.
	Latency Range[time.Duration] `json:"latency_ns"`

	// Budget is the objective's budget for a request of the mean size.
	Budget time.Duration `json:"budget_ns"`
}

// Forecast predicts the latencies of recorded traffic at q.Growth times its rate. The traffic keeps
// its bursts, is played faster or slower, and is repeated until the queues have settled. Its token
// times are ignored.
//
// If the model or the traffic cannot support an answer, the error is [ErrTooLittle].
func (m *Model) Forecast(traffic []Request, q Question) (*Forecast, error) {
	s, err := newScenario(m, traffic, q)
	if err != nil {
		return nil, err
	}
	likely := s.trial(m.simulator())
	qps := s.qps * cmp.Or(q.Growth, 1)
	if s.extrapolation(qps) > 1 {
		if err := likely.checkPrecision(); err != nil {
			return nil, err
		}
	}
	return likely.forecast(qps), nil
}

// forecast returns the Forecast at a rate. It takes t's engine as the likely one.
func (t *trial) forecast(qps float64) *Forecast {
	f := &Forecast{QPS: qps, Growth: qps / t.qps, Overloaded: qps >= t.saturation, Beyond: t.extrapolation(qps), Model: t.model, Doubts: t.doubts}
	likely := t.figures(qps)
	slow := t.trial(t.slower(f.Beyond)).figures(qps)
	fast := t.trial(t.faster(f.Beyond)).figures(qps)

	for i, l := range []*Latencies{&f.TTFT, &f.TPOT, &f.Total} {
		for k, r := range []*Range[time.Duration]{&l.Mean, &l.P50, &l.P90, &l.P99} {
			*r = newRange(likely.latencies[i][k], slow.latencies[i][k], fast.latencies[i][k])
		}
	}
	for i := range t.goals {
		g := &t.goals[i]
		f.Objectives = append(f.Objectives, ObjectiveForecast{
			Objective: g.objective,
			Latency:   newRange(likely.goals[i], slow.goals[i], fast.goals[i]),
			Budget:    nanos.FromSeconds(g.meanBudget()),
		})
	}
	return f
}

// figures are the results of one trial at one rate.
type figures struct {
	latencies [measures][4]time.Duration // the mean, p50, p90 and p99 of TTFT, TPOT and total
	goals     []time.Duration            // ObjectiveForecast.Latency for each goal
}

// figures plays the traffic at a rate. It caps each time at maxSpan, so that sums do not overflow and
// only an overload is Unbounded.
func (t *trial) figures(qps float64) figures {
	if qps >= t.saturation {
		unbounded := [4]time.Duration{Unbounded, Unbounded, Unbounded, Unbounded}
		return figures{[measures][4]time.Duration{unbounded, unbounded, unbounded}, slices.Repeat([]time.Duration{Unbounded}, len(t.goals))}
	}
	t.play(qps)
	jobs := t.judged(t.played)
	gaps := &t.engine.tailGaps
	var f figures
	for m := range measures {
		var sketch quantile.Sketch
		for i := range jobs {
			if v, ok := m.of(&jobs[i]); ok {
				sketch.Add(min(nanos.FromSeconds(v), maxSpan))
			}
		}
		f.latencies[m][0] = sketch.Mean()
		for k, q := range []float64{0.5, 0.9, 0.99} {
			latency, _ := sketch.Quantile(q) // answers of one token have no TPOT, which leaves it 0
			f.latencies[m][k+1] = latency + min(nanos.FromSeconds(gaps.at(m, q)), maxSpan)
		}
	}
	for i := range t.goals {
		g := &t.goals[i]
		f.goals = append(f.goals, min(nanos.FromSeconds(g.budgetRatio(jobs, gaps)*g.meanBudget()), maxSpan))
	}
	return f
}
