package rolling

import "time"

// A Grid numbers consecutive slots of one width. Slots begin at wall-clock multiples of the
// width, so that grids agree with each other, and then follow the monotonic clock.
type Grid struct {
	epoch time.Time
	width time.Duration
}

// NewGrid returns a grid whose slot 0 holds the present.
func NewGrid(width time.Duration) Grid { return GridAround(time.Now(), width) }

// GridAround returns a grid whose slot 0 holds now. Grids whose times are passed to each other must be
// made from one reading of the clock. Two readings differ slightly in how the wall clock lines up with
// the monotonic one, which would put a time on the edge of a slot into different slots.
func GridAround(now time.Time, width time.Duration) Grid {
	return GridAt(now.Add(-time.Duration(now.UnixNano())%width), width)
}

// GridAt returns a grid whose slot 0 begins at epoch.
func GridAt(epoch time.Time, width time.Duration) Grid { return Grid{epoch, width} }

// Width returns the length of a slot.
func (g *Grid) Width() time.Duration { return g.width }

// farthest bounds offsets, at 146 years, so that sums of two do not overflow.
const farthest = 1<<62 - 1

// Offsets returns the times from the beginning of slot 0 to the start and the end of a request.
// A request with no start is taken to end now.
func (g *Grid) Offsets(start *time.Time, total time.Duration) (from, to time.Duration) {
	from = start.Sub(g.epoch)
	if uint64(from|total) <= farthest/2 { // Neither is negative or huge, so nothing needs clamping.
		return from, from + total
	}
	total = min(max(total, 0), farthest)
	if from < -farthest && start.IsZero() {
		from = time.Since(g.epoch) - total
	}
	from = min(max(from, -farthest), farthest)
	return from, min(from+total, farthest)
}

// Time returns the time at an offset.
func (g *Grid) Time(offset time.Duration) time.Time { return g.epoch.Add(offset) }

// Around returns the multiples of width that an offset lies between.
func Around(at, width time.Duration) (from, to time.Duration) {
	from = at - at%width
	if from > at {
		from -= width
	}
	return from, from + width
}

// Index returns the number of the slot that holds t.
func (g *Grid) Index(t time.Time) int64 {
	from, _ := Around(min(max(t.Sub(g.epoch), -farthest), farthest), g.width)
	return int64(from / g.width)
}

// Start returns the time at which slot i begins.
func (g *Grid) Start(i int64) time.Time { return g.epoch.Add(time.Duration(i) * g.width) }

// Middle returns the time half-way through slot i, which is safely inside any coarser grid's slot.
func (g *Grid) Middle(i int64) time.Time { return g.Start(i).Add(g.width / 2) }

// Covering returns how many slots, counting the one under way, make up a window of length d:
// as many as fit in d, so that nothing older is included, and at least one.
func (g *Grid) Covering(d time.Duration) int64 { return max(1, int64(d/g.width)) }
