package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxName is the most bytes in the name of an op, model, stage, class, objective or gauge.
const MaxName = 128

// IsName reports whether s is valid UTF-8 of at most [MaxName] bytes.
func IsName(s string) bool { return len(s) <= MaxName && utf8.ValidString(s) }

// Name returns s, cut and repaired if it is not a valid name.
func Name(s string) string {
	if IsName(s) {
		return s
	}
	s = strings.ToValidUTF8(s[:min(len(s), MaxName+utf8.UTFMax)], "\uFFFD")
	end := min(len(s), MaxName)
	for end < len(s) && !utf8.RuneStart(s[end]) {
		end--
	}
	return strings.Clone(s[:end])
}

// Printable returns s with control and other invisible characters spelled as Go escapes,
// so that it cannot break a line or drive a terminal.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Fit returns s as [Printable] does, shortened with an ellipsis to at most width characters.
func Fit(s string, width int) string {
	runes := []rune(Printable(s))
	if len(runes) <= width {
		return string(runes)
	}
	return string(runes[:width-1]) + "…"
}
