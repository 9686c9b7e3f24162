package main

import (
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"text/tabwriter"
)

// report prints the rows, and returns how many targets were missed.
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
			met := true
			for _, n := range cores {
				ours, _ := r.median(key{row.benchmark, us, row.unit, n})
				theirs, _ := r.median(key{row.benchmark, peer, row.unit, n})
				fmt.Fprintf(w, "%s\t%.2fx\t", figure(theirs), theirs/ours)
				met = met && (theirs/ours >= row.beat[peer] || row.on2 && n == 1)
			}
			if least, ok := row.beat[peer]; ok && row.on2 {
				fmt.Fprintf(w, "at least %.2fx on 2 cores: %s", least, verdict(met))
			} else if ok {
				fmt.Fprintf(w, "at least %.2fx: %s", least, verdict(met))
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
