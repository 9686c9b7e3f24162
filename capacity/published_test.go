package capacity_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/nanos"
)

type csvRow map[string]string

func (r csvRow) number(column string) float64 { return must(strconv.ParseFloat(r[column], 64)) }

func readCSV(t *testing.T, name string) []csvRow {
	lines := must(csv.NewReader(bytes.NewReader(dataset.Read(t, name))).ReadAll())
	rows := make([]csvRow, len(lines)-1)
	for i := range rows {
		rows[i] = csvRow{}
		for j, column := range lines[0] {
			rows[i][column] = lines[i+1][j]
		}
	}
	return rows
}

func azureTrace(t *testing.T, name string) *capacity.Trace {
	var arrivals []capacity.Arrival
	for _, row := range readCSV(t, "data/arrivals/"+name) {
		arrivals = append(arrivals, capacity.Arrival{
			At:      time.Duration(must(time.Parse(time.DateTime, row["TIMESTAMP"])).UnixNano()),
			Service: nanos.FromSeconds(row.number("ContextTokens")*0.0001 + row.number("GeneratedTokens")*0.025),
		})
	}
	return must(capacity.NewTrace(arrivals))
}

func TestReplayOfTheAzureTraces(t *testing.T) {
	reference := dataset.JSON[map[string]struct {
		Rates struct{ Peak float64 } `json:"arrivals_per_second_from_first_arrival"`
		Slots int                    `json:"slots_for_p99_wait_500ms"`
		Waits map[int]float64        `json:"p99_wait_s_by_slots"`
	}](t, "reference/arrivals.json")
	require.Len(t, reference, 2)
	for name, want := range reference {
		trace := azureTrace(t, name)
		plan := must(capacity.NewPlan(capacity.PlanConfig{Trace: trace}))
		t.Logf("%s\n%v", name, plan)
		assert.Equal(t, want.Slots, plan.Slots)
		assert.Equal(t, want.Rates.Peak, plan.TargetQPS)
		for slots, wait := range want.Waits {
			assert.InDelta(t, wait, must(must(trace.Waits(slots)).Quantile(0.99)).Seconds(), 0.00005)
		}
	}
}

func TestErlangMissesTheBurstsOfTheAzureCodeTrace(t *testing.T) {
	plan := must(capacity.NewPlan(capacity.PlanConfig{Trace: azureTrace(t, "AzureLLMInferenceTrace_code.csv")}))
	erlang := plan.Estimates[1]
	assert.Equal(t, capacity.ErlangC, erlang.Method)
	assert.Equal(t, 6, erlang.Slots)
	assert.InDelta(t, 50, erlang.Replayed.Seconds(), 1)
	assert.True(t, plan.Disagree)
}

func TestUSLMatchesThePublishedFits(t *testing.T) {
	fit := func(rows []csvRow, load string) capacity.USL {
		var steps []capacity.Step
		for _, row := range rows {
			steps = append(steps, capacity.Step{Concurrency: row.number(load), QPS: row.number("throughput")})
		}
		usl, ok := must(capacity.NewSweep(steps)).USL()
		require.True(t, ok)
		return usl
	}
	spec := fit(readCSV(t, "data/usl/specsdm91.csv"), "load")
	assert.InDelta(t, 0.0277285, spec.Alpha, 1e-7)
	assert.InDelta(t, 0.0001044, spec.Beta, 1e-7)
	assert.InDelta(t, 89.995233, spec.Gamma, 1e-4)
	peak, _ := spec.Peak()
	assert.InDelta(t, 96.52, peak, 0.005)
	assert.InDelta(t, 1884, spec.QPS(peak), 0.5)

	ray := fit(readCSV(t, "data/usl/raytracer.csv")[:6], "processors")
	assert.InDelta(t, 0.02444, ray.Alpha, 1e-5)
	assert.InDelta(t, 0.00163, ray.Beta, 1e-5)
	assert.InDelta(t, 20.85605, ray.Gamma, 1e-4)
}

func TestLimitOfAMeasuredSweep(t *testing.T) {
	var steps []capacity.Step
	for _, row := range readCSV(t, "data/sweeps/sweep-i256-o256.csv") {
		steps = append(steps, capacity.Step{
			QPS: row.number("rps_mean"), Concurrency: row.number("concurrency_mean"), Met: row.number("ttft_ms_p99") <= 100,
		})
	}
	sweep := must(capacity.NewSweep(steps))
	t.Logf("\n%v", sweep)
	limit, _ := sweep.Limit()
	assert.InDelta(t, 27.5, limit.QPS, 0.05)
	knee, _ := sweep.Knee()
	assert.InDelta(t, 42.7, knee.QPS, 0.05)
}

func TestLittlesLawHoldsForMeasuredVLLMRuns(t *testing.T) {
	for _, run := range []string{"llama-8b", "qwen3-30b"} {
		var requests, total float64
		for line := range bytes.Lines(dataset.Read(t, "data/vllm-requests/"+run+".jsonl")) {
			var r struct {
				Start float64 `json:"queued_ts"`
				End   float64 `json:"last_token_ts"`
			}
			require.NoError(t, json.Unmarshal(line, &r))
			requests++
			total += r.End - r.Start
		}
		samples := readCSV(t, "data/vllm-requests/"+run+".timeseries.csv")
		live := capacity.Live{
			Capacity: 10, Offered: requests / samples[len(samples)-1].number("t"), MeanLatency: nanos.FromSeconds(total / requests),
		}
		for _, row := range samples {
			live.InFlight += (row.number("running") + row.number("waiting")) / float64(len(samples))
		}
		gap, ok := must(capacity.Assess(live)).LittleGap()
		t.Logf("%s: %.1f in flight, %+.2f%% from Little's law", run, live.InFlight, 100*gap)
		assert.True(t, ok)
		assert.Less(t, math.Abs(gap), 0.05)
	}
}
