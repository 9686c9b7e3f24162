package reqlog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
)

// A Mapping says which column holds each field, as in "total_ms=timing.e2e,code=response.status".
// It overrules what the names and the layout say. It is a flag.Value, and its zero value maps nothing.
type Mapping []mapped

// mapped is one FIELD=COLUMN pair of a Mapping.
type mapped struct {
	meaning
	target, column string // as they were written
	key            string // of the column
}

// ignore is the target for a column that is not to be read.
const ignore = "ignore"

func (m *Mapping) String() string {
	var pairs []string
	for _, pair := range *m {
		pairs = append(pairs, pair.target+"="+pair.column)
	}
	return strings.Join(pairs, ",")
}

// Set adds pairs of FIELD=COLUMN, with commas between them. Of several columns for one field, the
// first that has a value is read.
func (m *Mapping) Set(list string) error {
	for pair := range strings.SplitSeq(list, ",") {
		target, column, _ := strings.Cut(pair, "=")
		target, column = strings.TrimSpace(target), strings.TrimSpace(column)
		key := table.Key(column)
		if key == "" {
			return fmt.Errorf("found %q, want FIELD=COLUMN, as in total_ms=timing.e2e", text.Fit(pair, 60))
		}
		u, err := parseTarget(target)
		if err != nil {
			return err
		}
		*m = append(*m, mapped{u, target, column, key})
	}
	return nil
}

// parseTarget reads the FIELD of a pair.
func parseTarget(target string) (meaning, error) {
	if name, ok := strings.CutPrefix(target, "label."); ok && name != "" {
		return meaning{field: fLabel, name: name}, nil
	}
	if target == ignore {
		return meaning{field: ignored}, nil
	}
	u := meaningOf(table.Key(target))
	if u.field > ignored {
		u.rank = byUser
		return u, nil
	}
	if strings.HasSuffix(target, "_"+unitPlaceholder) {
		return u, fmt.Errorf("put s, ms, us or ns in place of %s in %s", unitPlaceholder, text.Fit(target, 40))
	}
	var fields []string
	for f := ignored + 1; f < numFields; f++ {
		if f.String() != "" {
			fields = append(fields, f.String())
		}
	}
	return u, fmt.Errorf("%q is not a field, and the field comes first, as in total_ms=COLUMN; the fields are %s, queue, stage_NAME, label.NAME and %s",
		text.Fit(target, 40), strings.Join(fields, ", "), ignore)
}

// overrules reports whether the user has said where f is, or has mapped another field that says the same.
func (m Mapping) overrules(f field) bool {
	maps := func(fields ...field) bool {
		return slices.ContainsFunc(m, func(pair mapped) bool { return slices.Contains(fields, pair.field) })
	}
	switch f {
	case fStage, fLabel, ignored:
		return false
	case fOutcome:
		return maps(fOutcome, fCode, fGRPCCode, fError, fSuccess)
	case fTTFT, fFirstToken:
		return maps(fTTFT, fFirstToken)
	case fOp:
		return maps(fOp, fPath)
	}
	return maps(f)
}

// mustMap parses the columns of a layout.
func mustMap(columns []string) (m Mapping) {
	for _, list := range columns {
		if err := m.Set(list); err != nil {
			panic(err) // The columns are constants, and every test parses them all.
		}
	}
	for i := range m {
		m[i].rank = byLayout + rank(i)
	}
	return m
}
