package reqlog

import (
	"strconv"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/span"
)

// readOutcome takes an outcome that the row names. Otherwise the first sign of a failure counts: in
// the HTTP status, the gRPC code, the error, or the flag for success.
func (r *row) readOutcome(q *Request) {
	// An error column says how a request ended even when it is empty.
	r.hasOutcome = r.given(fOutcome) || r.given(fCode) || r.given(fGRPCCode) || r.given(fSuccess) || r.has(fError)
	q.Code = r.count(fCode)
	if r.given(fOutcome) {
		named := r.cell(fOutcome)
		status, isStatus := httpStatus(named)
		if !isStatus {
			q.Outcome = r.namedOutcome(named)
			return
		}
		q.Code = status
	} else if !r.hasOutcome && (r.has(fOutcome) || r.has(fCode) || r.has(fSuccess)) {
		r.remarks.count("{n} of {all} requests have no value for their outcome, and count as ok.")
	}

	q.Outcome = r.outcomeOfCode(q.Code)
	if q.Outcome == span.OK && r.given(fGRPCCode) {
		q.Outcome = r.outcomeOfGRPC(r.cell(fGRPCCode))
	}
	if q.Outcome == span.OK && (r.saysError() || r.given(fSuccess) && !r.flag(fSuccess)) {
		q.Outcome = span.Error
	}
}

// httpStatus returns the status in a cell, if it holds one. It looks at the first byte before it parses,
// since most such cells hold a word, and building the error for each would be slow.
func httpStatus(c table.Cell) (status int, ok bool) {
	if c.Text == "" || c.Text[0] < '1' || c.Text[0] > '5' {
		return 0, false
	}
	status, err := c.Count()
	return status, err == nil && status >= 100 && status <= 599
}

// saysError reports whether the error column has a value other than false, {} or [].
func (r *row) saysError() bool {
	if !r.given(fError) {
		return false
	}
	c := r.cell(fError)
	failed, err := c.Bool()
	return failed || err != nil && c.Text != "{}" && c.Text != "[]"
}

func (r *row) namedOutcome(c table.Cell) (o span.Outcome) {
	word := strings.ToLower(strings.TrimSuffix(c.Text, "."))
	switch word {
	case "ok", "success", "succeeded", "completed":
		return span.OK
	case "error", "failure", "failed", "fail":
		return span.Error
	case "cancelled":
		return span.Canceled
	}
	if o.UnmarshalText([]byte(word)) != nil {
		r.fail(c.Want("ok, error, timeout, canceled, rejected, truncated, invalid or an HTTP status"))
	}
	return o
}

func (r *row) outcomeOfCode(code int) span.Outcome {
	switch {
	case code >= 100:
		return outcomeOfStatus(code)
	case code > 0:
		r.fail(r.cell(fCode).Want("an HTTP status; a column of gRPC codes is called grpc_code"))
	case !r.given(fCode):
	case r.cell(fCode).Key == "code" || r.cell(fCode).Key == "status_code":
		// Under these names, 0 is as often the code for success as the mark of no response.
		if !r.has(fError) && !r.has(fSuccess) {
			r.remarks.count("{n} of {all} requests have the code 0, and count as ok. " +
				"If it means that no response came, call the column http_status.")
		}
	default:
		return span.Error
	}
	return span.OK
}

// outcomeOfStatus adds one status to the middleware's rules: proxies log 499, which is never sent,
// for a client that left.
func outcomeOfStatus(status int) span.Outcome {
	const clientLeft = 499
	if status == clientLeft {
		return span.Canceled
	}
	return outcome.OfStatus(status)
}

// outcomeOfGRPC reads a code's number, or its name as in DEADLINE_EXCEEDED or DeadlineExceeded.
func (r *row) outcomeOfGRPC(c table.Cell) span.Outcome {
	key := strings.Replace(table.Key(c.Text), "cancelled", "canceled", 1)
	for code, name := range outcome.GRPCNames {
		if key == name || key == strconv.Itoa(code) {
			return outcome.OfGRPC(code)
		}
	}
	r.fail(c.Want("a gRPC code"))
	return span.Error
}

// refineError refines a plain error by what a tool wrote of it: a code, which may be an HTTP status,
// and a message, which may tell of a timeout.
func (q *Request) refineError(code table.Cell, message string) {
	if q.Outcome != span.Error || q.Code >= 400 {
		return
	}
	message = strings.Join(strings.Fields(strings.ToLower(message)), " ") // An export may have no-break spaces.
	status, isStatus := httpStatus(code)
	switch {
	case isStatus && status >= 400:
		q.Code, q.Outcome = status, outcomeOfStatus(status)
	case strings.Contains(message, "timeout"), strings.Contains(message, "timed out"), strings.Contains(message, "deadline exceeded"):
		q.Outcome = span.Timeout
	}
}
