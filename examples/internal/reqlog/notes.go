package reqlog

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
)

// remarks count the rows of which something has to be said. In a remark, {n} stands for that count
// and {all} for the number of requests.
type remarks struct {
	texts  []string
	counts []int
}

func (r *remarks) count(remark string) { r.add(remark, 1) }

func (r *remarks) add(remark string, n int) {
	const most = 32 // a file's own words can be part of a remark
	i := slices.Index(r.texts, remark)
	switch {
	case i >= 0:
		r.counts[i] += n
	case len(r.texts) < most:
		r.texts, r.counts = append(r.texts, remark), append(r.counts, n)
	}
}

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
	r.Notes = append(r.Notes, r.row.doubts()...)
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
	// A tool's own format has many columns of no use here. In a file of the user's, one may be misspelled.
	if ignored := r.row.unused.names; len(ignored) > 0 && len(r.layout.columns) == 0 && r.layout.ownNames {
		slices.Sort(ignored)
		r.Asides = append(r.Asides, "ignored the columns "+strings.Join(ignored, ", "))
	}
}
