package main

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/inferlat/inferlat/quantile"
)

const us = "inferlat"

type key struct {
	benchmark, library, unit string
	cores                    int
}

// results holds every value that the benchmarks reported.
type results struct {
	cpu    string
	values map[key][]float64
}

var resultLine = regexp.MustCompile(`^Benchmark(\w+)/(\S+?)(-2)?\s+\d+\s+(.*)$`)

// read takes in the output of go test -bench.
func (r *results) read(out string) {
	if r.values == nil {
		r.values = map[key][]float64{}
	}
	for line := range strings.SplitSeq(out, "\n") {
		if cpu, ok := strings.CutPrefix(line, "cpu: "); ok {
			r.cpu = strings.TrimSpace(cpu)
		}
		m := resultLine.FindStringSubmatch(line)
		if m == nil {
			continue
		}
		for pair := range slices.Chunk(strings.Fields(m[4]), 2) {
			k := key{m[1], m[2], pair[len(pair)-1], 1}
			if m[3] != "" {
				k.cores = 2
			}
			if v, err := strconv.ParseFloat(pair[0], 64); err == nil {
				r.values[k] = append(r.values[k], v)
			}
		}
	}
}

func (r *results) median(k key) (float64, bool) {
	v, err := quantile.Interpolated(r.values[k], 0.5)
	return v, err == nil
}

// peers returns the other libraries that reported a row's figure, sorted.
func (r *results) peers(of row) (names []string) {
	for k := range r.values {
		if k.benchmark == of.benchmark && k.unit == of.unit && k.cores == 1 && k.library != us {
			names = append(names, k.library)
		}
	}
	slices.Sort(names)
	return names
}
