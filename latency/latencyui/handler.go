package latencyui

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
)

// Handler returns the live page of rec, which refreshes itself every 5 seconds. It ignores the
// path, so it can be mounted anywhere. Any number of goroutines may use it. The query says what to serve:
//
//	window=all      everything since the start, rather than the recent window
//	op=X&model=Y    only those series; either may be left out
//	label=K&value=V only that group
//	sort=ttft       the series by requests, name, failed, or the p99 of a measure
//	changes=on      compare the recent window with the time before, even with many series
//	headroom=on     also predict the headroom, if WithEngine was given
//	refresh=off     a page that does not refresh itself
//	trace=ID        also the requests of that trace; with format=text or json, only those
//	format=text     the report with its findings, as diagnose.Report gives it
//	format=json     the report as JSON
//	format=folded   folded stacks, for speedscope and flamegraph.pl
//	format=binary   the Snapshot, to unmarshal and merge with those of other instances
//	format=html     the page as a file, as Write gives it
func Handler(rec *latency.Recorder, opts ...Option) http.Handler {
	cfg, err := configure(opts)
	return &handler{rec: rec, cfg: cfg, optionErr: err, renderer: newRenderer()}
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
		p := newBlankPage(cfg)
		p.addReport(cfg.report)
		return newRenderer().write(w, p)
	}
	return newRenderer().write(w, newPage(source{snap: snap}, cfg))
}

type handler struct {
	rec       *latency.Recorder
	cfg       config
	optionErr error
	renderer  *renderer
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
	src := h.takeSnapshot(v)
	format := v.Get("format")
	if v.isSearch() && (format == "text" || format == "json") {
		serveRequests(w, src)
		return
	}
	answer, err := h.report(src)
	answer.send(w, err)
}

// takeSnapshot takes the Snapshot of the window that the reader chose.
func (h *handler) takeSnapshot(v view) source {
	if v.Get("window") == "all" {
		return source{snap: h.rec.Snapshot(), rec: h.rec, query: v}
	}
	return source{snap: h.rec.Recent(), rec: h.rec, query: v, recent: true}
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

// report answers in the format that the query asks for.
func (h *handler) report(src source) (reply, error) {
	snap := src.snap
	name := "latency-" + snap.Rates.End.UTC().Format("20060102T150405Z")
	switch src.query.Get("format") {
	case "text":
		return reply{body: []byte(pickedReport(src).String()), contentType: textType}, nil
	case "json":
		return jsonReply(pickedReport(src))
	case "folded":
		return reply{body: []byte(snap.Folded()), contentType: textType}, nil
	case "binary":
		body, err := snap.MarshalBinary()
		return reply{body, "application/octet-stream", name + ".snapshot"}, err
	case "html":
		body, err := h.page(src)
		return reply{body, htmlType, name + ".html"}, err
	}
	src.live = true
	body, err := h.page(src)
	return reply{body: body, contentType: htmlType}, err
}

// pickedReport returns the report of the series that the reader picked. If there is no such series
// the report is empty, since a program would not notice that it got all of them instead.
func pickedReport(src source) diagnose.Report {
	picked := &pick{}
	asked, asks := src.query.series()
	if asks {
		picked.pickSeries(src.snap, asked)
		picked.bySeries = true
	}
	return picked.report(src.snap, diagnose.Findings(src.snap))
}

func (h *handler) page(src source) ([]byte, error) {
	p := newPage(src, h.cfg)
	if h.optionErr != nil {
		p.Notices = append(p.Notices, h.optionErr.Error())
	}
	if src.query.isSearch() {
		p.addSearch(src)
	}
	var b bytes.Buffer
	err := h.renderer.write(&b, p)
	return b.Bytes(), err
}

// serveRequests answers a search with the finished requests alone: all of them as text, or one as JSON.
func serveRequests(w http.ResponseWriter, src source) {
	found, err := find(src)
	switch {
	case errors.Is(err, errNotKept):
		http.Error(w, "latencyui: "+err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, "latencyui: "+err.Error(), http.StatusBadRequest)
	case len(found.running) > 0: // it has no outcome yet, and the Record's own text and JSON would say ok
		http.Error(w, "latencyui: this request is still in flight, after "+text.Duration(found.running[0].Total), http.StatusConflict)
	case src.query.Get("format") == "json":
		answer, err := jsonReply(found.representative())
		answer.send(w, err)
	default:
		var body []byte
		for _, rec := range found.finished {
			body = append(body, rec.String()+"\n"...)
		}
		reply{body: body, contentType: textType}.send(w, nil)
	}
}
