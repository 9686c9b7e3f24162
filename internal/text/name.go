package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"
)

// MaxName is the most bytes in the name of an op, model, stage, class, objective or gauge.
const MaxName = 128

// IsName reports whether s is valid UTF-8 of at most [MaxName] bytes.
func IsName(s string) bool { return len(s) <= MaxName && (isASCII(s) || utf8.ValidString(s)) }

// isASCII is several times faster on short names than utf8.ValidString: it reads four bytes at a
// time, and the last four whether or not they overlap.
func isASCII(s string) bool {
	word := func(s string) uint32 { return uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24 }
	if len(s) < 4 {
		return len(s) == 0 || s[0]|s[len(s)/2]|s[len(s)-1] < utf8.RuneSelf
	}
	bits := word(s[len(s)-4:])
	for ; len(s) > 4; s = s[4:] {
		bits |= word(s)
	}
	return bits&0x80808080 == 0
}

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

// Same reports whether a and b are the very same bytes in memory, as a constant is on each use.
// That is much quicker than ==, and false for some equal strings.
func Same(a, b string) bool { return len(a) == len(b) && unsafe.StringData(a) == unsafe.StringData(b) }
