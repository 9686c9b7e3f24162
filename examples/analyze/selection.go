package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/examples/internal/reqlog"
	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
)

// A timeFlag is a time that a flag gives: a date, or an offset from the first request. It is a flag.Value.
type timeFlag struct {
	given  bool
	text   string
	date   time.Time
	offset time.Duration // if date is zero
}

func (f *timeFlag) String() string { return f.text }

func (f *timeFlag) Set(s string) error {
	*f = timeFlag{given: true, text: s}
	if offset, err := time.ParseDuration(s); err == nil && offset >= 0 {
		f.offset = offset
		return nil
	}
	if date, err := table.NewCell("", s).Time(0); err == nil {
		f.date = date
		return nil
	}
	// Unlike in a file, the seconds or the whole time of day may be left out.
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04Z07:00"} {
		if date, err := time.Parse(layout, strings.Replace(s, " ", "T", 1)); err == nil && !date.IsZero() {
			f.date = date
			return nil
		}
	}
	return errors.New("want a time such as 2026-03-14T12:00:00Z, a Unix time, or an offset from the first request such as 90s")
}

func (f *timeFlag) from(origin time.Time) time.Time {
	if f.date.IsZero() {
		return origin.Add(f.offset)
	}
	return f.date
}

// A selection picks requests by their run and their start, and splits them at a time.
type selection struct {
	since, until, split timeFlag
	run                 string

	origin           time.Time // the start of the first request, from which offsets count
	earliest, latest time.Time // of all starts
	taken            int

	// These describe the file that is being read.
	runs             []string // the names of its runs, up to the one whose number -run gives
	leftOut, undated int
	foundRun         bool
}

func (s *selection) addFlags(flags *flag.FlagSet) {
	const forms = "; give a date such as 2026-03-14T12:00Z, or an offset from the first request such as 90s"
	flags.Var(&s.since, "since", "leave out requests that start before this `time`"+forms)
	flags.Var(&s.until, "until", "leave out requests that start at or after this `time`"+forms)
	flags.Var(&s.split, "split", "compare the requests that start before this `time` with the rest, and say what changed"+forms)
	flags.StringVar(&s.run, "run", "", "in a file that holds several benchmark runs, read only the run with this number or `name`")
}

// narrows reports whether any request could be left out.
func (s *selection) narrows() bool { return s.since.given || s.until.given || s.run != "" }

func (s *selection) beginFile() { s.runs, s.leftOut, s.undated, s.foundRun = nil, 0, 0, false }

// consider reports whether q is selected, and counts it either way.
func (s *selection) consider(q *reqlog.Request) bool {
	if !s.narrows() && !s.split.given {
		return true
	}
	selected := s.inRun(q)
	if selected {
		s.noteStart(q.Start)
		selected = s.inPeriod(q.Start)
	}
	if !selected {
		s.leftOut++
		return false
	}
	s.taken++
	return true
}

// inRun reports whether q is of the run that -run names. It numbers the runs as it meets them.
func (s *selection) inRun(q *reqlog.Request) bool {
	if s.run == "" {
		return true
	}
	number, _ := strconv.Atoi(s.run)
	if q.Run != "" && len(s.runs) < min(number, maxRunNumber) && !slices.Contains(s.runs, q.Run) {
		s.runs = append(s.runs, strings.Clone(q.Run))
	}
	var in bool
	named, isNumbered := strings.CutPrefix(q.Run, "run ")
	if isNumbered { // The report shows this number, so it counts and not the run's position.
		label, _, _ := strings.Cut(named, " ")
		in = label == s.run
	} else {
		in = number > 0 && len(s.runs) == number && s.runs[number-1] == q.Run
	}
	in = in || q.Run == s.run
	s.foundRun = s.foundRun || in
	return in
}

// maxRunNumber bounds the names that inRun keeps.
const maxRunNumber = 1000

func (s *selection) usesTimes() bool { return s.since.given || s.until.given || s.split.given }

// noteStart keeps the origin and the range of the starts, and counts the requests that lack one.
func (s *selection) noteStart(start time.Time) {
	switch {
	case !s.usesTimes():
	case start.IsZero():
		s.undated++
	case s.origin.IsZero():
		s.origin, s.earliest, s.latest = start, start, start
	case start.Before(s.earliest):
		s.earliest = start
	case start.After(s.latest):
		s.latest = start
	}
}

func (s *selection) inPeriod(start time.Time) bool {
	if start.IsZero() {
		return !s.usesTimes()
	}
	tooEarly := s.since.given && start.Before(s.since.from(s.origin))
	tooLate := s.until.given && !start.Before(s.until.from(s.origin))
	return !tooEarly && !tooLate
}

func (s *selection) beforeSplit(q *reqlog.Request) bool {
	return s.split.given && q.Start.Before(s.split.from(s.origin))
}

// endFile says what was left out of a file, or why it cannot be selected from.
func (s *selection) endFile(file *reqlog.File) (notes []string, err error) {
	switch {
	case s.run != "" && len(file.Runs) == 0:
		return nil, errors.New("-run cannot apply, since the file names no runs")
	case s.run != "" && !s.foundRun:
		return nil, fmt.Errorf("-run is %q, but the runs are %s", s.run, text.Fit(strings.Join(file.Runs, ", "), 200))
	case s.undated > 0:
		return nil, fmt.Errorf("%d of %d requests have no start time, which -since, -until and -split need", s.undated, file.Requests)
	case s.leftOut > 0:
		return []string{fmt.Sprintf("%d of %d requests are outside the period or the run that was asked for, and left out.", s.leftOut, file.Requests)}, nil
	}
	return nil, nil
}

// describeRange says when the requests start, for an error about a time that is outside them.
func (s *selection) describeRange() string {
	return fmt.Sprintf("the requests start from %s to %s, which is %s after the first",
		s.earliest.Format(time.RFC3339), s.latest.Format(time.RFC3339), text.Duration(s.latest.Sub(s.origin)))
}
