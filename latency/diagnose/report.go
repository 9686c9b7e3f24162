package diagnose

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
)

// A Report is a Snapshot's report with findings. Print it, or give it to json.Marshal.
// A nil Snapshot counts as an empty one.
type Report struct {
	Snapshot *latency.Snapshot
	Findings []Finding
}

// NewReport returns the Report of snap with its [Findings].
func NewReport(snap *latency.Snapshot) Report { return Report{snap, Findings(snap)} }

func (r Report) snapshot() *latency.Snapshot { return cmp.Or(r.Snapshot, new(latency.Snapshot)) }

// String returns the first ten findings and then the Snapshot's report, 100 columns wide.
func (r Report) String() string {
	const most = 10
	var b strings.Builder
	for i, f := range r.Findings[:min(len(r.Findings), most)] {
		b.WriteString(f.layout(fmt.Sprintf("Finding %d. ", i+1)) + "\n\n")
	}
	if more := len(r.Findings) - most; more > 0 {
		fmt.Fprintf(&b, "And %s.\n\n", text.Count(more, "lesser finding"))
	}
	return b.String() + r.snapshot().String()
}

// MarshalJSON returns the Snapshot's JSON report with one more member, "findings".
func (r Report) MarshalJSON() ([]byte, error) {
	report, err := r.snapshot().MarshalJSON()
	if err != nil {
		return nil, err
	}
	findings, err := json.Marshal(append([]Finding{}, r.Findings...))
	return fmt.Appendf(nil, `{"findings":%s,%s`, findings, report[1:]), err
}

// String returns the statement, the evidence and the remedy, 100 columns wide.
func (f Finding) String() string { return f.layout("") }

func (f Finding) layout(label string) string {
	return text.Wrap(label, "  ", f.Statement) + "\n" + text.Wrap("  ", "  ", f.Evidence) + "\n" + text.Wrap("  Remedy: ", "  ", f.Remedy)
}
