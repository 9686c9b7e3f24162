package engine_test

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/slo"
)

// The tests in this file fit on the light part of a published run and predict its heavy part. With
// -v they log the figures of docs/engine.md.

// readCSV returns each row's numbers by column name. The strategy column becomes the names
// "synchronous", "constant" and "throughput", of which one is 1.
func readCSV(t *testing.T, name string) []map[string]float64 {
	records, err := csv.NewReader(bytes.NewReader(dataset.Read(t, name))).ReadAll()
	require.NoError(t, err)
	var rows []map[string]float64
	for _, record := range records[1:] {
		row := map[string]float64{}
		for i, cell := range record {
			if records[0][i] == "strategy" {
				row[cell] = 1
				continue
			}
			row[records[0][i]], err = strconv.ParseFloat(cell, 64)
			require.NoError(t, err)
		}
		rows = append(rows, row)
	}
	return rows
}

// A summary holds the mean, p50, p90 and p99 of TTFT, TPOT and total, in seconds.
type summary [3][4]float64

func summarize(requests []engine.Request) summary {
	var values [3][]float64
	for _, r := range requests {
		values[0] = append(values[0], (r.FirstToken - r.Start).Seconds())
		if r.OutputTokens > 1 {
			values[1] = append(values[1], (r.LastToken-r.FirstToken).Seconds()/float64(r.OutputTokens-1))
		}
		values[2] = append(values[2], (r.LastToken - r.Start).Seconds())
	}
	var s summary
	for i, v := range values {
		s[i] = [4]float64{stats.Mean(v), rank(v, 0.5), rank(v, 0.9), rank(v, 0.99)}
	}
	return s
}

func rank(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[int(math.Ceil(q*float64(len(values))))-1]
}

// errorsAgainst returns the relative error of each figure.
func (s summary) errorsAgainst(measured summary) summary {
	for i := range s {
		for k := range s[i] {
			s[i][k] = s[i][k]/measured[i][k] - 1
		}
	}
	return s
}

// worst returns the largest size among the means, and among the percentiles.
func (s summary) worst() (mean, percentile float64) {
	for _, figures := range s {
		mean = max(mean, math.Abs(figures[0]))
		percentile = max(percentile, math.Abs(figures[1]), math.Abs(figures[2]), math.Abs(figures[3]))
	}
	return mean, percentile
}

func (s summary) String() string {
	var text strings.Builder
	for i, name := range []string{"TTFT", "TPOT", "total"} {
		fmt.Fprintf(&text, "  %s mean %+.1f%% p50 %+.1f%% p90 %+.1f%% p99 %+.1f%%", name, 100*s[i][0], 100*s[i][1], 100*s[i][2], 100*s[i][3])
	}
	return text.String()
}

// fixedTimes is the model that this package replaces. A request takes the TTFT and the TPOT that the
// fitted ones had, whatever runs beside it, and waits only if all of the slots are taken.
func fixedTimes(fitted, requests []engine.Request, slots int) []engine.Request {
	var points []stats.Point
	for _, r := range fitted[:min(len(fitted), slots)] { // these cannot have waited for a slot
		points = append(points, stats.Point{X: float64(r.InputTokens - r.CachedTokens), Y: (r.FirstToken - r.Start).Seconds()})
	}
	perToken, base := stats.TheilSen(points)
	tpot := summarize(fitted)[1][0]
	free := make([]time.Duration, slots)
	replayed := slices.Clone(requests)
	for i := range replayed {
		r := &replayed[i]
		slot := slices.Index(free, slices.Min(free))
		r.FirstToken = max(r.Start, free[slot]) + nanos.FromSeconds(base+perToken*float64(r.InputTokens-r.CachedTokens))
		r.LastToken = r.FirstToken + nanos.FromSeconds(tpot*float64(r.OutputTokens-1))
		free[slot] = r.LastToken
	}
	return replayed
}

func fitAndReplay(t *testing.T, fitted, requests []engine.Request, limits engine.Limits) []engine.Request {
	model, err := engine.Fit(fitted, limits)
	require.NoError(t, err)
	t.Logf("fitted on %d requests: %v", len(fitted), model)
	replayed, err := model.Replay(requests)
	require.NoError(t, err)
	return replayed
}

