package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/examples/internal/report"
	"github.com/inferlat/inferlat/examples/internal/reqlog"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// An analysis is the sum of the files read so far.
type analysis struct {
	config
	sources []source
	notes   []string

	replay  *reqlog.Replay   // the measured requests
	saved   latency.Snapshot // the sum of the snapshot files
	traffic traffic          // for a plan
	samples samples          // for -interpolated

	// before has the requests that these are compared with, if there is a comparison.
	before *analysis

	logs, traces, snapshots int  // files of each kind
	undated                 bool // a snapshot has requests but no period
	withoutOutcomes         bool // a file does not say how its requests ended
}

// A source is a file that was read.
type source struct {
	File     string `json:"file"`
	Layout   string `json:"layout"`
	Requests uint64 `json:"requests"`
}

// results are the command's own members of the JSON report.
type results struct {
	Sources      []source          `json:"sources"`
	Interpolated []interpolatedRow `json:"interpolated,omitempty"`
	Plan         *capacity.Plan    `json:"plan,omitempty"`
	Headroom     *engine.Headroom  `json:"headroom,omitempty"`
	Replay       *slotReplay       `json:"replay,omitempty"`
	Comparison   *comparison       `json:"comparison,omitempty"`
}

func newAnalysis(cfg config, objectives []slo.Objective) (a *analysis, err error) {
	a = &analysis{config: cfg}
	recording := latency.Config{Objectives: objectives, GroupBy: cfg.read.Labels}
	if cfg.interpolated {
		recording.Sinks = append(recording.Sinks, span.SinkFunc(a.samples.add))
	}
	if cfg.plan {
		const century = 100 * 365 * 24 * time.Hour // The sink must not drop any part of a file for its age.
		a.traffic.engine = engine.NewSink(engine.SinkConfig{Limits: cfg.limits, MaxAge: century})
		recording.Sinks = append(recording.Sinks, span.SinkFunc(a.traffic.observe))
	}
	a.replay, err = reqlog.NewReplay(recording)
	return a, err
}

// open reads one file of any kind into a.
func (a *analysis) open(path string, stdin io.Reader, stderr io.Writer) error {
	name, src := "standard input", stdin
	if path != standardInput {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		name, src = path, file
	}
	erase := func() {}
	if report.IsTerminal(stderr) {
		p := newProgress(name, src, stderr)
		src, erase = p, p.erase
	}
	in := bufio.NewReader(src)
	read := a.readRequests
	head, _ := in.Peek(len(report.SnapshotMagic)) // An error comes again with the next read.
	if string(head) == report.SnapshotMagic {
		read = a.readSnapshot
	}
	asides, err := read(name, in)
	erase()
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, aside := range asides {
		fmt.Fprintf(stderr, "analyze: %s: %s\n", text.Printable(name), aside)
	}
	return nil
}

func (a *analysis) readRequests(name string, src io.Reader) (asides []string, err error) {
	a.selection.beginFile()
	file, err := reqlog.Read(src, a.read, a.add)
	if errors.Is(err, reqlog.ErrBadRow) {
		return nil, fmt.Errorf("%w (-skip-bad leaves such rows out)", err)
	}
	if err != nil {
		return nil, err
	}
	notes, err := a.selection.endFile(file)
	if err != nil {
		return nil, err
	}
	if len(file.Runs) > 1 && a.selection.run == "" {
		notes = append(notes, describeRuns(file.Runs, a.read.SumRuns))
	}
	a.endFile(file)
	if a.selection.split.given {
		a.before.endFile(file)
	}
	a.sources = append(a.sources, source{name, file.Layout, uint64(file.Requests)})
	for _, note := range append(notes, file.Notes...) {
		if len(a.files) > 1 {
			note = filepath.Base(name) + ": " + note
		}
		a.notes = append(a.notes, note)
	}
	return file.Asides, nil
}

// add takes a request into the period to which it belongs, if it is among those selected.
func (a *analysis) add(q *reqlog.Request) {
	selected := a.selection.consider(q)
	switch {
	case !selected:
	case !q.Timed && q.Outcome == span.OK: // Only an arrival trace has such requests.
		a.traffic.addTokens(q, a.perInput, a.perOutput)
	case a.selection.beforeSplit(q):
		a.before.replay.Add(q)
	default:
		a.replay.Add(q)
	}
}

func (a *analysis) endFile(file *reqlog.File) {
	if file.Trace {
		a.traces++
		return
	}
	a.logs++
	a.withoutOutcomes = a.withoutOutcomes || !file.Outcomes
	a.replay.EndFile(file)
}

func describeRuns(runs []string, summed bool) string {
	how := "Each has its own series, but the objectives and the rates are of all together."
	if summed {
		how = "They are summed."
	}
	return fmt.Sprintf("The file has several runs: %s. %s -run picks one.", text.Fit(strings.Join(runs, ", "), 200), how)
}

