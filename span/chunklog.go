package span

import (
	"slices"
	"time"

	"github.com/inferlat/inferlat/quantile"
)

const (
	// maxBufferedGaps is how many gaps a log holds one by one, before it moves them into a sketch.
	maxBufferedGaps = 256

	// A burst is at least burstSize chunks, each less than burstGap after the one before. That is
	// faster than models decode, and more than speculative decoding or deliberate batching emits.
	burstSize = 8
	burstGap  = 250 * time.Microsecond
)

// A chunkLog sums up a stream in bounded memory. Its times count from the request's start.
type chunkLog struct {
	begun    bool // there has been a chunk
	answered bool // there has been a chunk that was not reasoning

	first, last, firstAnswer time.Duration

	gaps   []time.Duration  // the latest gaps
	folded *quantile.Sketch // the earlier gaps, or nil if there never were that many

	// The longest gaps, longest first. There is more than one, since a View may take queue time out of some.
	longest [4]gap
	kept    int // how many of longest are in use

	run      int // the chunks since the last gap of burstGap or more
	inBursts int // the chunks in all the bursts that have ended
}

type gap struct{ from, length time.Duration }

// keep puts g among the longest gaps, in place of the shortest of them.
func (c *chunkLog) keep(g gap) {
	c.kept = min(c.kept+1, len(c.longest))
	i := c.kept - 1
	for ; i > 0 && c.longest[i-1].length < g.length; i-- {
		c.longest[i] = c.longest[i-1]
	}
	c.longest[i] = g
}

// endBurst ends a run of close chunks, and counts them if they were enough to be a burst.
func (c *chunkLog) endBurst() {
	if c.run >= burstSize {
		c.inBursts += c.run
	}
	c.run = 0
}

// fold moves the buffered gaps into the sketch.
func (c *chunkLog) fold() {
	if c.folded == nil {
		c.folded = new(quantile.Sketch)
	}
	for _, d := range c.gaps {
		c.folded.Add(d)
	}
	c.gaps = c.gaps[:0]
}

// finalize closes the log of a request that took total.
func (c *chunkLog) finalize(total time.Duration) {
	c.endBurst()
	c.first, c.last, c.firstAnswer = min(c.first, total), min(c.last, total), min(c.firstAnswer, total)
}

func (c *chunkLog) reset() {
	if c.folded != nil {
		c.folded.Reset()
	}
	*c = chunkLog{gaps: c.gaps[:0], folded: c.folded}
}

func (c *chunkLog) clone() chunkLog {
	d := *c
	d.gaps, d.folded = slices.Clone(c.gaps), nil
	if c.folded != nil && c.folded.Count() > 0 {
		d.folded = c.folded.Clone()
	}
	return d
}
