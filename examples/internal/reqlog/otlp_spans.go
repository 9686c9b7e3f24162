package reqlog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// maxBufferedSpanBytes bounds the spans that wait for the rest of their traces, which any later line may hold.
const maxBufferedSpanBytes = 64 << 20

// A traceBuffer collects spans by trace. A trace is read when the file ends, or earlier if it is the
// oldest and the buffer is over its limit.
type traceBuffer struct {
	byID        map[string]*bufferedTrace
	oldestFirst []*bufferedTrace
	size, limit int  // in bytes, roughly
	overflowed  bool // some trace was read before the file ended
}

type bufferedTrace struct {
	id    string
	spans []*bufferedSpan
	size  int
}

type bufferedSpan struct {
	line             int
	id, parent, name string
	start, end       time.Time
	client           bool
	failure          string // its status's message, if that is an error
	attributes       []table.Cell
	resource         []table.Cell
	children         []*bufferedSpan
}

// add buffers the spans of one exported batch.
func (b *traceBuffer) add(r *reader, e entry) {
	batch := resourceSpans(e.cells)
	if batch.Key == "" {
		r.remarks.count("Lines that hold no spans, such as those of metrics or logs, were passed over: {n}.")
	}
	for item := range batch.Items() {
		members := slices.Collect(item.Members())
		resource, size := readAttributes(cellOf(members, "resource").Member("attributes"))
		scopes := cmp.Or(cellOf(members, "scope_spans"), cellOf(members, "instrumentation_library_spans"))
		for scope := range scopes.Items() {
			for s := range scope.Member("spans").Items() {
				if err := b.hold(e.line, slices.Collect(s.Members()), resource, size); err != nil {
					r.reject(e, err)
				}
				size = 0 // the spans share the resource
				if b.size > b.limit {
					b.overflowed = true
					b.release(r, b.limit)
				}
			}
		}
	}
}

// hold keeps a span with the others of its trace. It copies the text, so that the line can be freed.
func (b *traceBuffer) hold(line int, members, resource []table.Cell, size int) error {
	copyOf := func(key string) string { return strings.Clone(text.Name(cellOf(members, key).Text)) }
	s := &bufferedSpan{line: line, id: copyOf("span_id"), parent: copyOf("parent_span_id"), name: copyOf("name"), resource: resource}
	traceID := copyOf("trace_id")
	start, errStart := cellOf(members, "start_time_unix_nano").Time(time.Nanosecond)
	end, errEnd := cellOf(members, "end_time_unix_nano").Time(time.Nanosecond)
	switch {
	case traceID == "" || s.id == "":
		return fmt.Errorf("the span %q needs a traceId and a spanId", text.Fit(s.name, 40))
	case errors.Join(errStart, errEnd) != nil || end.Before(start) || end.Sub(start) > year:
		return fmt.Errorf("the span %q needs a startTimeUnixNano, and an endTimeUnixNano up to a year after it", text.Fit(s.name, 40))
	}
	s.start, s.end = start, end
	s.client = isEnum(cellOf(members, "kind"), 3, "client")
	status := cellOf(members, "status")
	switch code := status.Member("code"); {
	case isEnum(code, 2, "error"):
		s.failure = "error " + text.Name(status.Member("message").Text)
	case !code.Missing() && !isEnum(code, 0, "unset") && !isEnum(code, 1, "ok"):
		return fmt.Errorf("the status of the span %q: %w", text.Fit(s.name, 40), code.Want("0, 1 or 2"))
	}
	var attributesSize int
	s.attributes, attributesSize = readAttributes(cellOf(members, "attributes"))

	t := b.byID[traceID]
	if t == nil {
		t = &bufferedTrace{id: traceID}
		b.byID[traceID] = t
		b.oldestFirst = append(b.oldestFirst, t)
	}
	const spanSize = 512
	size += spanSize + attributesSize
	t.spans = append(t.spans, s)
	t.size += size
	b.size += size
	return nil
}

// isEnum reports whether a cell has that value of an enum, as its number or as a name such as SPAN_KIND_CLIENT.
func isEnum(c table.Cell, number int, name string) bool {
	if n, err := c.Count(); err == nil {
		return n == number
	}
	return hasWord(table.Key(c.Text), name)
}

// readAttributes returns the attributes that have a short, plain value, and roughly their size in memory.
func readAttributes(list table.Cell) (cells []table.Cell, size int) {
	const maxAttributes, cellSize = 256, 64
	for attribute := range list.Items() {
		name := attribute.Member("key").Text
		for value := range attribute.Member("value").Members() { // its one member is named for its type
			if len(name) <= text.MaxName && len(value.Text) <= text.MaxName && !isContainer(value.Text) && len(cells) < maxAttributes {
				cells = append(cells, table.NewCell(strings.Clone(name), strings.Clone(value.Text)))
				size += cellSize + 2*len(name) + len(value.Text)
			}
		}
	}
	return cells, size
}

// release reads the oldest traces until those that are left fit the size.
func (b *traceBuffer) release(r *reader, size int) {
	for b.size > size && len(b.oldestFirst) > 0 {
		t := b.oldestFirst[0]
		b.oldestFirst[0] = nil
		b.oldestFirst = b.oldestFirst[1:]
		delete(b.byID, t.id)
		b.size -= t.size
		for _, root := range t.roots(r) {
			if root.parent != "" && b.overflowed {
				r.remarks.count("{n} of {all} requests are spans whose parent was not found near them. If the file has the spans " +
					"of a trace far apart, these may be parts of other requests.")
			}
			t.readRequest(r, root, false)
		}
	}
}

