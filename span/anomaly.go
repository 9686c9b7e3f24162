package span

import (
	"maps"
	"strings"
	"sync"

	"github.com/inferlat/inferlat/internal/text"
)

// An Anomaly names a kind of input that was clamped, dropped or left unread.
// Middleware adds kinds of its own with [Request.Note].
type Anomaly string

// The anomalies that this package counts.
const (
	AfterEnd      Anomaly = "after_end"       // a stage, chunk or value came after its request ended
	TooManyStages Anomaly = "too_many_stages" // a stage past a request's 1,024th was not kept
	BadName       Anomaly = "bad_name"        // a name was cut to 128 bytes or made valid UTF-8
	BadLabel      Anomaly = "bad_label"       // a label with no key, or one past a request's eighth, was dropped
	BadTime       Anomaly = "bad_time"        // a time was missing, ran backwards or lay in the future
	BadValue      Anomaly = "bad_value"       // a count was out of range, or an outcome unknown
	SinkPanic     Anomaly = "sink_panic"      // a sink panicked, and the others still ran
)

// The anomalies that show a set-up in which some figures cannot be right.
const (
	// UnreadBody counts the responses that are [Record.Unread]: a model's, in a format or an encoding
	// that is not known, or with a part that was malformed or too large.
	UnreadBody Anomaly = "unread_body"

	// UnlinkedCall counts the calls that a server made without the context of a request. Rates and
	// objectives count each of them as a request of its own.
	UnlinkedCall Anomaly = "unlinked_call"

	// HandlerNotSeen counts the requests for which middleware ran apart from the handler, as it does
	// under fiber's adaptor, so that it saw neither their time nor their outcome.
	HandlerNotSeen Anomaly = "handler_not_seen"
)

// Advice says what an anomaly means for the figures and what to do about it, for those that make
// some figures wrong. For any other it returns "".
func (a Anomaly) Advice() string {
	switch a {
	case UnreadBody:
		return "A model's response was not read, or not all of it: its format or encoding is unknown, or a part was malformed. " +
			"Its tokens, its time to first token and any error inside it are unknown. " +
			"Describe the format in latencystream.Config, or ask for gzip."
	case UnlinkedCall:
		return "A call was made without the context of a served request, so rates and objectives count it as one more request. " +
			"Pass the request's context on, or use latencyhttp.WithNestedCalls."
	case HandlerNotSeen:
		return "The middleware ran apart from the handler, as under fiber's adaptor, and saw neither its time nor its outcome. " +
			"Use latencystream in a fiber middleware instead."
	}
	return ""
}

const maxAnomalyKinds = 64

type anomalies struct {
	mu     sync.Mutex
	counts map[Anomaly]uint64
}

func (t *Tracer) note(a Anomaly) {
	if t == nil {
		return
	}
	c := &t.anomalies
	c.mu.Lock()
	defer c.mu.Unlock()
	a = Anomaly(text.Name(string(a)))
	if c.counts[a] == 0 {
		if c.counts == nil {
			c.counts = map[Anomaly]uint64{}
		}
		a = Anomaly(strings.Clone(string(a)))
		if len(c.counts) >= maxAnomalyKinds {
			a = Other
		}
	}
	c.counts[a]++
}

// Anomalies returns how often each anomaly has occurred. Those that never did are absent.
func (t *Tracer) Anomalies() map[Anomaly]uint64 {
	if t == nil {
		return nil
	}
	t.anomalies.mu.Lock()
	defer t.anomalies.mu.Unlock()
	return maps.Clone(t.anomalies.counts)
}

// Note counts an anomaly in the request's Tracer. Past 64 kinds, new ones are counted as "other".
//
// It is for adapters; most programs do not need it.
func (r *Request) Note(a Anomaly) {
	if r != nil {
		r.tracer.note(a)
	}
}
