package latencyui

import (
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
)

// changes is the section that compares the recent window with all that came before it.
type changes struct {
	Note    string
	Ask     string // a link that makes the comparison, if it was not made
	Figures []change
	Causes  concernList
	None    string // what to say if there are no causes
}

// A change is a figure in both periods.
type change struct{ Name, Earlier, Recent string }

// maxSeriesToCompare is the most series for which the page compares the two periods unasked. A comparison takes
// two more Snapshots, and some CPU time for each series, on each refresh.
const maxSeriesToCompare = 4

// newChanges returns nil if there is no earlier period to compare with.
func newChanges(src source, links view) *changes {
	if src.rec == nil || !src.recent || src.rec.Meter().Rates().Ended <= src.snap.Rates.Ended {
		return nil
	}
	if len(src.snap.Series) > maxSeriesToCompare && src.query.Get("changes") != "on" {
		if links == nil {
			return nil
		}
		return &changes{Note: "the recent window against all that came before it", Ask: links.With("changes", "on")}
	}
	earlier, recent := src.rec.Periods()
	if len(earlier.Series) == 0 {
		return nil
	}
	before, after := earlier.Select("", ""), recent.Select("", "")
	offered := change{"Offered QPS", text.Number(earlier.Rates.Offered()), text.Number(recent.Rates.Offered())}
	none := "No change stands out from the noise."
	if min(before.Total.Count(), after.Total.Count()) < stats.MinRequests {
		none = "There are too few ok requests to compare."
	}
	return &changes{
		None:    none,
		Note:    "the recent window against the " + formatRough(earlier.Rates.Period()) + " before it",
		Figures: append(compareFigures(before, after), offered),
		Causes:  findingList("causes", "cause", diagnose.Changes(earlier, recent)),
	}
}

// compareFigures returns the figures that both periods have.
func compareFigures(before, after *latency.Series) (list []change) {
	add := func(name string, spell func(*latency.Series) string) {
		c := change{name, spell(before), spell(after)}
		if c.Earlier != "" && c.Recent != "" {
			list = append(list, c)
		}
	}
	for _, m := range keyMeasures() {
		for _, q := range []float64{0.5, tailFrom} {
			add(capitalized(m.Label)+" "+text.Quantile(q), func(s *latency.Series) string { return percentile(m.In(s), q) })
		}
	}
	add("Mean input tokens", meanInput)
	add("Not ok", func(s *latency.Series) string { return text.Percent(failedShare(s.Outcomes)) })
	return list
}

// meanInput spells the mean of the input counts that are known, if any is.
func meanInput(s *latency.Series) string {
	var tokens, requests uint64
	for _, size := range s.ByInput() {
		tokens += size.Tokens
		requests += size.Requests
	}
	if requests == 0 {
		return ""
	}
	return withCommas(tokens / requests)
}
