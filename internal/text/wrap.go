package text

import (
	"strings"
	"unicode/utf8"
)

// Wrap makes s printable and breaks it between words to fit 100 columns. The first line starts with
// label, and the others with indent.
func Wrap(label, indent, s string) string {
	const width = 100
	done, line, space := "", label, ""
	for word := range strings.FieldsSeq(Printable(s)) {
		if space != "" && utf8.RuneCountInString(line+space+word) > width {
			done, line, space = done+line+"\n", indent, ""
		}
		line += space + Fit(word, width-utf8.RuneCountInString(line+space))
		space = " "
	}
	return done + line
}
