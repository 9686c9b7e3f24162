package latency

import (
	"slices"
	"sync/atomic"

	"github.com/inferlat/inferlat/span"
)

// An alertTap passes requests on to watchers, which are made after their Recorder.
type alertTap struct {
	sinks atomic.Pointer[[]span.LiveSink]
}

func (t *alertTap) attach(sink span.LiveSink) {
	for {
		old, sinks := t.sinks.Load(), []span.LiveSink{sink}
		if old != nil {
			sinks = slices.Concat(*old, sinks)
		}
		if t.sinks.CompareAndSwap(old, &sinks) {
			return
		}
	}
}

func (t *alertTap) each(call func(span.LiveSink, *span.Record), rec *span.Record) {
	if sinks := t.sinks.Load(); sinks != nil {
		for _, sink := range *sinks {
			call(sink, rec)
		}
	}
}

func (t *alertTap) Started(rec *span.Record) { t.each(span.LiveSink.Started, rec) }
func (t *alertTap) Ended(rec *span.Record)   { t.each(span.LiveSink.Ended, rec) }
func (t *alertTap) Observe(rec *span.Record) { t.each(span.LiveSink.Observe, rec) }
