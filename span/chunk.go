package span

import (
	"slices"
	"time"

	"github.com/inferlat/inferlat/quantile"
)

// Chunk records that a piece of the answer, text or a tool call, was produced now.
func (r *Request) Chunk() { r.chunkNow(true) }

// ReasoningChunk is [Request.Chunk] for reasoning text, which counts for the time to first token
// but not for [Record.FirstAnswer].
func (r *Request) ReasoningChunk() { r.chunkNow(false) }

func (r *Request) chunkNow(answer bool) {
	if st := r.lock(); st != nil {
		st.ownChunks()
		r.addChunk(st, time.Since(r.start), answer) // read under the lock, so that chunks stay in order
		r.mu.Unlock()
	}
}

// ChunkAt is [Request.Chunk] at a known time. Give chunks in order. The zero Time, which
// logs have for an answer that never came, marks the request as streamed and adds no chunk.
func (r *Request) ChunkAt(t time.Time) { r.ChunkRange(t, t, 1) }

// ReasoningChunkAt is [Request.ReasoningChunk] at a known time.
func (r *Request) ReasoningChunkAt(t time.Time) {
	if st := r.lock(); st != nil {
		st.ownChunks()
		r.addChunkAt(st, &t, false)
		r.mu.Unlock()
	}
}

// ChunkRange records n chunks of which only the first's and the last's times are known, as in
// most logs. That gives TTFT and TPOT, but no gaps between them unless n is 2.
func (r *Request) ChunkRange(first, last time.Time, n int) {
	st := r.lock()
	if st == nil {
		return
	}
	defer r.mu.Unlock()
	if n < 0 {
		r.Note(BadValue)
	}
	if n <= 0 {
		return
	}
	st.ownChunks()
	switch {
	case !r.addChunkAt(st, &first, true), n == 1:
	case !plausible(&last):
		r.Note(BadTime)
	default:
		r.addLaterChunks(st, last.Sub(r.start), n-1)
	}
}

// addLaterChunks adds n chunks after the first, of which only the last one's time is known.
func (r *Request) addLaterChunks(st *state, last time.Duration, n int) {
	switch {
	case n == 1:
		r.addChunk(st, last, true)
	case n > 1:
		st.chunks.last = r.inOrder(st, last)
		st.chunks.endBurst()
		st.Chunks += min(n, maxCount-st.Chunks)
	}
}

// ownChunks discards what middleware inferred, the first time that the handler reports a chunk.
func (st *state) ownChunks() {
	if st.own&ownChunks == 0 {
		st.own |= ownChunks
		st.Chunks = 0
		st.chunks.reset()
	}
}

func (r *Request) inOrder(st *state, at time.Duration) time.Duration {
	if at < st.chunks.last {
		r.Note(BadTime)
		return st.chunks.last
	}
	return at
}

// addChunkAt adds a chunk, unless its time is missing.
func (r *Request) addChunkAt(st *state, t *time.Time, answer bool) bool {
	st.Streamed = true
	if !plausible(t) {
		r.Note(BadTime)
		return false
	}
	r.addChunk(st, t.Sub(r.start), answer)
	return true
}

func (r *Request) addChunk(st *state, at time.Duration, answer bool) {
	c := &st.chunks
	if at < c.last {
		at = r.inOrder(st, at)
	}
	if st.Chunks < maxCount {
		st.Chunks++
	}
	if answer && !c.answered {
		c.answered, c.firstAnswer = true, at
	}
	if !c.begun {
		c.begun, c.first, c.last, c.run, st.Streamed = true, at, at, 1, true
		return
	}
	g := gap{c.last, at - c.last}
	c.last = at
	if g.length >= burstGap {
		c.endBurst()
	}
	c.run++
	if c.kept < len(c.longest) || g.length > c.longest[len(c.longest)-1].length {
		c.keep(g)
	}
	if len(c.gaps) == maxLooseGaps {
		c.fold()
	}
	c.gaps = append(c.gaps, g.length)
}

const (
	maxLooseGaps = 256

	// A burst is at least burstSize chunks, each less than burstGap after the one before. That is
	// faster than models decode, and more than speculative decoding or deliberate batching emits.
	burstSize = 8
	burstGap  = 250 * time.Microsecond
)

// A chunkLog sums up a stream in bounded memory. Its times count from the request's start.
type chunkLog struct {
	begun, answered          bool
	first, last, firstAnswer time.Duration

	gaps   []time.Duration  // the latest ones
	folded *quantile.Sketch // the rest, if there ever were any

	longest [4]gap // longest first; more than one, since queue time may be taken out of some
	kept    int

	run, inBursts int
}

type gap struct{ from, length time.Duration }

func (c *chunkLog) keep(g gap) {
	c.kept = min(c.kept+1, len(c.longest))
	i := c.kept - 1
	for ; i > 0 && c.longest[i-1].length < g.length; i-- {
		c.longest[i] = c.longest[i-1]
	}
	c.longest[i] = g
}

func (c *chunkLog) endBurst() {
	if c.run >= burstSize {
		c.inBursts += c.run
	}
	c.run = 0
}

func (c *chunkLog) fold() {
	if c.folded == nil {
		c.folded = new(quantile.Sketch)
	}
	for _, d := range c.gaps {
		c.folded.Add(d)
	}
	c.gaps = c.gaps[:0]
}

// settle closes the log of a request that took total.
func (c *chunkLog) settle(total time.Duration) {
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
