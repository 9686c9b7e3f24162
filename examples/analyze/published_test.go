package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
)

const accuracy = 0.0055

// printed returns the p50, p90, p95 and p99 of a row of the text report, in milliseconds.
func printed(t *testing.T, report, label string) (ms []float64) {
	t.Helper()
	row := regexp.MustCompile(`(?m)^  (?:stage )?(?i:` + label + `) +\d+ +(.*)$`).FindStringSubmatch(report)
	require.NotNil(t, row, label)
	for _, cell := range strings.Fields(row[1])[:4] {
		d, err := time.ParseDuration(cell)
		require.NoError(t, err)
		ms = append(ms, d.Seconds()*1e3)
	}
	return ms
}

func TestVLLMRequestsAgreeWithTheReference(t *testing.T) {
	reference := dataset.JSON[map[string]struct {
		Percentiles map[string]map[string]float64 `json:"nearest_rank_ms"`
		Within      map[string]uint64             `json:"ttft_within_dynamic_budget"`
		QueueShare  map[string]float64            `json:"queue_share_of_ttft"`
	}](t, "reference/vllm-requests.json")
	require.Len(t, reference, 2)
	for name, want := range reference {
		path := dataset.Path(t, "data/vllm-requests/"+name)
		report, worst := asText(t, path), 0.0
		for measure, exact := range want.Percentiles {
			for i, q := range []string{"0.5", "0.9", "0.95", "0.99"} {
				got := printed(t, report, measure)[i]
				assert.InEpsilon(t, exact[q], got, accuracy, "%s %s %s", name, measure, q)
				worst = max(worst, got/exact[q]-1, 1-got/exact[q])
			}
		}
		t.Logf("%s: the worst printed percentile is off by %.3f%%", name, 100*worst)
		assert.Regexp(t, fmt.Sprintf("queue-excluded +%d of 300 good", want.Within["queue_excluded"]), report)
		assert.Regexp(t, fmt.Sprintf("end-to-end +%d of 300 good", want.Within["end_to_end"]), report)

		shares := asJSON(t, path).Series[0].TTFTShares
		assert.InDelta(t, want.QueueShare["all"], shares["all"]["queue"], 0.02)
		assert.InDelta(t, want.QueueShare["at_or_above_p99"], shares["from_p99"]["queue"], 0.02)
	}
}

func interpolated(t *testing.T, file string) map[string]map[string]float64 {
	t.Helper()
	byMeasure := map[string]map[string]float64{}
	for _, row := range asJSON(t, "-interpolated", dataset.Path(t, file)).Interpolated {
		byMeasure[row.Measure] = row.Millis
	}
	return byMeasure
}

func TestInterpolatedReproducesTheVLLMTables(t *testing.T) {
	words := strings.NewReplacer("Latency", "total", "Mean", "mean", "Median", "p50", "P9", "p9")
	for _, run := range []string{"data/vllm-requests/llama-8b", "data/vllm-requests/qwen3-30b"} {
		got := interpolated(t, run+".jsonl")
		rows := regexp.MustCompile(`(?m)^(\w+) (\w+) +([\d.]+) `).FindAllStringSubmatch(words.Replace(string(dataset.Read(t, run+".summary.txt"))), -1)
		require.Len(t, rows, 15)
		for _, row := range rows {
			assert.Equal(t, row[3], strconv.FormatFloat(got[row[1]][row[2]], 'f', 1, 64), "%s %s", run, row[0])
		}
	}
}

func TestInterpolatedReproducesTheLLMPerfTables(t *testing.T) {
	for _, host := range []string{"anyscale", "bedrock", "replicate", "together"} {
		run := "data/llmperf/" + host + "_70b"
		got, summary := interpolated(t, run+".json"), dataset.JSON[map[string]any](t, run+".summary.json")
		for measure, prefix := range map[string]string{"TTFT": "results_ttft_s_", "total": "results_end_to_end_latency_s_"} {
			require.Len(t, got[measure], 7)
			for column, ms := range got[measure] {
				assert.InDelta(t, summary[prefix+strings.Replace(column, "p", "quantiles_p", 1)], ms/1e3, 1e-9, "%s %s %s", host, measure, column)
			}
		}
		r := asJSON(t, dataset.Path(t, run+".json"))
		assert.EqualValues(t, summary["results_num_completed_requests"], r.Series[0].Outcomes["ok"])
		assert.Nil(t, r.Rates)
		assert.NotContains(t, r.Series[0].Measures, "itl")
	}
}

