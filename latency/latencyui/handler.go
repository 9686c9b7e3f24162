package latencyui

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/span"
)

// Handler returns the live page of rec, which refreshes itself every 5 seconds. It ignores the
// path, so it can be mounted anywhere. Any number of goroutines may use it. The query says what to serve:
//
//	window=all      everything since the start, rather than the recent window
//	trace=ID        also the request of that trace; with format=text or json, only that
//	format=text     the report with its findings, as diagnose.Report gives it
//	format=json     the report as JSON
//	format=folded   folded stacks, for speedscope and flamegraph.pl
//	format=binary   the Snapshot, to unmarshal and merge with those of other instances
//	format=html     the page as a file, as Write gives it
func Handler(rec *latency.Recorder, opts ...Option) http.Handler {
	cfg, err := configure(opts)
	return &handler{rec: rec, cfg: cfg, problem: err, renderer: newRenderer()}
}

// Write writes the page for snap as one HTML file that needs no server. It leaves out what snap
// lacks, such as the charts over time if it has no Timeline.
func Write(w io.Writer, snap *latency.Snapshot, opts ...Option) error {
	cfg, err := configure(opts)
	if err != nil {
		return err
	}
	if snap == nil && cfg.report == nil {
		return errors.New("latencyui: the Snapshot is nil")
	}
	if snap == nil {
		return newRenderer().write(w, newReportPage(cfg))
	}
	return newRenderer().write(w, newPage(source{snap: snap}, cfg, nil))
}

type handler struct {
	rec      *latency.Recorder
	cfg      config
	problem  error // with the options
	renderer *renderer
}

const (
	htmlType = "text/html; charset=utf-8"
	textType = "text/plain; charset=utf-8"
	jsonType = "application/json"
)

// A reply is made whole before any of it is sent, so that a slow reader holds nothing up.
type reply struct {
	body        []byte
	contentType string
	filename    string // makes it a download
}

var errNotKept = errors.New("no request of this trace is kept: only those in flight, the slowest, the latest failures and a sample are")

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", h.renderer.policy+"; connect-src 'self'; form-action 'self'; frame-ancestors 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "latencyui: the method must be GET or HEAD", http.StatusMethodNotAllowed)
		return
	}
	if h.rec == nil {
		http.Error(w, "latencyui: the Recorder is nil, so nothing is recorded", http.StatusServiceUnavailable)
		return
	}
	v, err := parseView(r.URL.Query())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if format := v.Get("format"); v.Get("trace") != "" && (format == "text" || format == "json") {
		h.serveRequest(w, v)
		return
	}
	answer, err := h.report(v)
	answer.send(w, err)
}

func (a reply) send(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", a.contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(a.body)))
	if a.filename != "" {
		w.Header().Set("Content-Disposition", `attachment; filename="`+a.filename+`"`)
	}
	_, _ = w.Write(a.body) // an error means that the reader left
}

func jsonReply(v json.Marshaler) (reply, error) {
	body, err := json.Marshal(v)
	return reply{body: append(body, '\n'), contentType: jsonType}, err
}

func (h *handler) report(v view) (reply, error) {
	take := h.rec.Recent
	if v.Get("window") == "all" {
		take = h.rec.Snapshot
	}
	snap := take()
	name := "latency-" + snap.Rates.End.UTC().Format("20060102T150405Z")
	switch v.Get("format") {
	case "text":
		return reply{body: []byte(diagnose.NewReport(snap).String()), contentType: textType}, nil
	case "json":
		return jsonReply(diagnose.NewReport(snap))
	case "folded":
		return reply{body: []byte(snap.Folded()), contentType: textType}, nil
	case "binary":
		body, err := snap.MarshalBinary()
		return reply{body, "application/octet-stream", name + ".snapshot"}, err
	case "html":
		body, err := h.page(snap, nil)
		return reply{body, htmlType, name + ".html"}, err
	}
	body, err := h.page(snap, v)
	return reply{body: body, contentType: htmlType}, err
}

func (h *handler) page(snap *latency.Snapshot, v view) ([]byte, error) {
	src := source{snap: snap, tracksFlight: true, inFlight: h.rec.InFlight(shownInFlight), endedEver: h.rec.Meter().Rates().Ended}
	p := newPage(src, h.cfg, v)
	if h.problem != nil {
		p.Notices = append(p.Notices, h.problem.Error())
	}
	if query := v.Get("trace"); query != "" {
		p.Search = text.Fit(strings.TrimSpace(query), text.MaxName)
		if rec, running, err := h.find(query); err != nil {
			p.Notices = append(p.Notices, "Nothing found: "+err.Error()+".")
		} else {
			p.Found = foundRequest(rec, running, snap.Objectives)
		}
	}
	var b bytes.Buffer
	err := h.renderer.write(&b, p)
	return b.Bytes(), err
}

func (h *handler) serveRequest(w http.ResponseWriter, v view) {
	switch rec, running, err := h.find(v.Get("trace")); {
	case errors.Is(err, errNotKept):
		http.Error(w, "latencyui: "+err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, "latencyui: "+err.Error(), http.StatusBadRequest)
	case running: // it has no outcome yet, and the Record's own text and JSON would say ok
		http.Error(w, "latencyui: this request is still in flight, after "+text.Duration(rec.Total), http.StatusConflict)
	case v.Get("format") == "json":
		answer, err := jsonReply(rec)
		answer.send(w, err)
	default:
		reply{body: []byte(rec.String() + "\n"), contentType: textType}.send(w, nil)
	}
}

// find looks for a request by a trace id or a whole traceparent header, whatever the window.
func (h *handler) find(query string) (rec *span.Record, running bool, err error) {
	hex := strings.ToLower(strings.TrimSpace(query))
	if parts := strings.Split(hex, "-"); len(parts) == 4 {
		hex = parts[1]
	}
	id, err := trace.TraceIDFromHex(hex)
	if err != nil {
		return nil, false, fmt.Errorf("trace is %q, want 32 hex digits or a traceparent header", text.Name(query))
	}
	for _, rec := range h.rec.InFlight(math.MaxInt32) {
		if rec.TraceID == id {
			return rec, true, nil
		}
	}
	for _, take := range []func() *latency.Snapshot{h.rec.Recent, h.rec.Snapshot} {
		if rec, ok := take().Find(id); ok {
			return rec, false, nil
		}
	}
	return nil, false, errNotKept
}
