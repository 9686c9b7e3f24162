// Package report holds what the analyze and loadtest commands share: the flags that choose the form
// of a report, and the writing of it.
package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/slo"
)

// A Format is the form of what goes to standard output. It is a flag.Value.
type Format string

// The formats.
const (
	Text       Format = "text"
	JSON       Format = "json"
	Prometheus Format = "prometheus"
)

func (f *Format) String() string { return string(*f) }

// Set reads a format's name, in either case.
func (f *Format) Set(name string) error {
	switch to := Format(strings.ToLower(name)); to {
	case Text, JSON, Prometheus:
		*f = to
		return nil
	}
	return errors.New("want text, json or prometheus")
}

// Options say where a report goes.
type Options struct {
	Format Format
	HTML   string // the path of the page to write, or empty
	Save   string // the path of the snapshot to write, or empty
}

// AddFlags defines a flag for each option.
func (o *Options) AddFlags(flags *flag.FlagSet) {
	o.Format = Text
	flags.Var(&o.Format, "report-format", "the `form` of the report: text, json or prometheus")
	flags.StringVar(&o.HTML, "html", "", "also write the report as a self-contained page to this `file`")
	flags.StringVar(&o.Save, "save", "", "also save the snapshot to this `file`, which analyze can add to others")
}

// A Report is a command's output, before it is given a format.
type Report struct {
	Title    string
	Snapshot *latency.Snapshot // nil if nothing was measured
	Notes    []string          // how to read the figures

	// Verdict is the command's conclusion in a line, if it has one. It is the headline of the page,
	// and Result gives it its color. The page draws Sweep if that has two runs or more.
	Verdict string
	Result  slo.Verdict
	Sweep   load.Results

	// Headroom, if there is one, is drawn on the page. Its text belongs among the Sections.
	Headroom *engine.Headroom

	// Summary is a paragraph that comes before the figures of the Snapshot.
	Summary string

	// Sections and Members are the command's own results. Sections are the paragraphs that end the
	// text report, and Members is a struct whose fields are added to the JSON report.
	Sections []string
	Members  any
}

// Write prints r to stdout, and then writes the files. The Prometheus format has no place for the
// title, the notes and the sections, so with that format they go to stderr.
func (o Options) Write(stdout, stderr io.Writer, r Report) error {
	var err error
	switch o.Format {
	case JSON:
		err = r.writeJSON(stdout)
	case Prometheus:
		err = latencyprom.WriteText(stdout, r.Snapshot, latencyprom.Config{})
		r.withoutSnapshot().writeText(stderr) //nolint:errcheck // there is nowhere left to say so
	default:
		err = r.writeText(stdout)
	}
	return errors.Join(err, WriteFile("-html", o.HTML, r.page), WriteFile("-save", o.Save, r.Snapshot.MarshalBinary))
}

func (r Report) withoutSnapshot() Report {
	r.Snapshot = nil
	return r
}

// page returns a page that holds everything that the text does.
func (r Report) page() ([]byte, error) {
	own := latencyui.Report{Headline: r.Verdict, Verdict: r.Result, Notes: r.Notes, Sections: r.Sections, Sweep: r.Sweep, Headroom: r.Headroom}
	if r.Summary != "" {
		own.Sections = append([]string{r.Summary}, r.Sections...)
	}
	var b bytes.Buffer
	err := latencyui.Write(&b, r.Snapshot, latencyui.WithTitle(r.Title), latencyui.WithReport(own))
	return b.Bytes(), err
}

func (r Report) writeText(w io.Writer) error {
	parts := []string{wrap(r.Title)}
	for _, note := range r.Notes {
		parts[0] += "\n" + wrap("Note: "+note)
	}
	if r.Summary != "" {
		parts = append(parts, r.Summary)
	}
	if r.Snapshot != nil {
		parts = append(parts, diagnose.NewReport(r.Snapshot).String())
	}
	parts = append(parts, r.Sections...)
	for i, part := range parts {
		parts[i] = strings.TrimRight(part, "\n")
	}
	_, err := fmt.Fprintln(w, strings.Join(parts, "\n\n"))
	return err
}

// wrap makes s printable, and breaks it at spaces to fit 100 columns.
func wrap(s string) string {
	const width, indent = 100, "    "
	var b strings.Builder
	column := 0
	for i, word := range strings.Fields(text.Printable(s)) {
		n := utf8.RuneCountInString(word)
		if i > 0 && column+1+n > width {
			b.WriteString("\n" + indent)
			column = len(indent)
		} else if i > 0 {
			b.WriteByte(' ')
			column++
		}
		b.WriteString(word)
		column += n
	}
	return b.String()
}

func (r Report) writeJSON(w io.Writer) error {
	parts := []any{r.Members, map[string][]string{"notes": append([]string{}, r.Notes...)}}
	if r.Snapshot != nil {
		parts = append(parts, diagnose.NewReport(r.Snapshot))
	}
	members := map[string]json.RawMessage{}
	for _, part := range parts {
		object, err := json.Marshal(part)
		if err == nil {
			err = json.Unmarshal(object, &members)
		}
		if err != nil {
			return err
		}
	}
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	return e.Encode(members)
}
