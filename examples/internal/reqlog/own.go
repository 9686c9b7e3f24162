package reqlog

import (
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/text"
)

// requestLog reads a file whose columns have the fields' own names, as span.Record.MarshalJSON writes them.
func requestLog() *layout {
	var latest time.Time
	var unordered bool
	return &layout{
		name: "request log", ownNames: true, labels: "labels.", known: []string{"run"},
		matches:        func(r *row) bool { return r.has(fTotal) || r.has(fStart) && r.has(fEnd) },
		checkAmbiguity: refuseSummary,
		read: func(r *row, q *Request) {
			r.readFields(q)
			r.readRun(q)
			unordered = unordered || q.Start.Before(latest)
			latest = q.Start
		},
		// A log is written as requests end. Times that go back are therefore starts, but times in
		// order may be either.
		flush: func(r *reader) {
			s := r.row.sources[fStart]
			if len(s) > 0 && s[0].rank == byTimestamp && !r.row.has(fEnd) && !unordered {
				name := text.Fit(r.row.names[s[0].index], 40)
				r.remarks.count(fmt.Sprintf("The column %q is taken as each request's start. If it marks the end, give %s.",
					name, mapFlag("end"+unitSuffix(s[0].unit)+"="+name)))
			}
		},
	}
}

func unitSuffix(unit time.Duration) string {
	return map[time.Duration]string{time.Second: "_s", time.Millisecond: "_ms", time.Microsecond: "_us", time.Nanosecond: "_ns"}[unit]
}

// readRun tells runs apart by a label or a column called run. A run's name becomes part of the op,
// which would hide the file's own ops from the objectives that pick them; so the user decides then.
func (r *row) readRun(q *Request) {
	if q.Run != "" {
		return
	}
	for i := range r.cells {
		c := &r.cells[i]
		switch {
		case c.Key != "run" && c.Key != "labels_run" || c.Missing() || isContainer(c.Text):
		case r.has(fOp) && c.Key == "run":
			r.remarks.count("The runs that the column \"run\" names are summed. To tell them apart, give -map run=run.")
		default:
			q.Run = runName(c.Text)
		}
	}
}

// runName makes a name of a run that has only a number.
func runName(value string) string {
	if value[0] >= '0' && value[0] <= '9' {
		return "run " + value
	}
	return value
}

const otherLogLines = "Lines of the log that describe no request were passed over: {n}."

// isLogLine reports whether the row is a message of a structured log, which may be about anything.
func (r *row) isLogLine() bool {
	return r.hasAnyColumn("msg", "message") && r.hasAnyColumn("level", "severity", "lvl", "levelname", "log_level")
}

// applicationLog is a request log among a program's other messages. A line is written when its
// request is over, so its time is the end.
func applicationLog() *layout {
	return &layout{
		name: "request log", ownNames: true, labels: "labels.", lines: keyValueLines(),
		columns: []string{"end=time,end=timestamp,end=ts"},
		matches: func(r *row) bool { return r.isLogLine() && r.has(fTotal) },
		read: func(r *row, q *Request) {
			switch {
			case r.has(fTotal):
				r.readFields(q)
				if !r.given(fStart) && r.given(fEnd) && r.values[fEnd].rank > byUser {
					r.remarks.count("The time of each line is taken as its request's end.")
				}
			case r.given(fOutcome) || r.given(fCode) || r.given(fError):
				r.skip("Lines of the log that have a status or an error but no duration are not counted as requests: {n}.")
			default:
				r.skip(otherLogLines)
			}
		},
	}
}