// roots links each span to its parent, and returns those that have none.
func (t *bufferedTrace) roots(r *reader) (roots []*bufferedSpan) {
	slices.SortStableFunc(t.spans, func(a, b *bufferedSpan) int { return a.start.Compare(b.start) })
	byID := make(map[string]*bufferedSpan, len(t.spans))
	for _, s := range t.spans {
		byID[s.id] = cmp.Or(byID[s.id], s)
	}
	for _, s := range t.spans {
		switch parent := byID[s.parent]; {
		case byID[s.id] != s:
			r.remarks.count("Spans that the file has twice count once: {n}.")
		case parent == nil:
			roots = append(roots, s)
		default:
			parent.children = append(parent.children, s)
		}
	}
	reached := 0
	for _, root := range roots {
		root.walk(func(*bufferedSpan) bool { reached++; return true })
	}
	if lost := len(byID) - reached; lost > 0 {
		r.remarks.add("Spans that are their own ancestors were left out: {n}.", lost)
	}
	return roots
}

// walk visits s and, where visit returns true, what is under it.
func (s *bufferedSpan) walk(visit func(*bufferedSpan) bool) {
	if visit(s) {
		for _, child := range s.children {
			child.walk(visit)
		}
	}
}

// attribute returns the first of the attributes with those keys that has a value.
func (s *bufferedSpan) attribute(keys []string) table.Cell {
	for _, key := range keys {
		if c := cellOf(s.attributes, key); !c.Missing() {
			return c
		}
	}
	return table.Cell{}
}

func (s *bufferedSpan) countsTokens() bool {
	return s.attribute(inputKeys).Key != "" || s.attribute(outputKeys).Key != ""
}

// readRequest reads s as a request. For a root, it then reads each call of a model under it as a nested one.
func (t *bufferedTrace) readRequest(r *reader, s *bufferedSpan, nested bool) {
	kind := span.Served
	if s.client || nested {
		kind = span.Called
	}
	own := []table.Cell{
		table.NewCell("span.name", s.name), table.NewCell("span.trace_id", t.id), table.NewCell("span.error", s.failure),
		table.NewCell("span.kind", kind.String()), table.NewCell("span.nested", strconv.FormatBool(nested)),
		table.NewCell("span.start", strconv.FormatInt(s.start.UnixNano(), 10)), table.NewCell("span.end", strconv.FormatInt(s.end.UnixNano(), 10)),
	}
	if !nested {
		own = append(own, s.sumOfCalls()...)
	}
	r.readRequest(entry{
		line: s.line, place: "span " + text.Fit(s.id, 32),
		cells: slices.Concat(own, s.attributes, s.resource), stages: s.appendStages(nil, noParent, s.start),
	})
	if nested {
		return
	}
	s.walk(func(inner *bufferedSpan) bool {
		if inner != s && (inner.countsTokens() || inner.attribute(modelKeys).Key != "") {
			t.readRequest(r, inner, true)
		}
		return true
	})
}

// sumOfCalls returns the tokens of the outermost calls under a request, and their model if they
// share one. A request that has none of its own takes these, so that its budget fits its size.
func (s *bufferedSpan) sumOfCalls() []table.Cell {
	var input, output int64
	var models []string
	s.walk(func(call *bufferedSpan) bool {
		if !call.countsTokens() {
			return true
		}
		in, _ := call.attribute(inputKeys).Count() // a bad count is found when the call is read
		out, _ := call.attribute(outputKeys).Count()
		input, output = input+int64(in), output+int64(out)
		models = append(models, call.attribute(modelKeys).Text)
		return false
	})
	if len(models) == 0 {
		return nil
	}
	cells := []table.Cell{
		table.NewCell("calls.input_tokens", strconv.FormatInt(input, 10)), table.NewCell("calls.output_tokens", strconv.FormatInt(output, 10)),
	}
	if len(slices.Compact(models)) == 1 {
		cells = append(cells, table.NewCell("calls.model", models[0]))
	}
	return cells
}

// appendStages appends the spans under s. The queue time that an engine's span reports is a stage too.
func (s *bufferedSpan) appendStages(stages []span.StageRun, parent int, origin time.Time) []span.StageRun {
	const maxStages = 1025 // one more than a Record keeps, so that it counts the loss
	for _, child := range s.children {
		if len(stages) >= maxStages {
			break
		}
		index, start := len(stages), child.start.Sub(origin)
		stages = append(stages, span.StageRun{Name: cmp.Or(child.name, "span"), Parent: parent, Start: start, End: child.end.Sub(origin)})
		if waited := cellOf(child.attributes, "gen_ai_latency_time_in_queue"); !waited.Missing() {
			wait, _ := waited.Duration(time.Second) // a bad one is found when the call is read
			stages = append(stages, span.StageRun{Name: span.Queue, Parent: index, Start: start, End: start + wait})
		}
		stages = child.appendStages(stages, index, origin)
	}
	return stages
}
