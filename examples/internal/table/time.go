package table

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
)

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
	if unit <= time.Nanosecond && len(c.Text) == len("1773489600250000000") {
		if ns, err := strconv.ParseInt(c.Text, 10, 64); err == nil && ns > 0 { // a float64 would round it
			return time.Unix(0, ns).UTC(), nil
		}
	}
	v, err := c.number(c.Text, want)
	if err != nil {
		return time.Time{}, err
	}
	if unit == 0 {
		if v < earliest {
			return time.Time{}, NoUnitError{c.Want(fmt.Sprintf(
				"a date or a Unix time; for an offset, give its unit by naming the column %s_s or %[1]s_ms", text.Fit(c.Key, 40)))}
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
	if strings.IndexByte(s, ':') < 0 {
		return time.Time{}, false
	}
	t, ok := parseISO(s)
	if !ok {
		t, ok = parseAnyDate(s)
	}
	return t.UTC(), ok && t.Year() >= 1700 && t.Year() < 2286
}

// parseISO reads the usual forms, such as 2026-03-14 12:00:00.25, by rewriting them as RFC 3339.
// The time package reads that several times faster than any other layout.
func parseISO(s string) (t time.Time, ok bool) {
	const date, clock = len("2006-01-02"), len("2006-01-02 15:04:05")
	var buffer [40]byte
	if len(s) < clock || len(s) >= len(buffer) || s[4] != '-' || s[date] != ' ' && s[date] != 'T' {
		return t, false
	}
	b := append(buffer[:0], s...)
	b[date] = 'T'
	if len(s) == clock || s[clock] == '.' && isDigits(s[clock+1:]) {
		b = append(b, 'Z')
	}
	err := t.UnmarshalText(b)
	return t, err == nil
}

func parseAnyDate(s string) (time.Time, bool) {
	s = yearFirst(strings.TrimSuffix(s, " UTC"))
	for _, zone := range [...]string{"Z07:00", "", "Z0700", " Z07:00", " Z0700", "Z07"} {
		for _, date := range [...]string{"2006-01-02T", "2006-01-02 ", "2006/1/2 ", "2.1.2006 ", "2 Jan 2006 ", "02/Jan/2006:"} {
			if len(s) > 10 && s[4] == '-' && s[10] != date[len(date)-1] {
				continue // The character after the date rules this layout out, and a failed Parse is slow.
			}
			if t, err := time.Parse(date+"15:04:05"+zone, s); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}
