package latency

import (
	"slices"
	"sync/atomic"

	"github.com/inferlat/inferlat/span"
)

// alertSinks passes requests on to alert watchers. Those are made after their Recorder, so they cannot be
// among the sinks of its Tracer.
type alertSinks struct {
	sinks atomic.Pointer[[]span.LiveSink]
}

func (t *alertSinks) attach(sink span.LiveSink) {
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

func (t *alertSinks) each(call func(span.LiveSink, *span.Record), rec *span.Record) {
	if sinks := t.sinks.Load(); sinks != nil {
		for _, sink := range *sinks {
			call(sink, rec)
		}
	}
}

func (t *alertSinks) Started(rec *span.Record) { t.each(span.LiveSink.Started, rec) }
func (t *alertSinks) Ended(rec *span.Record)   { t.each(span.LiveSink.Ended, rec) }
func (t *alertSinks) Observe(rec *span.Record) { t.each(span.LiveSink.Observe, rec) }
