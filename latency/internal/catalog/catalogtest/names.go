package catalogtest

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Names holds a type and some labels for each metric's name.
type Names map[string]entry

type entry struct {
	typ    string
	labels []string
}

// Add notes that a metric has a type, and labels besides any that it was seen with before.
func (n Names) Add(name, typ string, labels ...string) {
	labels = slices.Concat(labels, n[name].labels)
	slices.Sort(labels)
	n[name] = entry{typ, slices.Compact(labels)}
}

func (n Names) lines() (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(n)) {
		lines = append(lines, strings.Join(append([]string{name, n[name].typ}, n[name].labels...), " "))
	}
	return lines
}

// CheckReleased compares n with testdata/metrics.txt, the list that users rely on.
func (n Names) CheckReleased(t *testing.T) {
	t.Helper()
	released := strings.Split(strings.TrimSpace(read(t, "testdata/metrics.txt")), "\n")
	for _, line := range released {
		assert.True(t, slices.Contains(n.lines(), line), "names, types and labels are API, but this is gone or changed: %s", line)
	}
	for _, line := range n.lines() {
		assert.True(t, slices.Contains(released, line), "if this is a new metric, add it to testdata/metrics.txt: %s", line)
	}
}

// CheckDocumented compares n with the rows "| `name` | type | `label`, `label` |" of docs/exporting.md
// whose names match a pattern. Among the labels, each word in shorthand stands for several.
func (n Names) CheckDocumented(t *testing.T, pattern string, shorthand map[string][]string) {
	t.Helper()
	row := regexp.MustCompile("(?m)^\\| `(" + pattern + "[^`]*)` \\| (\\w+) \\|([^|]*)\\|")
	documented := Names{}
	for _, cells := range row.FindAllStringSubmatch(read(t, "../../docs/exporting.md"), -1) {
		documented.Add(cells[1], cells[2])
		for _, word := range strings.FieldsFunc(cells[3], func(r rune) bool { return strings.ContainsRune(" ,`", r) }) {
			if labels, ok := shorthand[word]; ok {
				documented.Add(cells[1], cells[2], labels...)
			} else {
				documented.Add(cells[1], cells[2], word)
			}
		}
	}
	assert.Equal(t, n.lines(), documented.lines(), "the code, and then the docs")
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}
