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
	underWay := w.chunked && w.body != nil && !w.gone && !w.ended
	if underWay && w.relay != nil && !w.relay.Waits() && w.body.HasOneAnswer() {
		w.body.Take()
		w.unflushed = false
		w.delivered = w.passed == w.length || w.body.Complete()
		w.request.InferChunkAfter(now, true)
	} else {
		w.flush(began, now)
	}
	w.mu.Unlock()
}

func (w *Watcher) flush(began, now time.Duration) {
	if w.ended {
		return
	}
	var chunks stream.Chunks
	if w.body != nil {
		chunks = w.body.Take()
	}
	if chunks == (stream.Chunks{}) && w.unflushed && w.countsFlush(now) {
		w.byFlush, chunks.Answer = true, 1
	}
	if w.unflushed && !w.chunked && w.isOtherOutput() {
		w.request.InferOutput(w.timeAt(now))
	}
	w.unflushed = false
	w.noteDelivery()
	switch {
	case chunks == stream.Chunks{}:
	case !w.gone:
		w.record(chunks, began, now)
	case w.extra.cut.Outcome == span.OK: // the reader left after one model call, and missed the next
		w.extra.cut = w.extra.cause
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

// countsFlush reports whether the bytes that are sent now are a chunk, whatever is in them.
func (w *Watcher) countsFlush(now time.Duration) bool {
	if w.status >= 300 || w.body != nil && w.body.Known() {
		return false
	}
	if w.monitor.settings.ChunkPerFlush {
		return (w.length < 0 || w.media == stream.Lines) && w.flushHasData()
	}
	if w.media != stream.Audio || w.gone {
		return false
	}
	if !w.more().hasAudio {
		w.extra.hasAudio, w.extra.firstAudio = true, now
	}
	w.confirmAudio(now)
	return w.byFlush
}

// flushHasData reports whether a flush can be told from the start of a known format: it completes an
// event, and not just half of one or a comment, or the body is in no framing that has events.
func (w *Watcher) flushHasData() bool {
	if w.body == nil || w.body.Done() && w.body.Events() == 0 {
		return true
	}
	earlier := w.more().flushedEvents
	w.extra.flushedEvents = w.body.Events()
	return w.extra.flushedEvents > earlier || w.body.Done() && w.byFlush
}

// confirmAudio records the first bytes of audio as a chunk, once it is clear that they were not all.
func (w *Watcher) confirmAudio(now time.Duration) {
	if first := w.extra.firstAudio; !w.byFlush && w.extra.hasAudio && now-first >= audioSpread {
		w.byFlush = true
		w.record(stream.Chunks{Answer: 1}, first, first)
	}
}

func (w *Watcher) record(chunks stream.Chunks, began, now time.Duration) {
	if w.relay != nil && w.relay.Waits() {
		w.relay.Released(w.timeAt(began))
	}
	for i := range chunks.Reasoning + chunks.Answer {
		if w.relay != nil {
			w.request.InferChunkAfter(now, i >= chunks.Reasoning)
		} else {
			w.extra.call.chunk(w.timeAt(now), i >= chunks.Reasoning)
		}
	}
	if !w.chunked {
		w.chunked = true
		w.request.Infer(span.Inferred{Model: w.summary().Model}) // for the list of requests in flight
	}
}

func (w *Watcher) noteDelivery() {
	if !w.gone {
		w.delivered = w.passed == w.length || w.body != nil && w.body.Complete()
	}
}

func (w *Watcher) streaming() bool {
	return w.media.IsStream() || w.body != nil && w.body.Streamed() || w.byFlush || w.media == stream.Audio
}
