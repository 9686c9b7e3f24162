package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/internal/gatemark"
	"github.com/inferlat/inferlat/span"
)

// maxBody bounds what is held in memory: a gated request's body, and the answer to a deferred request.
const maxBody = 8 << 20

func newGate(cfg config) (*admit.Gate, error) {
	settings := admit.Config{
		Slots: cfg.slots.fixed, Queue: cfg.queue,
		Tiers: cfg.waits.tiers(), DeferredWait: cfg.waits[deferredWait], ScaleWaits: cfg.scaleWaits,
	}
	if cfg.slots.auto {
		settings.Slots, settings.Objectives = cfg.maxSlots, cfg.objectives
	}
	if cfg.set["queue"] && cfg.queue == 0 {
		settings.Queue = -1 // In admit.Config, 0 asks for the default and -1 for no queue.
	}
	gate, err := admit.New(settings)
	if err != nil {
		return nil, fmt.Errorf("-slots %v: %w", &cfg.slots, err)
	}
	return gate, nil
}

// gatedHandlers returns the handler of model requests behind the gate, and that of the progress
// URLs of those that it defers.
func (g *gateway) gatedHandlers(calls http.RoundTripper) (model, progress http.Handler) {
	upstream := g.proxy(g.upstream, calls)
	jobs := newJobs(g.withTimeout(g.proxy(g.upstream, g.measuredTransport(jobTransport{g.transport}))))
	options := []admit.HandlerOption{admit.WithTier(g.tierOf), admit.WithDeferral(jobs.prepare), admit.WithRetriesApart()}
	if g.deferOnRequest {
		options = append(options, admit.WithDeferralOnRequest())
	}
	if g.fallback != nil {
		options = append(options, admit.WithFallback(g.proxy(g.fallback, calls)))
	}
	return readBody(g.gate.Handler(upstream, options...)), jobs
}

// A jobTransport marks the calls of deferred jobs.
type jobTransport struct{ http.RoundTripper }

func (t jobTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	span.FromContext(r.Context()).SetLabel(jobLabel, "true")
	return t.RoundTripper.RoundTrip(r)
}

func (g *gateway) tierOf(r *http.Request) string {
	if tier := r.Header.Get(g.tierHeader); isTier(tier) {
		return tier
	}
	return g.tier
}

// readBody reads the whole request before it calls next. That way a slow upload holds no slot,
// net/http notices a client that leaves while it is queued, and a deferred request can be sent later.
func readBody(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upload := span.Time(r.Context(), span.Network)
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		upload.End()
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			writeError(w, http.StatusRequestEntityTooLarge, "the request is over 8 MiB")
			return
		}
		if err != nil {
			writeError(w, http.StatusBadRequest, "the request's body was cut short")
			return
		}
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.ContentLength = int64(len(body))
		r.TransferEncoding = nil
		r.Header.Del("Expect")
		next.ServeHTTP(w, r)
	})
}

// warnOfDefaults logs a warning if the gate has limits that nobody chose. The defaults suit answers of
// under a second, and a model that batches long answers holds far more than they let through.
func (g *gateway) warnOfDefaults() {
	chosen := g.slots.auto || g.set["slots"] && (g.set["wait"] || g.scaleWaits)
	if g.gate == nil || g.simulated || chosen {
		return
	}
	g.log.Warn("requests will be turned away "+g.sheddingCondition(), "remedy", g.remedy())
}

// warnOfShedding is a sink that logs a warning for the first request that the gate keeps from the upstream.
func (g *gateway) warnOfShedding(rec *span.Record) {
	if g.gate == nil || g.hasShed.Load() {
		return
	}
	refused := errors.Is(rec.Err, admit.ErrFull) || errors.Is(rec.Err, admit.ErrExpired)
	if !refused && !gatemark.WasDiverted(rec.Class) {
		return
	}
	warned := g.hasShed.Swap(true)
	if !warned {
		g.log.Warn("the gate has begun to turn requests away, as it does "+g.sheddingCondition(), "remedy", g.remedy())
	}
}

// sheddingCondition says, for a warning, when the gate turns a request away.
func (g *gateway) sheddingCondition() string {
	if g.slots.auto {
		return "when more would miss the objectives"
	}
	wait := g.waits.of(g.tier).String()
	if g.scaleWaits {
		wait += " for each second that a request takes"
	}
	return fmt.Sprintf("when %d are running and none ends within %s, or the queue is full", g.slots.fixed, wait)
}

func (g *gateway) remedy() string {
	if g.slots.auto {
		return "add capacity, or raise -budget (or those of -objectives), -wait or -queue"
	}
	return "if the upstream holds more, raise -slots, -wait or -queue; -slots auto finds the limit, and -slots 0 only measures"
}
