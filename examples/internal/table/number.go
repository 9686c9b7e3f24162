package table

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// A numberStyle settles what 1,234 and 1.234 mean. Numbers of any other shape have only one reading.
type numberStyle struct {
	decimal byte // the decimal mark, if it is known
	plain   bool // nothing suggests decimal commas, so a point is a decimal point
}

var (
	errNotNumber = errors.New("not a number")
	errAmbiguous = errors.New("which could be a fraction or thousands; give the decimal mark with -decimal . or -decimal ,")
)

// ambiguous reports whether s is one to three digits, a point or a comma, and three more digits.
func ambiguous(s string) bool {
	n := len(s) - 4
	return n >= 1 && n <= 3 && s[0] != '0' && (s[n] == '.' || s[n] == ',') && isDigits(s[:n]) && isDigits(s[n+1:])
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isDigits(s string) bool {
	for i := range len(s) {
		if !isDigit(s[i]) {
			return false
		}
	}
	return s != ""
}

// decimalMark returns the mark that a number which is not ambiguous implies, or 0 if it has none.
func decimalMark(s string) byte {
	i := strings.LastIndexAny(s, ".,")
	switch {
	case i < 0:
		return 0
	case strings.IndexByte(s, s[i]) < i: // A mark that repeats separates thousands, so the other is the decimal mark.
		return '.' + ',' - s[i]
	}
	return s[i]
}

// evidentMark returns the decimal mark that a cell shows beyond doubt, or 0.
func evidentMark(s string) byte {
	s = trim(strings.TrimRight(trim(s), "mnsuµ"))
	if _, err := (numberStyle{}).parse(s); err != nil {
		return 0
	}
	return decimalMark(s)
}

// parsePlain reads what nearly every number in a file is: up to 15 digits, perhaps with a decimal
// point. Such digits and the power of ten are exact in a float64, so their quotient is what
// strconv.ParseFloat gives.
func (style numberStyle) parsePlain(s string) (v float64, ok bool) {
	const maxDigits = 15
	var digits int64
	point := -1
	for i := range len(s) {
		switch c := s[i]; {
		case isDigit(c):
			digits = 10*digits + int64(c-'0')
		case c == '.' && point < 0 && i > 0:
			point = i
		default:
			return 0, false
		}
	}
	if point < 0 {
		return float64(digits), s != "" && len(s) <= maxDigits
	}
	decimals := len(s) - point - 1
	pointIsDecimal := decimals != 3 || style.decimal == '.' || style.decimal == 0 && style.plain
	return float64(digits) / math.Pow10(decimals), pointIsDecimal && len(s) <= maxDigits+1
}

func (style numberStyle) parse(s string) (float64, error) {
	if v, ok := style.parsePlain(s); ok {
		return v, nil
	}
	return style.parseAny(s)
}

// parseAny reads a number with either decimal mark and any usual separator of thousands.
func (style numberStyle) parseAny(s string) (float64, error) {
	mark := decimalMark(s)
	switch {
	case !ambiguous(s):
	case style.decimal != 0:
		mark = style.decimal
	case mark == ',' || !style.plain:
		return 0, errAmbiguous
	}
	whole, fraction := s, ""
	if i := strings.IndexByte(s, mark); mark != 0 && i >= 0 {
		whole, fraction = s[:i], s[i+1:]
	}
	if i := strings.IndexAny(whole, ".,' \u00a0\u202f’"); i >= 0 {
		separator := string([]rune(whole[i:min(i+3, len(whole))])[0])
		groups := strings.Split(whole, separator)
		for n, group := range groups {
			if digits := strings.TrimPrefix(group, "-"); !isDigits(digits) || len(digits) > 3 || n > 0 && len(group) != 3 {
				return 0, errNotNumber
			}
		}
		s = strings.Join(groups, "") + "." + fraction
	} else if mark == ',' {
		s = whole + "." + fraction
	}
	v, err := strconv.ParseFloat(s, 64)
	if err != nil || strings.ContainsAny(s, "nNxX_") { // NaN, Inf and Go's own forms
		return 0, errNotNumber
	}
	return v, nil
}