func codeLlama(t *testing.T, name string) []engine.Request {
	var requests []engine.Request
	for _, row := range readCSV(t, "data/engines/"+name+".csv") {
		requests = append(requests, engine.Request{
			Start:        nanos.FromSeconds(row["start_s"]),
			FirstToken:   nanos.FromSeconds(row["start_s"] + row["ttft_s"]),
			LastToken:    nanos.FromSeconds(row["start_s"] + row["total_s"]),
			InputTokens:  int(row["input_tokens"]),
			CachedTokens: int(row["cached_tokens"]),
			OutputTokens: int(row["output_tokens"]),
		})
	}
	return requests
}

// lightAndBusiest cuts requests wherever the engine was idle. It returns the periods with at most 4
// requests at once, and the period with the most.
func lightAndBusiest(requests []engine.Request) (light, busiest []engine.Request) {
	most := 0
	for len(requests) > 0 {
		var ends []time.Duration
		n, peak := 0, 0
		for ; n < len(requests); n++ {
			ends = slices.DeleteFunc(ends, func(end time.Duration) bool { return end <= requests[n].Start })
			if n > 0 && len(ends) == 0 {
				break
			}
			ends = append(ends, requests[n].LastToken)
			peak = max(peak, len(ends))
		}
		if peak <= 4 {
			light = append(light, requests[:n]...)
		}
		if peak > most {
			most = peak
			busiest = requests[:n]
		}
		requests = requests[n:]
	}
	return light, busiest
}

var codeLlamaLimits = map[string]engine.Limits{
	"codellama34b-chunk64": {Sequences: 32, KVTokens: 44640, StepTokens: 64},
	"codellama34b-long":    {Sequences: 256, KVTokens: 40592, StepTokens: 4096},
}

func TestLightPeriodsPredictTheBurst(t *testing.T) {
	for name, limits := range codeLlamaLimits {
		t.Run(name, func(t *testing.T) {
			light, busiest := lightAndBusiest(codeLlama(t, name))
			measured := summarize(busiest)
			errs := summarize(fitAndReplay(t, light, busiest, limits)).errorsAgainst(measured)
			t.Logf("model:%v", errs)
			t.Logf("fixed:%v", summarize(fixedTimes(light, busiest, limits.Sequences)).errorsAgainst(measured))
			mean, percentile := errs.worst()
			assert.Less(t, mean, 0.10)
			assert.Less(t, percentile, 0.15)
		})
	}
}

func vLLMRun(t *testing.T, name string) []engine.Request {
	var requests []engine.Request
	for line := range bytes.Lines(dataset.Read(t, "data/vllm-requests/"+name+".jsonl")) {
		var row struct {
			Input  int     `json:"input_toks"`
			Output int     `json:"output_toks"`
			Queued float64 `json:"queued_ts"`
			First  float64 `json:"first_token_ts"`
			Last   float64 `json:"last_token_ts"`
		}
		require.NoError(t, json.Unmarshal(line, &row))
		requests = append(requests, engine.Request{
			Start: nanos.FromSeconds(row.Queued), FirstToken: nanos.FromSeconds(row.First), LastToken: nanos.FromSeconds(row.Last),
			InputTokens: row.Input, OutputTokens: row.Output,
		})
	}
	slices.SortFunc(requests, func(a, b engine.Request) int { return cmp.Compare(a.Start, b.Start) })
	return requests
}

// doneBy returns what the engine had done by a time. An answer that was under way has the share of
// its tokens that had come by then.
func doneBy(requests []engine.Request, cut time.Duration) []engine.Request {
	var done []engine.Request
	for _, r := range requests {
		if r.FirstToken > cut {
			continue
		}
		if r.LastToken > cut {
			share := float64(cut-r.FirstToken) / float64(r.LastToken-r.FirstToken)
			r.OutputTokens, r.LastToken = 1+int(math.Round(share*float64(r.OutputTokens-1))), cut
		}
		done = append(done, r)
	}
	return done
}

