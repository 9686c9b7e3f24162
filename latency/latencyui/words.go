package latencyui

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/inferlat/inferlat/internal/text"
)

// withCommas spells n with a comma between thousands.
func withCommas[T int | uint64](n T) string {
	s := fmt.Sprint(n)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// counted returns a text such as "1 request" or "1,200 requests".
func counted[T int | uint64](n T, noun string) string {
	return withCommas(n) + " " + noun + when(n != 1, "s")
}

// countIfAny returns a text such as "3 things", or "" if n is 0.
func countIfAny[T int | uint64](n T, things string) string {
	return when(n > 0, withCommas(n)+" "+things)
}

// durationIf spells d if ok is true, and otherwise returns "".
func durationIf(d time.Duration, ok bool) string { return when(ok, text.Duration(d)) }

// when returns s if ok is true, and otherwise "".
func when(ok bool, s string) string {
	if ok {
		return s
	}
	return ""
}

// joined joins the parts that are not empty.
func joined(sep string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), sep)
}

func opName(op string) string {
	if op == "" {
		return "(no op)"
	}
	return text.Printable(op)
}

// listed joins some phrases as a sentence does: "a, b and c".
func listed(phrases []string) string {
	if len(phrases) < 2 {
		return strings.Join(phrases, "")
	}
	last := len(phrases) - 1
	return strings.Join(phrases[:last], ", ") + " and " + phrases[last]
}

func capitalized(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	if size == 0 {
		return s
	}
	return string(unicode.ToUpper(first)) + s[size:]
}

// shortened makes a name printable, and cuts it to width characters in the middle. Long names tend to
// differ at the end, in a size, a version or a date.
func shortened(name string, width int) string {
	runes := []rune(text.Printable(name))
	if len(runes) <= width {
		return string(runes)
	}
	end := (width - 1) / 2
	return string(runes[:width-1-end]) + "…" + string(runes[len(runes)-end:])
}

// A splitName lets the browser shorten a name in the middle, to whatever width there is: only Start may shrink.
type splitName struct{ Start, End string }

func splitForEllipsis(name string) splitName {
	const kept = 10
	runes := []rune(name)
	at := max(len(runes)-kept, 0)
	return splitName{string(runes[:at]), string(runes[at:])}
}
