package latencyui_test

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/span"
)

const ms = time.Millisecond

func newRecorder(tb testing.TB, cfg latency.Config) *latency.Recorder {
	rec, err := latency.New(cfg)
	require.NoError(tb, err)
	return rec
}

func traceID(n int) trace.TraceID { return trace.TraceID{0: 0xab, 14: byte(n >> 8), 15: byte(n)} }

func traced(n int) context.Context {
	id := trace.SpanContextConfig{TraceID: traceID(n), SpanID: trace.SpanID{0: 1, 6: byte(n >> 8), 7: byte(n)}}
	return trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(id))
}

// A call is a streamed request with 100 ms of decoding.
type call struct {
	op, model      string
	queue, prefill time.Duration
	outcome        span.Outcome
	trace          int
}

// record records c as ending at end.
func (c call) record(rec *latency.Recorder, end time.Time) {
	first := end.Add(-100 * ms)
	start := first.Add(-c.queue - c.prefill)
	ctx, req := rec.StartAt(traced(c.trace), c.op, start)
	req.SetModel(c.model)
	req.SetInputTokens(1000)
	span.Add(ctx, span.Queue, start, c.queue)
	ctx = span.Add(ctx, span.Inference, start.Add(c.queue), c.prefill+100*ms)
	span.Add(ctx, span.Prefill, start.Add(c.queue), c.prefill)
	span.Add(ctx, span.Decode, first, 100*ms)
	req.ChunkRange(first, end, 11)
	req.SetOutcome(c.outcome)
	req.EndAt(end)
}

// run records n requests, ten a second. It is for a synctest bubble.
func (c call) run(rec *latency.Recorder, n int) {
	for range n {
		time.Sleep(100 * ms)
		c.record(rec, time.Now())
	}
}

func get(h http.Handler, query string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/any/path", nil)
	r.URL.RawQuery = strings.TrimPrefix(query, "?")
	h.ServeHTTP(w, r)
	return w
}

func view(tb testing.TB, h http.Handler, query string) *element {
	tb.Helper()
	w := get(h, query)
	require.Equal(tb, http.StatusOK, w.Code, w.Body.String())
	return parse(tb, w.Body.String())
}

func saved(tb testing.TB, snap *latency.Snapshot, opts ...latencyui.Option) *element {
	tb.Helper()
	var b strings.Builder
	require.NoError(tb, latencyui.Write(&b, snap, opts...))
	return parse(tb, b.String())
}

// An element is a node of a parsed page. Text has no tag.
type element struct {
	tag, data string
	attrs     map[string]string
	children  []*element
}

var percentage = regexp.MustCompile(`^(\d?\d\.\d\d|100\.00)%$`)

// parse reads the main element of a page, and checks what holds for every page: tags balance, ids
// are unique, nothing runs or loads, links are only queries, and drawings stay within their bounds.
func parse(tb testing.TB, page string) *element {
	tb.Helper()
	d := xml.NewDecoder(strings.NewReader(page[strings.Index(page, "<main"):strings.LastIndex(page, "</main>")] + "</main>"))
	d.Strict, d.AutoClose = false, []string{"input"}
	stack, ids := []*element{{}}, map[string]bool{}
	check := func(ok bool, problem ...any) {
		if !ok {
			tb.Fatal(problem...)
		}
	}
	for {
		token, err := d.RawToken()
		if errors.Is(err, io.EOF) {
			check(len(stack) == 1, "tags are left open")
			return stack[0]
		}
		check(err == nil, err)
		top := stack[len(stack)-1]
		switch token := token.(type) {
		case xml.CharData:
			top.children = append(top.children, &element{data: string(token)})
		case xml.EndElement:
			check(top.tag == token.Name.Local, top.tag, " is closed by ", token.Name.Local)
			stack = stack[:len(stack)-1]
		case xml.StartElement:
			e := &element{tag: token.Name.Local, attrs: map[string]string{}}
			check(!slices.Contains([]string{"script", "img", "style", "iframe"}, e.tag), "found ", e.tag)
			for _, a := range token.Attr {
				name, value := a.Name.Local, a.Value
				e.attrs[name] = value
				switch name {
				case "id":
					check(!ids[value], "second use of id ", value)
					ids[value] = true
				case "href":
					check(strings.HasPrefix(value, "?"), "link to ", value)
				case "d":
					check(strings.Trim(value, "MLZ0123456789. ") == "", "path ", value)
				case "x", "y", "x1", "x2", "y1", "y2", "cx", "cy", "width":
					_, notPixels := strconv.Atoi(value)
					check(notPixels == nil || value == "100%" || percentage.MatchString(value), name, " is ", value)
				default:
					check(name != "style" && name != "src" && !strings.HasPrefix(name, "on"), "attribute ", name)
				}
			}
			top.children = append(top.children, e)
			if e.tag != "input" {
				stack = append(stack, e)
			}
		}
	}
}

// all returns the elements that match a selector such as "#id .class tag".
func (e *element) all(selector string) (found []*element) {
	first, rest, more := strings.Cut(selector, " ")
	for _, c := range e.children {
		matches := c.tag == first || "#"+c.attrs["id"] == first || first[0] == '.' && slices.Contains(strings.Fields(c.attrs["class"]), first[1:])
		switch {
		case !matches:
			found = append(found, c.all(selector)...)
		case more:
			found = append(found, c.all(rest)...)
		default:
			found = append(found, c)
		}
	}
	return found
}

func (e *element) String() string {
	parts := []string{e.data}
	for _, c := range e.children {
		parts = append(parts, c.String())
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

func (e *element) texts(selector string) (texts []string) {
	for _, found := range e.all(selector) {
		texts = append(texts, found.String())
	}
	return texts
}

func (e *element) text(selector string) string { return strings.Join(e.texts(selector), " | ") }

func (e *element) values(selector, attribute string) (values []string) {
	for _, found := range e.all(selector) {
		values = append(values, found.attrs[attribute])
	}
	return values
}

var figure = regexp.MustCompile(`\b\d+([,.]\d+)*[a-zµ%]*`)

// figuresIn reduces each text to its numbers, with their units, so that a test does not depend on its words.
func figuresIn(texts ...string) (figures []string) {
	for _, text := range texts {
		figures = append(figures, strings.Join(figure.FindAllString(text, -1), " "))
	}
	return figures
}

// crowd fills rec with 128 series, and with requests of 1,024 stages that are slower than the rest.
func crowd(rec *latency.Recorder, now time.Time) {
	for i := range 2560 {
		c := call{op: fmt.Sprint("op", i%8), model: fmt.Sprint("model", i%128), queue: time.Duration(i%97) * ms, prefill: 20 * ms}
		c.record(rec, now.Add(time.Duration(i-2560)*50*ms))
	}
	for i := range 9 {
		start := now.Add(-time.Duration(1024+i) * 10 * ms)
		ctx, req := rec.StartAt(traced(100+i), "op0", start)
		req.SetModel("model0")
		for j := range 1030 {
			at := start.Add(time.Duration(j) * 10 * ms)
			switch i % 3 {
			case 0:
				span.Add(ctx, []string{"think", "tool"}[j%2], at, 10*ms)
			case 1:
				span.Add(ctx, fmt.Sprint("step", j), at, 10*ms)
			case 2:
				ctx = span.Add(ctx, "nested", at, now.Sub(at))
			}
		}
		req.EndAt(now)
	}
}
