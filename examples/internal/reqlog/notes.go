package reqlog

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
)

// remarks are the report's notes about rows, each with a count of the rows that it applies to. In a
// remark's text, {n} stands for that count and {all} for the number of requests.
type remarks struct {
	texts  []string
	counts []int
}

func (r *remarks) count(remark string) { r.add(remark, 1) }

func (r *remarks) add(remark string, n int) {
	const maxRemarks = 32 // A remark can quote the file, so there is no other bound on their number.
	i := slices.Index(r.texts, remark)
	switch {
	case i >= 0:
		r.counts[i] += n
	case len(r.texts) < maxRemarks:
		r.texts = append(r.texts, remark)
		r.counts = append(r.counts, n)
	}
}

// sentences returns the remarks with their numbers filled in.
func (r *remarks) sentences(requests int) (sentences []string) {
	for i, remark := range r.texts {
		numbers := strings.NewReplacer("{n}", strconv.Itoa(r.counts[i]), "{all}", strconv.Itoa(requests))
		sentences = append(sentences, numbers.Replace(remark))
	}
	return sentences
}

// describe says how the file was understood, and what of it was not used.
func (r *reader) describe(rows *table.Reader) {
	if r.layout.note != "" {
		r.Notes = append(r.Notes, r.layout.note)
	}
	if !r.Outcomes && !r.Trace {
		r.Notes = append(r.Notes, "The file does not say how its requests ended. They are all shown as ok, but they give no data on availability.")
	}
	r.Notes = append(r.Notes, r.remarks.sentences(r.Requests)...)
	r.Notes = append(r.Notes, r.row.notesOnUnusedColumns()...)
	if rows.Others > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("Passed over %s in another format; the first is line %d.", text.Count(rows.Others, "line"), rows.FirstOther))
	}
	if r.bad > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("Left out %s; the first is %v.", text.Count(r.bad, "bad row"), r.firstBad))
	}

	if rows.Totals > 0 {
		r.Asides = append(r.Asides, "passed over "+text.Count(rows.Totals, "row")+" of totals")
	}
	if rows.Above > 0 {
		r.Asides = append(r.Asides, "passed over "+text.Count(rows.Above, "line")+" above the data")
	}
	// Unused columns are listed only for a file that the user laid out, where one may be misspelled.
	// A tool's own format always has many.
	if names := r.row.unused.names; len(names) > 0 && len(r.layout.columns) == 0 && r.layout.ownNames {
		slices.Sort(names)
		r.Asides = append(r.Asides, "ignored the columns "+strings.Join(names, ", "))
	}
}
