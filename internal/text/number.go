// Package text spells names and figures for people, the same way everywhere.
package text

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// Duration spells d to three significant digits, such as 412ms or 1.25s, and from 100 s on
// to the second, such as 2m5s. From 100 hours on it gives days, such as 30d.
func Duration(d time.Duration) string { return duration(d, 1000) }

// Precise is [Duration] with four digits, for tables whose figures are better than 1%.
func Precise(d time.Duration) string { return duration(d, 10_000) }

// duration keeps as many digits as a number below limit has.
func duration(d, limit time.Duration) string {
	if d.Abs() < limit*time.Second/10 {
		unit := time.Duration(1)
		for d.Abs()/unit >= limit {
			unit *= 10
		}
		d = d.Round(unit)
		if d.Abs() >= time.Minute {
			return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "s"
		}
		return d.String()
	}
	if d.Abs() >= 100*time.Hour {
		return Number(d.Hours()/24) + "d"
	}
	s := d.Round(time.Second).String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// Number spells v to three significant digits, or whole if it is larger: 0.0421, 27.5, 12400.
func Number(v float64) string {
	if math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return significant(v, 3)
}

// Percent spells a fraction as a percentage, with enough decimals that only 0 reads as 0%
// and only 1 as 100%: 71%, 4.5%, 99.9%, 99.97%.
func Percent(fraction float64) string {
	p := fraction * 100
	if gap := 100 - p; gap > 0 && gap < 10 {
		scale := math.Pow(10, min(12, math.Ceil(-math.Log10(gap))+1))
		return strconv.FormatFloat(math.Round(p*scale)/scale, 'f', -1, 64) + "%"
	}
	if math.Abs(p) >= 10 {
		return strconv.FormatFloat(p, 'f', 0, 64) + "%"
	}
	return significant(p, 2) + "%"
}

// Quantile spells q as a percentile: p50, p99.9.
func Quantile(q float64) string { return "p" + significant(q*100, 12) }

// Target spells a fraction that somebody chose as a percentage, in full: 99%, 99.95%.
func Target(fraction float64) string { return significant(fraction*100, 12) + "%" }

// Count spells n with its noun, which takes an s in the plural: 1 request, 2 requests.
func Count[T int | uint64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatFloat(float64(n), 'f', 0, 64) + " " + noun
}

func significant(v float64, digits int) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'e', digits-1, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}