func TestTheFirstHalfOfARunPredictsTheSecond(t *testing.T) {
	for _, run := range []struct {
		name   string
		limits engine.Limits
		target float64
	}{
		{"llama-8b", engine.Limits{Sequences: 128, StepTokens: 2048}, 0.05},
		{"qwen3-30b", engine.Limits{Sequences: 256, StepTokens: 2048}, 0.15}, // two engines, taken as one
	} {
		t.Run(run.name, func(t *testing.T) {
			all := vLLMRun(t, run.name)
			var ends []time.Duration
			for _, r := range all {
				ends = append(ends, r.LastToken)
			}
			slices.Sort(ends)
			cut := ends[len(ends)/2-1]
			later := func(requests []engine.Request) summary {
				var picked []engine.Request
				for i, r := range requests {
					if all[i].LastToken > cut {
						picked = append(picked, r)
					}
				}
				return summarize(picked)
			}

			fitted := doneBy(all, cut)
			errs := later(fitAndReplay(t, fitted, all, run.limits)).errorsAgainst(later(all))
			t.Logf("model:%v", errs)
			t.Logf("fixed:%v", later(fixedTimes(fitted, all, run.limits.Sequences)).errorsAgainst(later(all)))
			mean, _ := errs.worst()
			assert.Less(t, mean, run.target)
		})
	}
}

// sweepRequests makes requests of a row of summaries: evenly spaced, with lengths from 0.5 to 1.5
// times the row's, and each with its median TTFT and mean TPOT.
func sweepRequests(row map[string]float64, from time.Duration, random *rand.Rand) []engine.Request {
	vary := func(nominal float64) int { return int(math.Round(nominal * (0.5 + random.Float64()))) }
	n := max(int(12*row["concurrency"]), 40)
	requests := make([]engine.Request, n)
	at := from
	for i := range requests {
		r := engine.Request{Start: at, InputTokens: vary(row["input"]), OutputTokens: vary(row["output"])}
		r.FirstToken = at + nanos.FromSeconds(row["ttft_ms_p50"]/1000)
		r.LastToken = r.FirstToken + nanos.FromSeconds(row["tpot_ms_mean"]/1000*float64(r.OutputTokens-1))
		requests[i] = r
		at += nanos.FromSeconds(1 / row["rps"])
		if row["synchronous"] == 1 {
			at = r.LastToken + time.Millisecond
		}
	}
	return requests
}

type sweepMix struct{ input, output float64 }

func mixOf(row map[string]float64) sweepMix { return sweepMix{row["input"], row["output"]} }

// lightSweeps returns the rows of a file with each one's share of its mix's saturation as "load", and
// requests for the rows up to 30%.
func lightSweeps(t *testing.T, name string) (rows []map[string]float64, light []engine.Request) {
	rows = readCSV(t, "data/engines/"+name+".csv")
	saturation := map[sweepMix]float64{}
	for _, row := range rows {
		if row["throughput"] == 1 {
			saturation[mixOf(row)] = row["rps"]
		}
	}
	random := rand.New(rand.NewPCG(1, 0))
	for i, row := range rows {
		row["load"] = row["rps"] / saturation[mixOf(row)]
		if row["load"] <= 0.3 {
			light = append(light, sweepRequests(row, time.Duration(i)*time.Hour, random)...)
		}
	}
	return rows, light
}

var sweepLimits = map[string]engine.Limits{
	"sweeps-1": {Sequences: 512, KVTokens: 420_000, StepTokens: 8192},
	"sweeps-2": {Sequences: 512, KVTokens: 195_000, StepTokens: 8192},
}

