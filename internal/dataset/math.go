package dataset

import (
	_ "embed" // for the answers
	"encoding/json"
	"testing"
)

//go:embed math.json
var answers []byte

// Math returns the cases of one section of math.json, which holds right answers worked out
// in exact or 50-digit arithmetic. It is part of the module, so these tests never skip.
func Math[Case any](tb testing.TB, section string) []Case {
	tb.Helper()
	var sections map[string]struct{ Cases json.RawMessage }
	if err := json.Unmarshal(answers, &sections); err != nil {
		tb.Fatal(err)
	}
	var cases []Case
	if err := json.Unmarshal(sections[section].Cases, &cases); err != nil || len(cases) == 0 {
		tb.Fatalf("math.json: no cases in section %q: %v", section, err)
	}
	return cases
}
