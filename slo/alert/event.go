package alert

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
)

// A Severity says how soon someone must look. A higher one is more urgent, and the zero value is Ticket.
type Severity int8

// The severities.
const (
	Info   Severity = iota - 1 // worth knowing
	Ticket                     // within a working day
	Page                       // now
)

// String returns "info", "ticket" or "page".
func (s Severity) String() string {
	if s.check() != nil {
		return "severity(" + strconv.Itoa(int(s)) + ")"
	}
	return [...]string{"info", "ticket", "page"}[s-Info]
}

func (s Severity) check() error {
	if s < Info || s > Page {
		return fmt.Errorf("severity is %d, want Info, Ticket or Page", s)
	}
	return nil
}

// MarshalText returns the name.
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a name.
func (s *Severity) UnmarshalText(name []byte) error {
	for known := Info; known <= Page; known++ {
		if known.String() == string(name) {
			*s = known
			return nil
		}
	}
	return fmt.Errorf("alert: severity is %q, want info, ticket or page", name)
}

// An Event says that an alert is firing, or has resolved. It is a plain value.
type Event struct {
	Name     string    `json:"name"` // the rule's name; a Burn's follows its objective's, as in "latency/fast_burn"
	Severity Severity  `json:"severity"`
	Firing   bool      `json:"firing"`
	Since    time.Time `json:"since"`  // when it began to fire
	At       time.Time `json:"at"`     // when it was checked
	Detail   string    `json:"detail"` // the figures behind it, in one line for people
}

func (e Event) state() string {
	if e.Firing {
		return "firing"
	}
	return "resolved"
}

// String gives the event in a line, such as
//
//	page qps_drop firing: 0 QPS over 1m, against a baseline of 20
func (e Event) String() string {
	state := e.state()
	if !e.Firing {
		state += " after " + shortDuration(e.At.Sub(e.Since))
	}
	return text.Printable(fmt.Sprintf("%s %s %s: %s", e.Severity, e.Name, state, e.Detail))
}

// LogValue logs the event as a group.
func (e Event) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("name", e.Name), slog.String("severity", e.Severity.String()), slog.String("state", e.state()),
		slog.Time("since", e.Since), slog.String("detail", e.Detail),
	)
}

// shortDuration writes a duration to the second, without trailing zeros: 5m, 1h, 1m30s.
func shortDuration(d time.Duration) string {
	s := d.Round(time.Second).String()
	for _, unit := range []string{"m0s", "h0m"} {
		if rest, ok := strings.CutSuffix(s, unit); ok {
			s = rest + unit[:1]
		}
	}
	return s
}
