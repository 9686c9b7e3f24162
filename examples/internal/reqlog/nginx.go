package reqlog

import (
	"errors"
	"regexp"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/span"
)

// nginx reads a JSON access log whose keys are the names of nginx's variables, or those that
// ingress-nginx suggests. nginx writes a line when the request is over, so every time in it is the end.
func nginx() *layout {
	return &layout{
		name: "nginx access log", ownNames: true, read: readNginx,
		columns: []string{
			"end=msec,end=time_iso8601,end=time_local,end=time,end=timestamp,end=ts",
			"total_s=request_time,total_s=duration,code=status",
			"method=request_method,method=method,path=request_uri,path=uri,path=path,path=request",
		},
		known: []string{"request_completion", "limit_req_status", "limit_conn_status"},
		matches: func(r *row) bool {
			if !r.hasColumns("status") {
				return false
			}
			ofNginx := r.hasAnyColumn("remote_addr", "body_bytes_sent", "request_length", "time_local", "time_iso8601", "msec", "request_uri",
				"upstream_response_time", "upstream_addr", "http_user_agent")
			if took := r.column("request_time"); took.Key != "" {
				return !isTime(took) && (ofNginx || nginxSeconds.MatchString(took.Text) && !r.has(fTotal))
			}
			return ofNginx && nginxSeconds.MatchString(r.column("duration").Text)
		},
		lines: table.LineFormat{Starts: nginxCombined.MatchString, Split: func(cells []table.Cell, _ string) ([]table.Cell, error) {
			return cells, errors.New("this is the combined log format, which has no durations; " +
				"have nginx log $msec, $request, $status and $request_time as JSON, as docs/analyze.md shows")
		}},
	}
}

var (
	nginxSeconds  = regexp.MustCompile(`^\d+\.\d{3}$`)
	nginxCombined = regexp.MustCompile(`^\S+ \S+ \S+ \[\d\d/\w{3}/\d{4}:[^\]]*\] "`)
)

func readNginx(r *row, q *Request) {
	r.readFields(q)
	r.remarkOnMissingTTFT()
	completion := r.column("request_completion")
	switch {
	case r.column("limit_req_status").Text == "REJECTED", r.column("limit_conn_status").Text == "REJECTED":
		q.Outcome = span.Rejected
	case q.Outcome == span.OK && completion.Key != "" && completion.Missing():
		q.Outcome = span.Canceled
		r.remarks.count("{n} of {all} responses began well and were not sent in full. They count as canceled, " +
			"though nginx logs the same when the upstream breaks off.")
	}
}
