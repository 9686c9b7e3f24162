package main

import (
	"fmt"
	"strconv"
	"strings"
)

// A tokenRange is the value of -token-range or -output-range. It includes both its ends, and the zero
// value means that the flag was not given.
type tokenRange struct{ least, most int }

func (r *tokenRange) String() string { return fmt.Sprintf("%d-%d", r.least, r.most) }

func (r *tokenRange) Set(s string) error {
	from, to, ranged := strings.Cut(s, "-")
	if !ranged {
		to = from
	}
	least, err1 := strconv.Atoi(strings.TrimSpace(from))
	most, err2 := strconv.Atoi(strings.TrimSpace(to))
	if err1 != nil || err2 != nil || least < 1 || most < least || most > maxTokens {
		return fmt.Errorf("want a number or a rising range such as 512-8192, within 1 to %d", maxTokens)
	}
	*r = tokenRange{least, most}
	return nil
}

// loads is the value of -rate or -concurrency: one load, or several for a sweep.
type loads []float64

func (l *loads) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]float64(*l)), "[]"), " ", ",")
}

func (l *loads) Set(s string) error {
	const most = 100_000
	*l = nil
	for part := range strings.SplitSeq(s, ",") {
		v, err := strconv.ParseFloat(strings.TrimSpace(part), 64)
		if err != nil || !(v > 0 && v <= most) {
			return fmt.Errorf("want a number above 0 and at most %d, or several with commas between them", most)
		}
		*l = append(*l, v)
	}
	return nil
}
