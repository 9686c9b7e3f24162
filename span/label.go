package span

import (
	"slices"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/internal/wire"
)

// MaxLabels is the most labels that a request can have.
const MaxLabels = 8

// A Label says whose a request is or where it ran, as {"tenant", "acme"} or {"replica", "gpu-3"} do.
type Label struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// SetLabel puts a label on the request, in place of any with the same key. An empty value removes it.
// Labels go into logs, spans and stored Records, so keep secrets out of them. An objective can pick
// requests by them, and a Recorder can group by them, in bounded memory whatever the values are.
//
// A label with no key, or one past the [MaxLabels], is dropped and counted as [BadLabel].
// A call made inside the request has labels of its own.
func (r *Request) SetLabel(key, value string) {
	st := r.lock()
	if st == nil {
		return
	}
	if n := len(st.Labels); value != "" && st.hadLabelNext(key) {
		st.Labels = st.Labels[:n+1]
		st.Labels[n].Value = r.tracer.name(value)
	} else {
		st.Labels = r.tracer.withLabel(st.Labels, key, value)
	}
	r.mu.Unlock()
}

// hadLabelNext reports whether the request that last used this state set that key next. Most code sets
// the same keys in the same order, and such a key needs neither checking nor storing again, which saves
// 5% of a request with two labels.
func (st *state) hadLabelNext(key string) bool {
	n := len(st.Labels)
	return n < cap(st.Labels) && key != "" && st.Labels[:n+1][n].Key == key && st.Label(key) == ""
}

// Label returns the value of the label with that key, or "" if the request has none.
func (r *Record) Label(key string) string {
	for i := range r.Labels {
		if r.Labels[i].Key == key {
			return r.Labels[i].Value
		}
	}
	return ""
}

// withLabel sets a label in labels, which it changes in place.
func (t *Tracer) withLabel(labels []Label, key, value string) []Label {
	key, value = t.name(key), t.name(value)
	for i := range labels {
		if labels[i].Key != key {
			continue
		}
		if value == "" {
			return slices.Delete(labels, i, i+1)
		}
		labels[i].Value = value
		return labels
	}
	switch {
	case value == "":
		return labels
	case key == "" || len(labels) == MaxLabels:
		t.note(BadLabel)
		return labels
	}
	return append(labels, Label{key, value})
}

// cleanLabels returns what a request would have after setting each of labels, which it leaves as they are.
func (t *Tracer) cleanLabels(labels []Label) []Label {
	if validLabels(labels) {
		return labels
	}
	var cleaned []Label
	for _, l := range labels {
		cleaned = t.withLabel(cleaned, l.Key, l.Value)
	}
	return cleaned
}

func validLabels(labels []Label) bool {
	if len(labels) > MaxLabels {
		return false
	}
	for i, l := range labels {
		repeated := slices.ContainsFunc(labels[:i], func(earlier Label) bool { return earlier.Key == l.Key })
		if repeated || l.Key == "" || l.Value == "" || !text.IsName(l.Key) || !text.IsName(l.Value) {
			return false
		}
	}
	return true
}

// appendLabels appends nothing for a Record that has no labels.
func (r *Record) appendLabels(b []byte) []byte {
	if len(r.Labels) == 0 {
		return b
	}
	b = wire.AppendLen(b, len(r.Labels))
	for _, l := range r.Labels {
		b = wire.AppendBytes(wire.AppendBytes(b, l.Key), l.Value)
	}
	return b
}

func (r *Record) readLabels(in *wire.Reader) {
	n := in.Len(2)
	in.Require(n <= MaxLabels, "too many labels")
	for i := 0; i < n && in.OK(); i++ {
		r.Labels = append(r.Labels, Label{in.Name(), in.Name()})
	}
	in.Require(validLabels(r.Labels), "a label that is empty or occurs twice")
}
