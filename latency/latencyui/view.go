package latencyui

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// A view is what the reader chose, all of which is in the query. Links are queries too, with no
// path, so they hold wherever the handler is mounted and whatever a proxy does to the path.
// A saved page has the nil view, and no links.
type view url.Values

// parseView keeps the parameters that it does not know, since a proxy may need them.
func parseView(query url.Values) (view, error) {
	for _, p := range []struct {
		name    string
		choices []string
	}{
		{"format", []string{"text", "json", "folded", "binary", "html"}},
		{"window", []string{"recent", "all"}},
		{"kind", []string{span.Served.String(), span.Called.String()}},
		{"sort", []string{"requests", "name", "failed", "ttft", "total"}},
		{"refresh", []string{"on", "off"}},
	} {
		if got := query.Get(p.name); got != "" && !slices.Contains(p.choices, got) {
			return nil, fmt.Errorf("latencyui: %s is %q, want one of: %s", p.name, text.Name(got), strings.Join(p.choices, ", "))
		}
	}
	return view(query), nil
}

// Get returns a parameter, or "".
func (v view) Get(name string) string { return url.Values(v).Get(name) }

// With returns a link to the same view with some pairs of name and value changed. "" removes one.
func (v view) With(pairs ...string) string {
	if v == nil {
		return ""
	}
	query := url.Values(maps.Clone(v))
	for pair := range slices.Chunk(pairs, 2) {
		if query.Set(pair[0], pair[1]); pair[1] == "" {
			query.Del(pair[0])
		}
	}
	return "?" + query.Encode()
}

// A seriesID names one series.
type seriesID struct{ op, model, kind string }

func idOf(s *latency.Series) seriesID { return seriesID{s.Op, s.Model, s.Kind.String()} }

// series returns the series that the reader picked, if any.
func (v view) series() (seriesID, bool) {
	id := seriesID{v.Get("op"), v.Get("model"), v.Get("kind")}
	picked := id != seriesID{}
	id.kind = cmp.Or(id.kind, span.Served.String())
	return id, picked
}

func (v view) picking(id seriesID) string {
	return v.With("op", id.op, "model", id.model, "kind", id.kind)
}

func (id seriesID) String() string {
	return joined(" · ", opName(id.op), text.Printable(id.model), when(id.kind == span.Called.String(), "called"))
}
