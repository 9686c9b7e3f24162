package latency

import (
	"encoding/json"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

type jsonReport struct {
	Rates      *jsonRates              `json:"rates,omitempty"`
	Overdue    []jsonOverdue           `json:"overdue,omitempty"`
	Objectives []jsonStatus            `json:"objectives"`
	Series     []jsonSeries            `json:"series"`
	Gauges     map[string]jsonGauge    `json:"gauges,omitempty"`
	Anomalies  map[span.Anomaly]uint64 `json:"anomalies,omitempty"`
}

type jsonRates struct {
	Start        time.Time `json:"start"`
	End          time.Time `json:"end"`
	Arrivals     uint64    `json:"arrivals"`
	Ended        uint64    `json:"ended"`
	OK           uint64    `json:"ok"`
	InFlight     uint64    `json:"in_flight"`
	MeanInFlight float64   `json:"mean_in_flight"`
	SuccessRate  *float64  `json:"success_rate,omitempty"`
	QPS          float64   `json:"qps"`
	Goodput      float64   `json:"goodput_qps"`
	Offered      float64   `json:"offered_qps"`
	TP99         float64   `json:"offered_tp99_qps,omitempty"`
	Peak         float64   `json:"offered_peak_qps,omitempty"`
	InputTokens  float64   `json:"input_tokens_per_s,omitempty"`
	OutputTokens float64   `json:"output_tokens_per_s,omitempty"`
}

type jsonStatus struct {
	Objective     slo.Objective    `json:"objective"`
	Verdict       slo.Verdict      `json:"verdict"`
	EndToEnd      jsonView         `json:"end_to_end"`
	QueueExcluded jsonView         `json:"queue_excluded"`
	Unfiltered    jsonView         `json:"unfiltered"`
	LeftOut       slo.LeftOut      `json:"left_out"`
	Failed        uint64           `json:"failed"`
	NoTokenCount  uint64           `json:"no_token_count"`
	Overdue       uint64           `json:"overdue,omitempty"`
	Needed        uint64           `json:"good_requests_needed,omitempty"`
	ErrorBudget   *jsonErrorBudget `json:"error_budget,omitempty"`
}

type jsonView struct {
	slo.Tally
	Verdict    slo.Verdict `json:"verdict"`
	Attainment *float64    `json:"attainment,omitempty"`
}

type jsonErrorBudget struct {
	Remaining  float64  `json:"remaining"`
	BurnRate   *float64 `json:"burn_rate_1h,omitempty"`
	Exhaustion *float64 `json:"exhausted_in_s,omitempty"`
}

type jsonSeries struct {
	Op           string                  `json:"op"`
	Model        string                  `json:"model"`
	Kind         span.Kind               `json:"kind"`
	Outcomes     map[span.Outcome]uint64 `json:"outcomes"`
	Counters     map[string]uint64       `json:"-"` // each is a field of its own
	Measures     map[string]jsonSketch   `json:"measures"`
	Stages       map[string]jsonSketch   `json:"stages,omitempty"`
	LargestStage string                  `json:"largest_stage,omitempty"`
	TotalShares  *jsonShares             `json:"shares_of_total,omitempty"`
	TTFTShares   *jsonShares             `json:"shares_of_ttft,omitempty"`
	Classes      map[string]jsonClass    `json:"classes,omitempty"`
	ByInput      []jsonInputSize         `json:"by_input,omitempty"`
	Groups       map[string][]jsonGroup  `json:"groups,omitempty"`
}

// MarshalJSON writes the fields, and then the counters as further fields of the same object.
func (s jsonSeries) MarshalJSON() ([]byte, error) {
	type withoutMethods jsonSeries
	fields, err := json.Marshal(withoutMethods(s))
	if err != nil || len(s.Counters) == 0 {
		return fields, err
	}
	counts, err := json.Marshal(s.Counters)
	if err != nil {
		return nil, err
	}
	fields[len(fields)-1] = ',' // in place of the closing brace
	return append(fields, counts[1:]...), nil
}

// A jsonSketch has "count", and "min_ms", "p50_ms" and so on.
type jsonSketch map[string]float64

type jsonShares struct {
	All     map[string]float64 `json:"all"`
	Typical map[string]float64 `json:"p25_to_p75"`
	Tail    map[string]float64 `json:"from_p99"`
}

type jsonClass struct {
	Outcomes map[span.Outcome]uint64 `json:"outcomes"`
	Queue    jsonSketch              `json:"queue,omitempty"`
}

type jsonGauge struct {
	Value     float64 `json:"value"`
	Sum       float64 `json:"sum"`
	Min       float64 `json:"min"`
	Max       float64 `json:"max"`
	Instances int     `json:"instances"`
}

// MarshalJSON returns the report as JSON, with times in milliseconds. What was not measured is
// absent. It cannot be read back as a Snapshot; [Snapshot.MarshalBinary] can.
func (s Snapshot) MarshalJSON() ([]byte, error) {
	j := jsonReport{Objectives: []jsonStatus{}, Series: []jsonSeries{}, Gauges: map[string]jsonGauge{}, Anomalies: s.Anomalies}
	if r := s.Rates; r.Period() > 0 {
		in, out := r.TokensPerSecond()
		j.Rates = &jsonRates{
			r.Start, r.End, r.Arrivals, r.Ended, r.OK, r.InFlight, r.MeanInFlight(), optional(r.SuccessRate()),
			r.QPS(), s.Goodput(), r.Offered(), r.TP99, r.Peak, in, out,
		}
	}
	j.Overdue = overdueJSON(s.Overdue)
	for _, status := range s.Objectives {
		j.Objectives = append(j.Objectives, statusJSON(status))
	}
	for i := range s.Series {
		j.Series = append(j.Series, seriesJSON(&s, &s.Series[i]))
	}
	for _, g := range s.Gauges {
		j.Gauges[g.Name] = jsonGauge{g.Value(), g.Sum, g.Min, g.Max, g.Instances}
	}
	return json.Marshal(j)
}

func optional(v float64, ok bool) *float64 {
	if !ok {
		return nil
	}
	return &v
}

func statusJSON(s slo.Status) jsonStatus {
	view := func(t slo.Tally) jsonView { return jsonView{t, s.VerdictOn(t), optional(t.Attainment())} }
	j := jsonStatus{
		Objective: s.Objective, Verdict: s.Verdict, EndToEnd: view(s.EndToEnd), QueueExcluded: view(s.QueueExcluded),
		Unfiltered: view(s.Unfiltered), LeftOut: s.LeftOut, Failed: s.Failed, NoTokenCount: s.NoTokenCount, Overdue: s.Overdue,
	}
	if s.Verdict == slo.Inconclusive {
		j.Needed = s.Needed()
	}
	if b := s.ErrorBudget; b.Period > 0 {
		until, ends := b.Exhaustion()
		j.ErrorBudget = &jsonErrorBudget{b.Remaining(), optional(b.BurnRate()), optional(until.Seconds(), ends)}
	}
	return j
}

func seriesJSON(snap *Snapshot, s *Series) jsonSeries {
	j := jsonSeries{
		Op: s.Op, Model: s.Model, Kind: s.Kind, Outcomes: outcomesJSON(s.Outcomes), Counters: map[string]uint64{}, Groups: groupsJSON(s),
		Measures: map[string]jsonSketch{}, Stages: map[string]jsonSketch{}, Classes: map[string]jsonClass{},
		ByInput: inputSizesJSON(snap, s),
	}
	for _, m := range measures {
		if m.Useful(s) {
			j.Measures[m.Name] = sketchJSON(m.In(s))
		}
	}
	for _, c := range counters {
		if c.In(s) > 0 {
			j.Counters[c.Name] = c.In(s)
		}
	}
	for _, stage := range s.Stages {
		j.Stages[stage.Name] = sketchJSON(stage.Time)
	}
	for _, class := range s.Classes {
		j.Classes[class.Name] = jsonClass{outcomesJSON(class.Outcomes), sketchJSON(class.Queue)}
	}
	if all, _ := s.TotalShares(0, 1); len(all) > 0 && len(s.Stages) > 0 {
		j.LargestStage, j.TotalShares, j.TTFTShares = all[0].Stage, sharesJSON(s.TotalShares), sharesJSON(s.TTFTShares)
	}
	return j
}

func outcomesJSON(o Outcomes) map[span.Outcome]uint64 {
	counts := map[span.Outcome]uint64{}
	for outcome, n := range o {
		if n > 0 {
			counts[span.Outcome(outcome)] = n
		}
	}
	return counts
}

func sketchJSON(s *quantile.Sketch) jsonSketch {
	if isEmpty(s) {
		return nil
	}
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	j := jsonSketch{"count": float64(s.Count()), "min_ms": ms(s.Min()), "mean_ms": ms(s.Mean()), "max_ms": ms(s.Max())}
	for _, q := range reportQuantiles() {
		d, _ := s.Quantile(q)
		j[text.Quantile(q)+"_ms"] = ms(d)
	}
	return j
}

func sharesJSON(between func(from, to float64) ([]Share, error)) *jsonShares {
	fractions := func(from, to float64) map[string]float64 {
		shares, _ := between(from, to)
		byStage := map[string]float64{}
		for _, s := range shares {
			byStage[s.Stage] = s.Fraction
		}
		return byStage
	}
	j := &jsonShares{All: fractions(0, 1), Typical: fractions(0.25, 0.75), Tail: fractions(tail, 1)}
	if len(j.All) == 0 {
		return nil
	}
	return j
}
