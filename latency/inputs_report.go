package latency

import (
	"fmt"
	"maps"
	"math"
	"strconv"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
)

// inputSizes writes a table of a series' response times by input size, beside the budget.
func (r *report) inputSizes(snap *Snapshot, s *Series) {
	sizes := s.ByInput()
	if len(sizes) == 0 {
		return
	}
	objective, budgeted := snap.InputObjective(s)
	measure := "response"
	if s.TTFT.Count() >= s.Total.Count() {
		measure = "TTFT"
	} else if isEmpty(s.TTFT) {
		measure = "total"
	}
	queued := hasQueue(s)
	row := func(label, requests, median, tail, queueExcluded, budget, good string) {
		cells := []string{requests, median, tail}
		if queued {
			cells = append(cells, queueExcluded)
		}
		if budgeted {
			cells = append(cells, budget, good)
		}
		r.groupRow(label, cells...)
	}

	row(measure+" by input tokens", "requests", "p50", "p99", "no queue", "budget", "good")
	var listed, estimated uint64
	for _, size := range sizes {
		listed += size.Requests
		estimated += size.Estimated
		median := "-"
		if d, err := size.ResponseTime.Quantile(0.5); err == nil {
			median = text.Precise(d)
		}
		tally := size.Objectives.Of(objective.Name)
		row("  "+size.label(), strconv.FormatUint(size.Requests, 10), median, tailOf(size.ResponseTime), tailOf(size.QueueExcluded),
			text.Precise(objective.Budget.For(size.MeanTokens(), 0)), shareOf(float64(tally.Good), float64(tally.Total())))
	}
	uncounted := s.Outcomes.Total() - min(listed, s.Outcomes.Total())
	r.list("    ", []string{
		when(queued, `"no queue" is the queue-excluded p99`),
		when(budgeted, fmt.Sprintf("the budget is that of %q at each range's mean", objective.Name)),
	})
	r.list("    ", []string{counted(estimated, "sorted by an estimate"), counted(uncounted, "not listed for lack of a token count")})
}

func (s InputSize) label() string {
	if s.To == math.MaxInt32 {
		return fmt.Sprintf("over %d", s.From-1)
	}
	return fmt.Sprintf("%d to %d", s.From, s.To)
}

type jsonInputSize struct {
	From          int                  `json:"from_tokens"`
	To            int                  `json:"to_tokens"`
	MeanTokens    int                  `json:"mean_tokens"`
	Requests      uint64               `json:"requests"`
	Estimated     uint64               `json:"estimated,omitempty"`
	ResponseTime  jsonSketch           `json:"response_time,omitempty"`
	QueueExcluded jsonSketch           `json:"response_time_queue_excluded,omitempty"`
	Budget        float64              `json:"budget_ms,omitempty"`
	BudgetOf      string               `json:"budget_objective,omitempty"`
	Objectives    map[string]slo.Tally `json:"objectives,omitempty"`
}

func inputSizesJSON(snap *Snapshot, s *Series) []jsonInputSize {
	objective, _ := snap.InputObjective(s) // without one, the budget is 0 and is left out
	var list []jsonInputSize
	for _, size := range s.ByInput() {
		j := jsonInputSize{
			From: size.From, To: size.To, MeanTokens: size.MeanTokens(), Requests: size.Requests, Estimated: size.Estimated,
			ResponseTime: sketchJSON(size.ResponseTime), Objectives: maps.Collect(size.Objectives.All()),
			Budget: float64(objective.Budget.For(size.MeanTokens(), 0)) / float64(time.Millisecond), BudgetOf: objective.Name,
		}
		if hasQueue(s) {
			j.QueueExcluded = sketchJSON(size.QueueExcluded)
		}
		list = append(list, j)
	}
	return list
}
