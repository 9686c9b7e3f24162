package reqlog

import (
	"errors"
	"regexp"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/span"
)

// envoy reads Envoy's default access log, Istio's, and JSON logs with the keys that Istio, Envoy
// Gateway and Contour give them. Its time is the request's start.
func envoy() *layout {
	return &layout{
		name: "Envoy access log", ownNames: true, read: readEnvoy,
		columns: []string{
			"start=start_time,start=timestamp,total_ms=duration,code=response_code,grpc_code=grpc_status",
			"method=method,path=path,path=x-envoy-origin-path,path=request",
			"model=gen_ai.response.model,model=gen_ai.request.model",
			"input_tokens=gen_ai.usage.input_tokens,output_tokens=gen_ai.usage.output_tokens",
		},
		known: []string{"response_flags", "response_code_details", "upstream_transport_failure_reason"},
		matches: func(r *row) bool {
			return r.hasColumns("response_code") && r.has(fTotal) &&
				r.hasAnyColumn("response_flags", "upstream_host", "upstream_cluster", "upstream_service_time", "bytes_received", "authority")
		},
		lines: table.LineFormat{Starts: envoyLineStart.MatchString, Split: splitEnvoyLine},
	}
}

var (
	// Envoy's own messages begin with a bracket too, but no quote follows it.
	envoyLineStart = regexp.MustCompile(`^\[\d{4}-\d\d-\d\dT[^\]]*\] "`)

	// Istio puts some details between the flags and the byte counts. Envoy does not escape quotes,
	// so the request ends at its protocol.
	envoyLine = regexp.MustCompile(`^\[(?P<start_time>[^\]]*)\] "(?P<method>\S+) (?P<path>.*?) \S+" (?P<response_code>\d+) (?P<response_flags>\S+)` +
		`(?: (?:\S+ \S+ )?"[^"]*"(?: "[^"]*")?)? (?P<bytes_received>\d+) (?P<bytes_sent>\d+) (?P<duration>\d+|-) (?P<upstream_service_time>\d+|-) ` +
		`"(?P<x_forwarded_for>[^"]*)" "(?P<user_agent>.*)" "(?P<request_id>[^"]*)" "(?P<authority>[^"]*)" "(?P<upstream_host>[^"]*)"`)
)

func splitEnvoyLine(cells []table.Cell, line string) ([]table.Cell, error) {
	values := envoyLine.FindStringSubmatch(line)
	if values == nil {
		return cells, errors.New("the line is not in the default format of Envoy or Istio; for a format of your own, log JSON")
	}
	for i, name := range envoyLine.SubexpNames()[1:] {
		cells = append(cells, table.NewCell(name, values[i+1]))
	}
	return cells, nil
}

func readEnvoy(r *row, q *Request) {
	method := r.column("method")
	if method.Key != "" && method.Missing() && r.cell(fCode).Text == "0" && !r.given(fPath) {
		r.skip("Lines about TCP connections, which are not requests, were passed over: {n}.")
		return
	}
	r.readFields(q)
	r.remarkOnMissingTTFT()
	for flag := range strings.SplitSeq(r.column("response_flags").Text, ",") {
		if o := outcomeOfEnvoyFlag(flag, q); o != span.OK {
			q.Outcome = o
			return
		}
	}
}

// outcomeOfEnvoyFlag returns what a response flag adds to the status. A stream that broke has
// sent its 200 already, and only the flag tells.
func outcomeOfEnvoyFlag(flag string, q *Request) span.Outcome {
	switch flag {
	case "DC", "DR": // the client closed its connection, or reset its stream
		if q.Code < 400 {
			return span.Canceled
		}
	case "UT", "SI", "DT", "UMSDR": // the upstream, an idle stream, the connection or the stream took too long
		return span.Timeout
	case "UO", "RL", "OM", "DO": // a circuit breaker, a rate limit, the overload manager or drop_overloads
		return span.Rejected
	case "UC", "UR", "UPE", "LR", "DPE": // the upstream or Envoy broke off
		if q.Outcome == span.OK {
			return span.Truncated
		}
	}
	return span.OK
}
