package capacity

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/rolling"
)

const (
	// pageSeconds is the number of seconds in a secondsPage.
	pageSeconds = 60

	// secondsKept is how far out of order arrivals may come and still be counted in their second.
	// A log that is ordered by end has them as far out of order as its longest request is long.
	secondsKept = 2 * time.Hour
)

// A secondCounter counts the arrivals in each second. It keeps the latest seconds one by one, in
// pages that exist only where there was traffic. Of older seconds it keeps only a histogram.
type secondCounter struct {
	grid     rolling.Grid // its seconds count from the first arrival
	maxPages int
	pages    []*secondsPage    // in the order of time
	earlier  map[uint64]uint64 // for each number of arrivals, how many seconds before the pages had it
}

// A secondsPage holds the arrivals in each of some consecutive seconds.
type secondsPage struct {
	first    int64 // the number of its first second
	arrivals [pageSeconds]uint32
}

func newSecondCounter(window time.Duration) secondCounter {
	return secondCounter{maxPages: int(max(window, secondsKept)/time.Second)/pageSeconds + 2, earlier: map[uint64]uint64{}}
}

// add counts n arrivals at t. It reports false if that second is no longer kept.
func (c *secondCounter) add(t time.Time, n uint64) bool {
	second := c.grid.Index(t)
	inPage := (second%pageSeconds + pageSeconds) % pageSeconds
	first := second - inPage
	i, found := slices.BinarySearchFunc(c.pages, first, func(p *secondsPage, first int64) int { return cmp.Compare(p.first, first) })
	if !found {
		if len(c.pages) == c.maxPages {
			if i == 0 {
				return false
			}
			c.dropOldestPage()
			i--
		}
		c.pages = slices.Insert(c.pages, i, &secondsPage{first: first})
	}
	count := &c.pages[i].arrivals[inPage]
	*count = uint32(min(uint64(*count)+n, math.MaxUint32))
	return true
}

// dropOldestPage moves the seconds of the first page into the histogram.
func (c *secondCounter) dropOldestPage() {
	for _, n := range c.pages[0].arrivals {
		if n > 0 {
			c.earlier[uint64(n)]++
		}
	}
	c.pages = slices.Delete(c.pages, 0, 1)
}

// peaks returns the highest and the 99th percentile of the arrivals in each second of a period.
// With sinceStart, the period holds all the seconds that are no longer kept one by one.
func (c *secondCounter) peaks(period rolling.Extent, sinceStart bool) (peak, tp99 float64) {
	if len(c.pages) == 0 {
		return 0, 0
	}
	seconds := map[uint64]uint64{} // for each number of arrivals, how many seconds had it
	if sinceStart {
		maps.Copy(seconds, c.earlier)
	}
	first, last := c.grid.Index(period.First), c.grid.Index(period.Last)
	for _, page := range c.pages {
		for i, n := range page.arrivals {
			second := page.first + int64(i)
			if n > 0 && first <= second && second <= last {
				seconds[uint64(n)]++
			}
		}
	}
	total := uint64(last-first) + 1
	above := total - exact.Rank(0.99, total) // how many seconds rank above the 99th percentile
	for _, arrivals := range slices.Backward(slices.Sorted(maps.Keys(seconds))) {
		peak = max(peak, float64(arrivals))
		if seconds[arrivals] > above {
			return peak, float64(arrivals)
		}
		above -= seconds[arrivals]
	}
	return peak, 0
}