func TestLightLoadsPredictTheTPOTOfHeavyOnes(t *testing.T) {
	slow.Test(t)
	for name, limits := range sweepLimits {
		t.Run(name, func(t *testing.T) {
			rows, light := lightSweeps(t, name)
			model, err := engine.Fit(light, limits)
			require.NoError(t, err)
			t.Logf("fitted on %d requests: %v", len(light), model)

			lightTPOTs := map[sweepMix][]float64{}
			for _, row := range rows {
				if row["load"] <= 0.3 {
					lightTPOTs[mixOf(row)] = append(lightTPOTs[mixOf(row)], row["tpot_ms_mean"])
				}
			}
			random := rand.New(rand.NewPCG(2, 0))
			var errs, fixedErrs []float64
			for _, row := range rows {
				if row["load"] < 0.5 || row["load"] > 0.8 {
					continue
				}
				replayed, err := model.Replay(sweepRequests(row, 0, random))
				require.NoError(t, err)
				steady := replayed[len(replayed)/3 : len(replayed)*5/6]
				errs = append(errs, math.Abs(1000*summarize(steady)[1][0]/row["tpot_ms_mean"]-1))
				fixedErrs = append(fixedErrs, math.Abs(stats.Mean(lightTPOTs[mixOf(row)])/row["tpot_ms_mean"]-1))
			}
			t.Logf("%d rows; model: median %.1f%%, p90 %.1f%%; fixed: median %.1f%%, p90 %.1f%%", len(errs),
				100*rank(errs, 0.5), 100*rank(errs, 0.9), 100*rank(fixedErrs, 0.5), 100*rank(fixedErrs, 0.9))
			assert.Less(t, rank(errs, 0.5), 0.07)
			assert.Less(t, rank(errs, 0.9), 0.25)
		})
	}
}

func TestLimitsThatBoundInPublishedRunsAreDetected(t *testing.T) {
	assert.Equal(t, engine.Limits{Sequences: 128}, fit(t, vLLMRun(t, "llama-8b"), engine.Limits{}).Limits)
	assert.Equal(t, engine.Limits{Sequences: 256}, fit(t, vLLMRun(t, "qwen3-30b"), engine.Limits{}).Limits)
	assert.Equal(t, engine.Limits{StepTokens: 64}, fit(t, codeLlama(t, "codellama34b-chunk64"), engine.Limits{}).Limits)

	long := codeLlama(t, "codellama34b-long")
	detected := fit(t, long, engine.Limits{}).Limits
	t.Logf("a KV cache of 40592 tokens is detected as %d", detected.KVTokens)
	assert.Zero(t, detected.Sequences)
	assert.InEpsilon(t, 40592, detected.KVTokens, 0.05)

	light, _ := lightAndBusiest(long)
	assert.Zero(t, fit(t, light, engine.Limits{}).Limits, "nothing bound in the light periods")
}

var study = flag.Bool("study", false, "run the slow comparison of ranges with the published sweeps")

// Each heavy row of a sweep says at what rate the median TPOT reached some value. With that value as
// the objective, the highest rate should be the row's.
func TestRangesHoldTheRatesOfPublishedSweeps(t *testing.T) {
	if !*study {
		t.Skip("takes a minute; run it with -study")
	}
	for name, limits := range sweepLimits {
		t.Run(name, func(t *testing.T) {
			rows, light := lightSweeps(t, name)
			model := fit(t, light, limits)
			random := rand.New(rand.NewPCG(3, 0))
			var errs, widths []float64
			var below, above int
			for _, row := range rows {
				if row["load"] < 0.6 || row["load"] > 0.9 || math.IsNaN(row["tpot_ms_p50"]) {
					continue
				}
				median := slo.Objective{Name: "tpot", Measure: slo.TPOT, Target: 0.5, Budget: slo.Budget{Base: nanos.FromSeconds(row["tpot_ms_p50"] / 1000)}}
				h, err := model.Headroom(sweepRequests(row, 0, random), ask(median))
				require.NoError(t, err)
				errs = append(errs, math.Abs(h.MaxQPS.Likely/row["rps"]-1))
				widths = append(widths, h.MaxQPS.Low/h.MaxQPS.Likely)
				if row["rps"] < h.MaxQPS.Low {
					below++
					t.Logf("%v at %.0f%%: measured %.3g, predicted %.3g", mixOf(row), 100*row["load"], row["rps"], h.MaxQPS)
				}
				if row["rps"] > h.MaxQPS.High {
					above++
				}
			}
			t.Logf("%d rows: the likely rate is off by %.1f%% at the median, %.1f%% at p90 and %.1f%% at most", len(errs),
				100*rank(errs, 0.5), 100*rank(errs, 0.9), 100*rank(errs, 1))
			t.Logf("the measured rate is below the range in %d and above it in %d; the low end is %.0f%% of the likely rate at the median",
				below, above, 100*rank(widths, 0.5))
			assert.LessOrEqual(t, below, len(errs)/10)
		})
	}
}
