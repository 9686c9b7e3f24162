package table

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/inferlat/inferlat/internal/text"
)

// A Cell is one named value. Its methods' errors name the column and the value.
type Cell struct {
	Name string // as the file spells it
	Key  string
	Text string // trimmed; a JSON list or object is left as JSON

	style numberStyle
}

func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r == 0 || r == '\ufeff' || r == '\u200b' })
}

func quote(s string) string { return `"` + text.Fit(s, 40) + `"` }

// Want returns the error for a value that is not what the column takes.
func (c Cell) Want(what string) error {
	return fmt.Errorf("%s is %s, want %s", text.Fit(c.Name, 40), quote(c.Text), what)
}

// Missing reports whether the cell is empty, or says in one of the usual ways that it has no value.
func (c Cell) Missing() bool {
	return c.Text == "" || len(c.Text) <= 4 && isOneOf(c.Text, "-", "na", "n/a", "#n/a", "nan", "null", "none")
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
	} else if isOneOf(c.Text, "false", "no", "0", "0.0") {
		return false, nil
	}
	return false, c.Want("true or false")
}

// Number reads a finite number.
func (c Cell) Number() (float64, error) { return c.number(c.Text, "a number") }

func (c Cell) number(s, want string) (float64, error) {
	v, err := c.style.parse(s)
	if errors.Is(err, errAmbiguous) {
		return 0, fmt.Errorf("%s is %s, %w", text.Fit(c.Name, 40), quote(c.Text), err)
	} else if err != nil {
		return 0, c.Want(want)
	}
	return v, nil
}

// Count reads a whole number from 0 up.
func (c Cell) Count() (int, error) {
	const want = "a whole number from 0 to 2147483647"
	s := c.Text
	if n := len(s) - 4; ambiguous(s) && c.style.decimal == 0 && (s[n] == ',' && c.style.plain || s[n+1:] != "000" && !c.style.plain) {
		s = s[:n] + s[n+1:] // a count has no fraction, so these are thousands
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

const maxDuration = 365 * 24 * time.Hour

// Duration reads a number of the column's unit, or a value with its own, such as "1.5 s".
// A unit of 0 allows only the second kind.
func (c Cell) Duration(unit time.Duration) (time.Duration, error) {
	const want = "a duration from 0 to a year"
	digits := strings.TrimRightFunc(c.Text, unicode.IsLetter)
	if digits != c.Text {
		if d, err := time.ParseDuration(c.Text); err == nil && !ambiguous(digits) && d >= 0 && d <= maxDuration {
			return d, nil
		}
		if unit = Unit(strings.ToLower(c.Text[len(digits):])); unit == 0 {
			return 0, c.Want(want)
		}
	}
	v, err := c.number(trim(digits), want)
	switch v *= float64(unit); {
	case err != nil:
		return 0, err
	case unit == 0:
		return 0, c.Want(fmt.Sprintf("a unit: name the column %s_ms or %[1]s_s", text.Fit(c.Key, 40)))
	case v < 0 || v > float64(maxDuration):
		return 0, c.Want(want)
	}
	return time.Duration(math.Round(v)), nil
}

// Time reads a date and time, in UTC unless it has an offset, or a Unix time in
// seconds or a smaller unit. With a unit, a number counts that unit from the start of 1970.
func (c Cell) Time(unit time.Duration) (time.Time, error) {
	const (
		want           = "the year first, as in 2026-03-14 12:00:00.25, or a Unix time"
		earliest, last = 1e8, 1e10 // in seconds: from 1973 to 2286, so that the size tells the unit
	)
	if t, ok := parseDate(c.Text); ok {
		return t, nil
	}
	v, err := c.number(c.Text, want)
	if err != nil {
		return time.Time{}, err
	}
	if unit == 0 {
		if v < earliest {
			return time.Time{}, c.Want(fmt.Sprintf(
				"a date or a Unix time; for an offset, give its unit by naming the column %s_s or %[1]s_ms", text.Fit(c.Key, 40)))
		}
		for unit = time.Second; unit > 1 && v*unit.Seconds() >= last; {
			unit /= 1000
		}
	}
	seconds, fraction := math.Modf(v / float64(time.Second/unit))
	if math.Abs(seconds) >= last {
		return time.Time{}, c.Want(want)
	}
	return time.Unix(int64(seconds), int64(math.Round(fraction*1e9))).UTC(), nil
}

// yearFirst rewrites a date such as 14/03/2026 or 3/14/2026, if only one reading of it is possible.
func yearFirst(s string) string {
	date, clock, _ := strings.Cut(s, " ")
	if strings.Count(date, "/") != 2 {
		return s
	}
	parts := strings.Split(date, "/")
	a, errA := strconv.Atoi(parts[0])
	b, errB := strconv.Atoi(parts[1])
	if errA != nil || errB != nil || len(parts[2]) != 4 || a != b && max(a, b) <= 12 {
		return s
	}
	return fmt.Sprintf("%s/%d/%d %s", parts[2], min(a, b), max(a, b), clock)
}

// parseDate reads the forms that leave no doubt which number is the day: 01/02/2026 is not one.
func parseDate(s string) (time.Time, bool) {
	if !strings.Contains(s, ":") {
		return time.Time{}, false
	}
	s = yearFirst(strings.TrimSuffix(s, " UTC"))
	for _, zone := range [...]string{"Z07:00", "", "Z0700", " Z07:00", " Z0700", "Z07"} {
		for _, date := range [...]string{"2006-01-02T", "2006-01-02 ", "2006/1/2 ", "2.1.2006 ", "2 Jan 2006 "} {
			if len(s) > 10 && s[4] == '-' && s[10] != date[len(date)-1] {
				continue // it saves time
			}
			if t, err := time.Parse(date+"15:04:05"+zone, s); err == nil {
				return t.UTC(), t.Year() >= 1700 && t.Year() < 2286
			}
		}
	}
	return time.Time{}, false
}
