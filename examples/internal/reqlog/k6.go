package reqlog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// k6 reads what k6 run --out json and --out csv write: a row for each sample of each metric. The
// samples of one request follow each other, and are joined into an entry with a column for each
// metric. Their time is the request's end.
func k6() *layout {
	var joiner k6Joiner
	return &layout{
		name: "k6 samples", outcomes: true, read: readK6, split: joiner.add, flush: joiner.flush,
		note: "k6's duration leaves out the time to connect.",
		columns: []string{
			"end=time,end=timestamp,total_ms=http_req_duration,total_ms=grpc_req_duration",
			"method=method,path=name,path=url,error=error",
		},
		known: []string{"metric_name", "metric_value", "status", "error_code", "expected_response", "scenario", "http_req_failed"},
		matches: func(r *row) bool {
			kind := r.column("type").Text
			return r.hasColumns("metric_name", "timestamp", "metric_value") || r.hasColumns("metric", "data") && (kind == "Metric" || kind == "Point")
		},
	}
}

// A k6Joiner gathers the consecutive samples of one request into an entry.
type k6Joiner struct {
	request entry // the samples so far of the latest request
}

func (j *k6Joiner) add(r *reader, e entry) {
	if cellOf(e.cells, "type").Text == "Metric" { // This row declares a metric, and is not a sample.
		return
	}
	metric := cmp.Or(cellOf(e.cells, "metric").Text, cellOf(e.cells, "metric_name").Text)
	switch {
	case metric == "":
		r.reject(e, errors.New("the sample names no metric"))
	case metric == "http_req_duration", metric == "grpc_req_duration":
		j.flush(r)
		j.request = entry{line: e.line, cells: append(k6Tags(e.cells), k6Value(metric, e.cells))}
	case strings.HasPrefix(metric, "http_req_"): // A request's other metrics follow its duration.
		if j.request.cells != nil && cellOf(j.request.cells, metric).Key == "" {
			j.request.cells = append(j.request.cells, k6Value(metric, e.cells))
		}
	case metric == "dropped_iterations":
		n, _ := k6Value(metric, e.cells).Count()
		r.remarks.add("k6 dropped {n} iterations for lack of VUs. They were never sent, so the figures are better than that load would give.", n)
	case metric != "iteration_duration" && metric != "group_duration":
		if f := likelyField(table.NewCell(metric, "")); f == fTTFT || f == fTotal || f == fTPOT {
			r.remarks.count(fmt.Sprintf("The metric %q is not used, since its samples are not tied to requests.", text.Fit(metric, 40)))
		}
	}
}

func (j *k6Joiner) flush(r *reader) {
	if j.request.cells != nil {
		r.readRequest(j.request)
	}
	j.request = entry{}
}

// k6Value returns the value of a sample, in a cell that is named for its metric.
func k6Value(metric string, sample []table.Cell) table.Cell {
	value := cellOf(sample, "metric_value")
	if value.Key == "" {
		value = cellOf(sample, "data").Member("value")
	}
	value.Name, value.Key = metric, table.Key(metric)
	return value
}

// k6Tags returns the time and the tags of a sample.
func k6Tags(sample []table.Cell) []table.Cell {
	if data := cellOf(sample, "data"); data.Key != "" {
		return slices.AppendSeq([]table.Cell{data.Member("time")}, data.Member("tags").Members())
	}
	cells := slices.Clone(sample)
	for pair := range strings.SplitSeq(cellOf(sample, "extra_tags").Text, "&") {
		if name, value, ok := strings.Cut(pair, "="); ok {
			cells = append(cells, table.NewCell(name, value))
		}
	}
	return cells
}

func readK6(r *row, q *Request) {
	r.readFields(q)
	r.remarkOnMissingTTFT()
	if scenario := r.column("scenario").Text; q.Run == "" && scenario != "default" {
		q.Run = scenario
	}
	status := r.column("status")
	code, err := status.Count()
	switch {
	case status.Missing():
		r.remarks.count("{n} of {all} requests have no status tag, so only their errors show a failure.")
	case r.hasColumns("grpc_req_duration"):
		q.Outcome = r.outcomeOfGRPC(status)
	case err == nil && code >= 100:
		q.Code, q.Outcome = code, cmp.Or(outcomeOfStatus(code), q.Outcome)
	case err == nil && code == 0: // no response came
		q.Outcome = span.Error
	default:
		r.fail(status.Want("an HTTP status or 0"))
	}
	const requestTimeout, dialTimeout = 1050, 1211
	if reason, _ := r.column("error_code").Count(); reason == requestTimeout || reason == dialTimeout {
		q.Outcome = span.Timeout
	}
	if expected, err := r.column("expected_response").Bool(); err == nil && !expected && q.Outcome == span.OK {
		q.Outcome = span.Error
	}
}
