package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"runtime"
	"slices"
	"strconv"
	"text/tabwriter"
)

// report prints the rows, and returns how many targets were missed. A target that has a guard counts as
// missed only if the guard is missed too.
func report(out io.Writer, rows []row, r *results) (missed int) {
	fmt.Fprintf(out, "%s, %s, %s/%s\n", r.cpu, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	fmt.Fprintln(out, "A ratio is the peer's figure over inferlat's, so above 1 inferlat wins.")
	verdict := func(met bool) string {
		if met {
			return "met"
		}
		missed++
		return "MISSED"
	}

	for _, row := range rows {
		if _, ok := r.median(key{row.benchmark, us, row.unit, 1}); !ok {
			fmt.Fprintf(out, "\n%s: skipped; set INFERLAT_DATA to the folder of published data\n", row.title)
			continue
		}
		w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		cores, heading := []int{1}, "\t\t\t"
		if row.timed {
			cores, heading = []int{1, 2}, "\t1 core\t\t2 cores\t\t"
		}
		fmt.Fprintf(w, "\n%-44s%s\n", row.title+", "+row.unit, heading)

		fmt.Fprintf(w, "  %s\t", us)
		for _, n := range cores {
			ours, _ := r.median(key{row.benchmark, us, row.unit, n})
			fmt.Fprintf(w, "%s\t\t", figure(ours))
		}
		for _, unit := range slices.Sorted(maps.Keys(row.limit)) {
			most := 0.0
			for _, n := range cores {
				v, _ := r.median(key{row.benchmark, us, unit, n})
				most = max(most, v)
			}
			fmt.Fprintf(w, "%s %s, at most %v: %s", figure(most), unit, row.limit[unit], verdict(most <= row.limit[unit]))
		}
		fmt.Fprintln(w)

		for _, peer := range r.peers(row) {
			fmt.Fprintf(w, "  %s\t", peer)
			worst := math.Inf(1) // the lowest ratio on the core counts that are judged
			for _, n := range cores {
				ours, _ := r.median(key{row.benchmark, us, row.unit, n})
				theirs, _ := r.median(key{row.benchmark, peer, row.unit, n})
				fmt.Fprintf(w, "%s\t%.2fx\t", figure(theirs), theirs/ours)
				if n == 2 || !row.on2 {
					worst = min(worst, theirs/ours)
				}
			}
			target, hasTarget := row.beat[peer]
			guard, hasGuard := row.guard[peer]
			where := ""
			if row.on2 {
				where = " on 2 cores"
			}
			switch {
			case hasGuard && worst < target:
				fmt.Fprintf(w, "short of the target of %.2fx%s; guard of %.2fx: %s", target, where, guard, verdict(worst >= guard))
			case hasTarget:
				fmt.Fprintf(w, "at least %.2fx%s: %s", target, where, verdict(worst >= target))
			}
			fmt.Fprintln(w)
		}
		w.Flush()
	}
	return missed
}

func figure(v float64) string {
	if v >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}
