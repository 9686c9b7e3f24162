package watch

import (
	"time"

	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/span"
)

// Flush says that all that was written so far was sent by a flush that lasted from began to now.
func (w *Watcher) Flush(began, now time.Duration) {
	w.mu.Lock()
	// Nearly every flush is of one more chunk of an answer that is being served. Passing over the
	// general path for those saves 5% of a stream's instructions.
	underWay := w.hasChunk && w.body != nil && !w.readerGone && !w.ended
	if underWay && !w.isCall() && !w.relay.Waits() && w.body.HasOneAnswer() {
		w.body.Take()
		w.unflushed = false
		w.delivered = w.passed == w.length || w.body.Complete()
		w.request.InferChunkAfter(now, true)
	} else {
		w.flush(began, now)
	}
	w.mu.Unlock()
}

// flush records the chunks that were written since the last flush. The caller holds w.mu.
func (w *Watcher) flush(began, now time.Duration) {
	if w.ended {
		return
	}
	var chunks stream.Chunks
	if w.body != nil {
		chunks = w.body.Take()
	}
	if chunks == (stream.Chunks{}) && w.unflushed {
		isChunk := w.judgeFlush(now)
		if isChunk {
			w.countsFlushes = true
			chunks.Answer = 1
		}
	}
	if w.unflushed && !w.hasChunk && w.isOtherOutput() {
		w.request.InferOutput(w.timeAt(now))
	}
	w.unflushed = false
	w.noteDelivery()
	switch {
	case chunks == stream.Chunks{}:
	case !w.readerGone:
		w.record(chunks, began, now)
	case w.extra.verdictAtCut.Outcome == span.OK: // the reader left after one model call, and missed the next
		w.extra.verdictAtCut = w.extra.cause
	}
}

// isOtherOutput reports whether the body has data that is not known to be a model's. Comments and white
// space are not data, since servers send those while they wait for a model.
func (w *Watcher) isOtherOutput() bool {
	if w.body == nil {
		return true
	}
	return !w.body.Known() && (w.body.Done() || w.body.Events() > 0)
}

// audioSpread is how long audio must take to count as streamed. What comes all at once is a document.
const audioSpread = 10 * time.Millisecond

// judgeFlush takes a flush in which no format has found a chunk, and reports whether it is one all the
// same. That is so for streamed audio, and for an unknown format under ChunkPerFlush.
func (w *Watcher) judgeFlush(now time.Duration) (isChunk bool) {
	if w.status >= 300 || w.body != nil && w.body.Known() {
		return false
	}
	if w.monitor.settings.ChunkPerFlush {
		if w.length >= 0 && w.media != stream.Lines {
			return false
		}
		return w.takeFlushedData()
	}
	if w.media != stream.Audio || w.readerGone {
		return false
	}
	x := w.ensureExtra()
	if !x.hasAudio {
		x.hasAudio, x.firstAudio = true, now
	}
	w.confirmAudio(now)
	return w.countsFlushes
}

// takeFlushedData reports whether data has come since it was last called. In a framing that has events,
// that takes a whole event: a comment is no data, and half an event may yet turn out to be in a known format.
func (w *Watcher) takeFlushedData() bool {
	if w.body == nil || w.body.Done() && w.body.Events() == 0 {
		return true
	}
	earlier := w.ensureExtra().flushedEvents
	w.extra.flushedEvents = w.body.Events()
	return w.extra.flushedEvents > earlier || w.body.Done() && w.countsFlushes
}

// confirmAudio records the first bytes of audio as a chunk, once it is clear that they were not all.
func (w *Watcher) confirmAudio(now time.Duration) {
	first := w.extra.firstAudio
	if !w.countsFlushes && w.extra.hasAudio && now-first >= audioSpread {
		w.countsFlushes = true
		w.record(stream.Chunks{Answer: 1}, first, first)
	}
}

// record gives the request the chunks of a flush that lasted from began to now.
func (w *Watcher) record(chunks stream.Chunks, began, now time.Duration) {
	if !w.isCall() && w.relay.Waits() {
		w.relay.Released(w.timeAt(began))
	}
	for i := range chunks.Reasoning + chunks.Answer {
		if !w.isCall() {
			w.request.InferChunkAfter(now, i >= chunks.Reasoning)
		} else {
			w.extra.call.chunk(w.timeAt(now), i >= chunks.Reasoning)
		}
	}
	if !w.hasChunk {
		w.hasChunk = true
		w.request.Infer(span.Inferred{Model: w.summary().Model}) // for the list of requests in flight
	}
}

// noteDelivery takes all that was written to have reached the reader, unless that has gone.
func (w *Watcher) noteDelivery() {
	if !w.readerGone {
		w.delivered = w.passed == w.length || w.body != nil && w.body.Complete()
	}
}

// streaming reports whether the body comes piece by piece, from a model or not.
func (w *Watcher) streaming() bool {
	return w.media.IsStream() || w.body != nil && w.body.Streamed() || w.countsFlushes || w.media == stream.Audio
}
