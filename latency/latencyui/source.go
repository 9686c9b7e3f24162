package latencyui

import (
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
)

// A source is what a page is made from. A Snapshot on its own has only the first field.
type source struct {
	snap   *latency.Snapshot
	rec    *latency.Recorder // the Recorder that snap was just taken from
	recent bool              // snap is the Recorder's recent window
	live   bool              // the page is read now, and not from a file
	query  view              // what the reader picked
}

// now returns when the Snapshot was taken, or the zero time if it does not say.
func (s source) now() time.Time { return timeAxisOf(s.snap).to }

// ago returns a text such as " (2m ago)" for the live page. For a saved page, where that would soon be wrong, it
// returns "".
func (s source) ago(t time.Time) string {
	return when(s.live, " ("+formatRough(s.now().Sub(t))+" ago)")
}

func (s source) clock() clock {
	period := timeAxisOf(s.snap)
	if period.to.Sub(period.from) >= 24*time.Hour {
		return clock{}
	}
	return clock{today: period.to.UTC().Format(time.DateOnly)}
}

// A clock spells times in UTC. It adds the date, unless that is today's.
type clock struct{ today string }

func (c clock) format(t time.Time) string {
	t = t.UTC()
	if t.Format(time.DateOnly) == c.today {
		return t.Format(time.TimeOnly)
	}
	return t.Format("Jan 2 15:04:05")
}

func formatPeriod(from, to time.Time) string {
	if !to.After(from) {
		return ""
	}
	from, to = from.UTC(), to.UTC()
	layout := time.DateTime
	if from.Format(time.DateOnly) == to.Format(time.DateOnly) {
		layout = time.TimeOnly
	}
	return from.Format(time.DateTime) + " to " + to.Format(layout) + " UTC (" + text.Duration(to.Sub(from)) + ")"
}
