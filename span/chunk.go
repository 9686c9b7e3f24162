package span

import (
	"time"
)

// Chunk records that a piece of the answer, text or a tool call, was produced now.
func (r *Request) Chunk() { r.chunkNow(true) }

// ReasoningChunk is [Request.Chunk] for reasoning text, which counts for the time to first token
// but not for [Record.FirstAnswer].
func (r *Request) ReasoningChunk() { r.chunkNow(false) }

func (r *Request) chunkNow(answer bool) {
	if st := r.lock(); st != nil {
		st.dropInferredChunks()
		r.addChunk(st, time.Since(r.start), answer) // Reading the clock under the lock keeps the chunks in order.
		r.mu.Unlock()
	}
}

// ChunkAt is [Request.Chunk] at a known time. Give chunks in order. The zero Time, which
// logs have for an answer that never came, marks the request as streamed and adds no chunk.
func (r *Request) ChunkAt(t time.Time) { r.ChunkRange(t, t, 1) }

// ReasoningChunkAt is [Request.ReasoningChunk] at a known time.
func (r *Request) ReasoningChunkAt(t time.Time) {
	if st := r.lock(); st != nil {
		st.dropInferredChunks()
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
	st.dropInferredChunks()
	added := r.addChunkAt(st, &first, true)
	if !added || n == 1 {
		return
	}
	if !isPlausible(&last) {
		r.Note(BadTime)
		return
	}
	r.addLaterChunks(st, last.Sub(r.start), n-1)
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

// dropInferredChunks discards what middleware inferred, the first time that the handler reports a chunk.
func (st *state) dropInferredChunks() {
	if st.handlerSet&setChunks == 0 {
		st.handlerSet |= setChunks
		st.Chunks = 0
		st.chunks.reset()
	}
}

// inOrder returns at, or the time of the last chunk if at lies before that.
func (r *Request) inOrder(st *state, at time.Duration) time.Duration {
	if at < st.chunks.last {
		r.Note(BadTime)
		return st.chunks.last
	}
	return at
}

// addChunkAt adds a chunk and reports true, unless its time is not a plausible date.
func (r *Request) addChunkAt(st *state, t *time.Time, answer bool) bool {
	st.Streamed = true
	if !isPlausible(t) {
		r.Note(BadTime)
		return false
	}
	r.addChunk(st, t.Sub(r.start), answer)
	return true
}

// addChunk adds a chunk at an offset from the request's start. answer is false for reasoning.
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
		c.begun, st.Streamed = true, true
		c.first, c.last = at, at
		c.run = 1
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
	if len(c.gaps) == maxBufferedGaps {
		c.fold()
	}
	c.gaps = append(c.gaps, g.length)
}
