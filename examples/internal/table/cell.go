package table

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
)

// A Cell is one named value. Its methods' errors name the column and the value.
type Cell struct {
	Name string // as the file spells it
	Key  string
	Text string // trimmed; a JSON list or object is left as JSON

	style numberStyle
	valid bool // Text is a JSON list or object that has been checked
}

// NewCell returns a cell whose value a program wrote, so that a point in it is a decimal point.
func NewCell(name, value string) Cell {
	return Cell{Name: name, Key: Key(name), Text: value, style: numberStyle{plain: true}}
}

// trim removes spaces, NULs, byte order marks and zero-width spaces from both ends of s.
func trim(s string) string {
	visible := func(c byte) bool { return c > ' ' && c < utf8.RuneSelf }
	if s == "" || visible(s[0]) && visible(s[len(s)-1]) {
		return s
	}
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r == 0 || r == '\ufeff' || r == '\u200b' })
}

func quote(s string) string { return `"` + text.Fit(s, 40) + `"` }

// Want returns the error for a value that is not what the column takes.
func (c Cell) Want(what string) error {
	return fmt.Errorf("%s is %s, want %s", text.Fit(c.Name, 40), quote(c.Text), what)
}

// Missing reports whether the cell is empty, or says in one of the usual ways that it has no value.
func (c Cell) Missing() bool { return c.Text == "" || !isDigit(c.Text[0]) && saysMissing(c.Text) }

func saysMissing(s string) bool {
	return len(s) <= 4 && strings.IndexByte("-#nN", s[0]) >= 0 && isOneOf(s, "-", "na", "n/a", "#n/a", "nan", "null", "none")
}

func isOneOf(s string, words ...string) bool {
	for _, word := range words {
		if strings.EqualFold(s, word) {
			return true
		}
	}
	return false
}

// Bool reads true or false, yes or no, 1 or 0.
func (c Cell) Bool() (bool, error) {
	if isOneOf(c.Text, "true", "yes", "1", "1.0") {
		return true, nil
	}
	if isOneOf(c.Text, "false", "no", "0", "0.0") {
		return false, nil
	}
	return false, c.Want("true or false")
}

// Number reads a finite number.
func (c Cell) Number() (float64, error) { return c.number(c.Text, "a number") }

func (c Cell) number(s, want string) (float64, error) {
	v, err := c.style.parse(s)
	switch {
	case err == nil:
		return v, nil
	case errors.Is(err, errAmbiguous):
		return 0, fmt.Errorf("%s is %s, %w", text.Fit(c.Name, 40), quote(c.Text), err)
	}
	return 0, c.Want(want)
}

// Count reads a whole number from 0 up.
func (c Cell) Count() (int, error) {
	const want = "a whole number from 0 to 2147483647"
	s := c.Text
	if ambiguous(s) && c.style.decimal == 0 {
		// A count has no fraction, so the mark in 1,234 separates thousands. In a file that may have
		// decimal commas, so does either mark, unless the value could be a whole number such as 12,000.
		mark := len(s) - 4
		if c.style.plain && s[mark] == ',' || !c.style.plain && s[mark+1:] != "000" {
			s = s[:mark] + s[mark+1:]
		}
	}
	v, err := c.number(s, want)
	if err == nil && (v < 0 || v > math.MaxInt32 || v != math.Trunc(v)) {
		return 0, c.Want(want)
	}
	return int(v), err
}

// Unit returns the length of a unit of time such as "ms" or "seconds", or 0 for any other word.
func Unit(word string) time.Duration {
	switch word {
	case "s", "sec", "secs", "seconds":
		return time.Second
	case "ms", "msec", "millis", "milliseconds":
		return time.Millisecond
	case "us", "µs", "μs", "usec", "micros", "microseconds":
		return time.Microsecond
	case "ns", "nanos", "nanoseconds":
		return time.Nanosecond
	}
	return 0
}

// A NoUnitError is returned for a number of which neither the value nor the column tells the unit.
type NoUnitError struct{ error }

const maxDuration = 365 * 24 * time.Hour

// Duration reads a number of the column's unit, or a value with its own, such as "1.5 s".
// A unit of 0 allows only the second kind.
func (c Cell) Duration(unit time.Duration) (time.Duration, error) {
	const want = "a duration from 0 to a year"
	digits := c.Text
	if digits != "" && !isDigit(digits[len(digits)-1]) {
		digits = strings.TrimRightFunc(digits, unicode.IsLetter)
	}
	if len(digits) < len(c.Text) {
		if d, err := time.ParseDuration(c.Text); err == nil && !ambiguous(digits) && d >= 0 && d <= maxDuration {
			return d, nil
		}
		unit = Unit(strings.ToLower(c.Text[len(digits):]))
		if unit == 0 {
			return 0, c.Want(want)
		}
	}
	v, err := c.number(trim(digits), want)
	v *= float64(unit)
	switch {
	case err != nil:
		return 0, err
	case unit == 0:
		return 0, NoUnitError{c.Want(fmt.Sprintf("a unit: name the column %s_ms or %[1]s_s", text.Fit(c.Key, 40)))}
	case v < 0 || v > float64(maxDuration):
		return 0, c.Want(want)
	}
	return nanos.Round(v), nil
}
