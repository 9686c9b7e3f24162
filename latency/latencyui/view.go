package latencyui

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// A view is what the reader chose, all of which is in the query. Links are queries too, with no
// path, so they hold wherever the handler is mounted and whatever a proxy does to the path.
// A saved page has the nil view, and no links.
type view url.Values

// parseView checks the parameters that have a fixed set of values. It keeps those that it does not know, since a
// proxy may need them.
func parseView(query url.Values) (view, error) {
	for _, p := range []struct {
		name    string
		choices []string
	}{
		{"format", []string{"text", "json", "folded", "binary", "html"}},
		{"window", []string{"recent", "all"}},
		{"kind", []string{span.Served.String(), span.Called.String()}},
		{"sort", sortOrders()},
		{"headroom", []string{"on", "off"}},
		{"changes", []string{"on", "off"}},
		{"refresh", []string{"on", "off"}},
	} {
		got := query.Get(p.name)
		if got != "" && !slices.Contains(p.choices, got) {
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
		query.Set(pair[0], pair[1])
		if pair[1] == "" {
			query.Del(pair[0])
		}
	}
	return "?" + query.Encode()
}

// series returns the names of the series that the reader asked for, if any.
func (v view) series() (seriesID, bool) {
	id := seriesID{v.Get("op"), v.Get("model"), v.Get("kind")}
	return id, id != seriesID{}
}

// picking returns a link to the same view with that series picked. The zero id picks none.
func (v view) picking(id seriesID) string {
	return v.With("op", id.op, "model", id.model, "kind", id.kind)
}
