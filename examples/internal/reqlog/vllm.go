package reqlog

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// vllmRequestTimes reads the engine's own timestamps, which are seconds on a monotonic clock. A
// request starts when it is queued: arrival_time is from another clock, and only dates the run.
func vllmRequestTimes() *layout {
	keys := []string{"queued_ts", "scheduled_ts", "first_token_ts", "last_token_ts"}
	var wall time.Time // the first request's time on the wall clock
	var origin float64 // the same moment on the engine's clock

	read := func(r *row, q *Request) {
		var at [4]float64
		for i, key := range keys {
			c := r.column(key)
			var err error
			at[i], err = c.Number()
			switch {
			case c.Key == "":
				err = fmt.Errorf("%s is missing", key)
			case err == nil && i > 0 && (at[i] < at[i-1] || at[i]-at[0] > year.Seconds()):
				err = c.Want("times in seconds, in the order queued_ts, scheduled_ts, first_token_ts, last_token_ts")
			}
			r.fail(err)
		}
		r.readNames(q)
		r.readCounts(q)
		r.readOutcome(q)
		if r.err != nil {
			return
		}
		if wall.IsZero() {
			wall, origin = epoch(), at[0]
			if arrival, err := r.cell(fStart).Time(0); err == nil {
				wall = arrival
			}
		}
		if math.Abs(at[0]-origin) > 10*year.Seconds() {
			r.fail(r.column(keys[0]).Want("a time within 10 years of the first request's"))
		}
		scheduled, first, last := nanos.FromSeconds(at[1]-at[0]), nanos.FromSeconds(at[2]-at[0]), nanos.FromSeconds(at[3]-at[0])
		q.Start = wall.Add(nanos.FromSeconds(at[0] - origin))
		q.Timed, q.Total = true, last
		q.HasTTFT, q.First, q.Last = true, first, last
		q.Intervals = append(q.Intervals,
			span.StageRun{Name: span.Queue, Parent: noParent, End: scheduled},
			span.StageRun{Name: span.Prefill, Parent: noParent, Start: scheduled, End: first},
			span.StageRun{Name: span.Decode, Parent: noParent, Start: first, End: last})
	}
	return &layout{
		name: "vLLM request times", ownNames: true, columns: []string{"model=model"}, known: keys, read: read,
		matches: func(r *row) bool { return r.hasColumns("queued_ts") },
	}
}

// vllmLists are the members of a result of vllm bench serve that have an item for each request.
var vllmLists = []string{"ttfts", "itls", "latencies", "queue_times", "start_times", "input_lens", "output_lens", "errors"}

// vllmBenchmark reads what vllm bench serve saves: an object for each run, with a list for each measure.
func vllmBenchmark() *layout {
	// A run has a name only if there are several, so each is held until the next or the file's end.
	var held *entry
	var runs int
	return &layout{
		name: "vLLM benchmark result", outcomes: true, read: readVLLMRequest,
		columns: []string{
			"model=model_id,error=errors,input_tokens=input_lens,output_tokens=output_lens",
			"total_s=latencies,ttft_s=ttfts,gaps_s=itls",
		},
		known:     []string{"queue_times", "start_times"},
		documents: append([]string{"generated_texts"}, vllmLists...),
		matches: func(r *row) bool {
			return r.hasColumns("ttfts") || r.column("latencies").IsList() && r.hasColumns("input_lens")
		},
		split: func(r *reader, e entry) {
			if held != nil {
				held.run = vllmRunName(runs, held.cells)
				splitVLLMRun(r, *held)
			}
			e.cells = slices.Clone(e.cells)
			held = &e
			runs++
		},
		flush: func(r *reader) {
			if runs > 1 {
				held.run = vllmRunName(runs, held.cells)
			}
			splitVLLMRun(r, *held)
		},
	}
}

func vllmRunName(number int, cells []table.Cell) string {
	name := fmt.Sprint("run ", number)
	if rate, err := cellOf(cells, "request_rate").Number(); err == nil {
		return fmt.Sprintf("%s (%s QPS)", name, text.Number(rate))
	}
	if limit, err := cellOf(cells, "max_concurrency").Count(); err == nil {
		return fmt.Sprintf("%s (%d at once)", name, limit)
	}
	return name
}

// splitVLLMRun makes an entry of the first item of each list, one of the second, and so on.
func splitVLLMRun(r *reader, run entry) {
	var lists [][]table.Cell
	for _, key := range vllmLists {
		c := cellOf(run.cells, key)
		if c.Missing() {
			continue
		}
		if !c.IsList() {
			r.reject(run, c.Want("a list"))
			return
		}
		items := slices.Collect(c.Items())
		if len(lists) > 0 && len(items) != len(lists[0]) {
			r.reject(run, fmt.Errorf("%s has %d items, want one for each of the %d requests", key, len(items), len(lists[0])))
			return
		}
		lists = append(lists, items)
	}
	if cellOf(run.cells, "ttfts").Missing() && cellOf(run.cells, "latencies").Missing() {
		r.reject(run, errors.New("the run has no figures for single requests; save it with --save-detailed"))
		return
	}
	n := len(lists[0])
	for i := range n {
		cells := []table.Cell{cellOf(run.cells, "model_id")}
		for _, items := range lists {
			cells = append(cells, items[i])
		}
		if cellOf(cells, "latencies").Key == "" {
			cells = append(cells, timeOfLastChunk(cells))
		}
		r.readRequest(entry{line: run.line, place: fmt.Sprintf("request %d of %d", i+1, n), cells: cells, run: run.run})
	}
}

// timeOfLastChunk stands in for the latency, which older results lack. Bad values are found later.
func timeOfLastChunk(cells []table.Cell) table.Cell {
	total, _ := cellOf(cells, "ttfts").Duration(time.Second)
	for item := range cellOf(cells, "itls").Items() {
		gap, _ := item.Duration(time.Second)
		total = min(total+gap, year)
	}
	return table.NewCell("latencies", strconv.FormatInt(int64(total), 10)+"ns")
}

func readVLLMRequest(r *row, q *Request) {
	streamed := r.has(fTTFT)
	if streamed {
		r.require(fTTFT)
		r.require(fGaps)
	}
	r.readFields(q)
	q.Streamed = streamed
	q.Timed = q.Total > 0
	if q.Outcome == span.OK && (streamed && !q.HasTTFT || !q.Timed) {
		q.Outcome = span.Error
		r.remarks.count("{n} of {all} requests returned nothing, though the file gives no error. " +
			"They count as errors and have no TTFT; vLLM's own summary counts them as successes with a TTFT of 0.")
	}
	if sent, err := r.column("start_times").Number(); err == nil && sent > 0 && sent < 100*year.Seconds() {
		q.Start = epoch().Add(nanos.FromSeconds(sent))
	}

	// With --max-concurrency a request waits in the client, and vLLM's times count from when it is sent.
	waited := r.column("queue_times")
	if waited.Missing() {
		return
	}
	wait, err := waited.Duration(time.Second)
	r.fail(err)
	if !q.Start.IsZero() {
		q.Start = q.Start.Add(-wait)
	}
	if !q.Timed {
		return
	}
	q.Total, q.First, q.Last = q.Total+wait, q.First+wait, q.Last+wait
	q.Intervals = append(q.Intervals, span.StageRun{Name: span.Queue, Parent: noParent, End: wait})
	if wait > time.Millisecond {
		r.remarks.count("{n} of {all} requests waited over 1ms in the benchmark's client. The wait is the stage queue, and part of " +
			"the total and the TTFT; vLLM's own figures are the queue-excluded ones.")
	}
}
