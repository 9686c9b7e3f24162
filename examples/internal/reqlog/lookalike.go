package reqlog

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/inferlat/inferlat/latency"
)

// lookalikes finds two ops or models that differ only in case, width, spaces, a final period or accents.
func lookalikes(series []latency.Series) (a, b string, found bool) {
	seen := map[string]string{}
	for i := range series {
		for kind, name := range [...]string{series[i].Op, series[i].Model} {
			key := fmt.Sprint(kind, foldName(name))
			if other, ok := seen[key]; ok && other != name {
				return other, name, true
			}
			seen[key] = name
		}
	}
	return "", "", false
}

// foldName removes the differences that lookalikes disregards. Every accented letter becomes a question mark.
func foldName(name string) string {
	const accented, fullWidth = '?', 'ａ' - 'a'
	var out []rune
	for _, r := range strings.ToLower(strings.Join(strings.Fields(name), " ")) {
		switch {
		case r >= '！' && r <= '～':
			out = append(out, r-fullWidth)
		case unicode.Is(unicode.Mn, r) && len(out) > 0:
			out[len(out)-1] = accented
		case r > unicode.MaxASCII && unicode.Is(unicode.Latin, r):
			out = append(out, accented)
		default:
			out = append(out, r)
		}
	}
	return strings.TrimSuffix(string(out), ".")
}
