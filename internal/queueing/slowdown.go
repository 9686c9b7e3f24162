package queueing

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
)

// Slowdown returns a warning if requests took longer under more load. Each point is a request, with
// some measure of the load around it as X and its service time in nanoseconds as Y. It sorts them.
//
// The busiest third must be at least 5% slower than the quietest third, and a Mann-Whitney test
// must put that beyond a chance of 1 in 1,000.
func Slowdown(requests []stats.Point) (warning string, found bool) {
	third := len(requests) / 3
	if third < 10 {
		return "", false
	}
	slices.SortStableFunc(requests, func(a, b stats.Point) int { return cmp.Compare(a.X, b.X) })
	quiet, busy := requests[:third], requests[len(requests)-third:]
	quietLoad, quietTime := means(quiet)
	busyLoad, busyTime := means(busy)
	if busyLoad <= 1.05*quietLoad || busyTime <= 1.05*quietTime {
		return "", false
	}
	pValue, _ := stats.MannWhitney(quiet, busy)
	if pValue > 0.001 {
		return "", false
	}
	return fmt.Sprintf("Service time rises with the load, from a mean of %s in the quietest third of the requests to %s "+
		"in the busiest, as it does on a server that batches. These methods take it as fixed, so a limit at these slots "+
		"can cut the throughput, and more load can need many more. Confirm them with a load test.",
		text.Duration(nanos.Round(quietTime)), text.Duration(nanos.Round(busyTime))), true
}

func means(points []stats.Point) (x, y float64) {
	for _, p := range points {
		x += p.X
		y += p.Y
	}
	return x / float64(len(points)), y / float64(len(points))
}