func (a *analysis) readSnapshot(name string, src io.Reader) (asides []string, err error) {
	data, err := io.ReadAll(io.LimitReader(src, latency.MaxSnapshotSize+1))
	if err != nil {
		return nil, err
	}
	var snap latency.Snapshot
	if err := snap.UnmarshalBinary(data); err != nil {
		return nil, err
	}
	a.snapshots++
	a.undated = a.undated || len(snap.Series) > 0 && snap.Rates.Period() == 0
	a.sources = append(a.sources, source{name, "snapshot", max(snap.Rates.Ended, snap.Select("", "").Outcomes.Total())})
	return nil, a.saved.Merge(&snap)
}

func (a *analysis) report() (r report.Report, err error) {
	if err := a.checkKinds(); err != nil {
		return r, err
	}
	res := results{Sources: a.sources}
	r = report.Report{Title: a.title(), Members: &res}
	if a.traces > 0 {
		a.notes = append(a.notes, fmt.Sprintf("Each request is taken to hold a slot for %v an input token and %v an output token. "+
			"Set your own times with -per-input-token and -per-output-token.", a.perInput, a.perOutput))
	} else {
		r.Snapshot, err = a.sum()
		if err != nil {
			return r, err
		}
	}
	if a.before != nil {
		if err := a.compare(&r, &res); err != nil {
			return r, err
		}
	}
	if a.interpolated {
		res.Interpolated = a.samples.rows()
		r.Sections = append(r.Sections, interpolatedTable(res.Interpolated))
	}
	if a.traces > 0 || a.plan {
		res.Plan, res.Replay, err = a.makePlan(r.Snapshot)
		if err != nil {
			return r, err
		}
		res.Headroom = a.headroom(r.Snapshot)
		if res.Headroom != nil {
			r.Headroom = res.Headroom
			r.Sections = append(r.Sections, res.Headroom.String())
		}
		r.Sections = append(r.Sections, res.Plan.String())
		if res.Replay != nil {
			r.Sections = append(r.Sections, res.Replay.text)
		}
	}
	r.Notes = a.notes
	return r, nil
}

// checkKinds returns an error if these kinds of file cannot be added up, or cannot give what a flag asks for.
func (a *analysis) checkKinds() error {
	needsTimes := a.interpolated || a.objectives != "" || a.compares() || len(a.read.Labels) > 0 ||
		a.output.Save != "" || a.output.Format == report.Prometheus
	switch {
	case a.traces > 0 && a.logs+a.snapshots > 0:
		return errors.New("an arrival trace has no measured times, so it cannot be added to files that have")
	case a.traces > 0 && needsTimes:
		return errors.New("an arrival trace has no measured times, which -save, -objectives, -interpolated, -by, " +
			"a comparison and the prometheus format need")
	case a.snapshots > 0 && (a.interpolated || a.slots > 0):
		return errors.New("a snapshot does not keep every request, which -interpolated and -slots need")
	case a.snapshots > 0 && (a.selection.narrows() || a.selection.split.given || len(a.read.Labels) > 0):
		return errors.New("a snapshot does not keep every request, which -since, -until, -split, -run and -by need")
	case a.selection.narrows() && a.selection.taken == 0:
		return errors.New("no request is selected: " + a.selection.describeRange())
	case a.objectives != "" && a.logs == 0:
		return errors.New("a snapshot's requests were judged when they ended, so -objectives cannot apply")
	}
	return nil
}

// sum adds the measured requests to the saved snapshots, and notes what the result cannot show.
func (a *analysis) sum() (*latency.Snapshot, error) {
	snap, partlyUndated := &a.saved, a.undated
	if a.logs > 0 {
		var notes []string
		snap, notes = a.replay.Snapshot()
		a.notes = append(a.notes, notes...)
		partlyUndated = a.undated || a.snapshots > 0 && snap.Rates.Period() == 0
		if err := snap.Merge(&a.saved); err != nil {
			return nil, err
		}
	}
	if partlyUndated && snap.Rates.Period() > 0 {
		snap.Rates, snap.Timeline = capacity.Rates{}, nil
		a.notes = append(a.notes, "Some of the files have no start times, so there are no rates.")
	}
	a.notes = append(a.notes, report.Unmatched(snap)...)
	if report.LacksQueueTime(snap) {
		a.notes = append(a.notes, "No request has a queue time, so the queue-excluded view excludes none.")
	}
	return snap, nil
}

func (a *analysis) title() string {
	const maxNamed = 4
	var parts []string
	var requests uint64
	for _, s := range a.sources {
		parts = append(parts, fmt.Sprintf("%s (%s, %s)", filepath.Base(s.File), s.Layout, text.Count(s.Requests, "request")))
		requests += s.Requests
	}
	if len(parts) > maxNamed {
		return fmt.Sprintf("The sum of %d files (%s)", len(parts), text.Count(requests, "request"))
	}
	return strings.Join(parts, " + ")
}