func TestRequestsThatReturnedNothingHaveNoTTFT(t *testing.T) {
	path := dataset.Path(t, "data/vllm-gaps/h100_16qps.json")
	report := asText(t, path)
	assert.InEpsilon(t, 956, printed(t, report, "TTFT")[0], accuracy)
	assert.Regexp(t, "379 of 1000 .*nothing", report)

	s := asJSON(t, path).Series[0]
	assert.Equal(t, map[string]int{"ok": 621, "error": 379}, s.Outcomes)
	assert.Equal(t, []float64{621, 621, 120_017}, []float64{s.Measures["total"]["count"], s.Measures["ttft"]["count"], s.Measures["itl"]["count"]})
	assert.NotContains(t, s.Measures, "total_not_ok")
}

func TestArrivalTracesNeedTheReferenceSlots(t *testing.T) {
	reference := dataset.JSON[map[string]struct {
		Slots int                `json:"slots_for_p99_wait_500ms"`
		Waits map[string]float64 `json:"p99_wait_s_by_slots"`
	}](t, "reference/arrivals.json")
	require.Len(t, reference, 2)
	for name, want := range reference {
		fewer := strconv.Itoa(want.Slots - 1)
		r := asJSON(t, dataset.Path(t, "data/arrivals/"+name), "-slots", fewer)
		assert.Equal(t, want.Slots, r.Plan.Slots)
		assert.Len(t, r.Plan.Estimates, 4)
		assert.InDelta(t, want.Waits[fewer], r.Replay.P99Wait.Seconds(), 1e-4)
	}
}

func TestTheLogsOfOneVLLMRun(t *testing.T) {
	spans := asText(t, dataset.Path(t, "data/logs/vllm-spans.otlp.jsonl"))
	assert.Contains(t, spans, "llm_request: 200 ok")
	assert.InEpsilon(t, 1088, printed(t, spans, "TTFT")[0], accuracy)
	assert.InEpsilon(t, 34_090, printed(t, spans, "TTFT")[3], accuracy)
	assert.InEpsilon(t, 33_580, printed(t, spans, "queue")[3], accuracy)

	path := dataset.Path(t, "data/logs/guidellm.json")
	series := asJSON(t, path).Series
	require.Len(t, series, 2)
	for i, want := range []float64{930.3, 18_252} {
		assert.Equal(t, map[string]int{"ok": 40}, series[i].Outcomes)
		alone := asText(t, path, "-run", strconv.Itoa(i+1))
		assert.InEpsilon(t, want, printed(t, alone, "TTFT")[0], accuracy)
		assert.Equal(t, series[i].Measures["ttft"], asJSON(t, path, "-run", strconv.Itoa(i+1)).Series[0].Measures["ttft"])
	}
}

func TestTheMooncakeTrace(t *testing.T) {
	path := dataset.Path(t, "data/logs/mooncake-500.jsonl")
	assert.Contains(t, asText(t, path), "plan for 16 QPS")
	_, _, stderr := command("", path, "-since", "1h")
	assert.Contains(t, stderr, (165 * time.Second).String())
}

func TestEachTraceOfADemoIsOneRequest(t *testing.T) {
	r := asJSON(t, dataset.Path(t, "data/traces/otel_demo.otlp.jsonl"))
	assert.Equal(t, 141, r.Rates.Ended)
}

func TestVLLMResultsWithWaitsAndWithoutTokens(t *testing.T) {
	waits := asText(t, dataset.Path(t, "cases/vllm_bench_queue.result.json"))
	assert.InEpsilon(t, 1800, printed(t, waits, "queue")[3], accuracy)
	assert.InEpsilon(t, 2800, printed(t, waits, "total")[3], accuracy)
	assert.InEpsilon(t, 40, printed(t, asText(t, dataset.Path(t, "cases/vllm_bench_embeddings.result.json")), "total")[3], accuracy)
}

func TestABurstAfterSerialRequestsIsPutDownToLoad(t *testing.T) {
	for _, file := range []string{"data/engines/codellama34b-chunk64.csv", "data/logs/vllm-spans.otlp.jsonl", "data/logs/guidellm.json"} {
		r := asJSON(t, dataset.Path(t, file), "-split", "67s", "-until", "105s")
		assert.Equal(t, []int{40, 40}, []int{r.Comparison.Before.Series[0].Outcomes["ok"], r.Series[0].Outcomes["ok"]}, file)
		require.NotEmpty(t, r.Comparison.Changes, file)
		assert.Equal(t, "more_load", r.Comparison.Changes[0].Rule, file)
	}
}
