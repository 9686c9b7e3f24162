package admit

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/gatemark"
	"github.com/inferlat/inferlat/span"
)

// The headers that [Gate.Handler] adds to a response, besides Retry-After.
const (
	HeaderEstimatedWait = "X-Estimated-Wait-Ms" // on queued, deferred and refused requests
	HeaderPosition      = "X-Queue-Position"    // on queued and deferred requests, when they joined
	HeaderDegraded      = "X-Degraded"          // "true" when the fallback answered
)

// HandlerOption adjusts [Gate.Handler].
type HandlerOption func(*handler)

// WithTier names each request's tier. Without it, all are in the lowest. Choose from something
// that you have verified, such as the account: a client could put anything in a header.
func WithTier(tier func(*http.Request) string) HandlerOption {
	return func(h *handler) { h.tier = tier }
}

// WithFallback sets the handler for requests that their tier degrades.
func WithFallback(fallback http.Handler) HandlerOption {
	return func(h *handler) { h.fallback = fallback }
}

// WithDeferral lets a tier defer requests. prepare turns a request into a [Job], copying what it
// needs, since the request and its body end with the 202 that the client gets. It may keep the
// ticket, to report the job's position. If it returns an error, the request is refused.
func WithDeferral(prepare func(*http.Request, *Ticket) (Job, error)) HandlerOption {
	return func(h *handler) { h.prepare = prepare }
}

// WithDeferralOnRequest limits [WithDeferral] to requests with the header "Prefer: respond-async"
// (RFC 7240). Any other request that its tier would defer is refused. Use it for clients with a model
// SDK, which would take the 202 for an empty answer.
func WithDeferralOnRequest() HandlerOption {
	return func(h *handler) { h.deferOnRequest = true }
}

// WithRetriesApart gives a request that the client's SDK marks as a retry a class of its own, such as
// "P1/retry", so that it can be told from new demand. The SDKs of OpenAI and Anthropic send the mark,
// X-Stainless-Retry-Count. A retry waits and runs like any other request of its tier.
func WithRetriesApart() HandlerOption {
	return func(h *handler) { h.retriesApart = true }
}

// WithQueueHook calls queued for each request that has to wait, before it does. The hook may keep
// the ticket, to answer queries about its position, and must not block.
func WithQueueHook(queued func(*http.Request, *Ticket)) HandlerOption {
	return func(h *handler) { h.queued = queued }
}

// Job is the deferred form of an HTTP request.
type Job struct {
	Run      func(context.Context) error // required; runs later, as described at Work.Done
	Done     func(error)                 // called once, also if the job is refused; may be nil
	Location string                      // where the client can follow it; may be empty
}

// Handler lets requests through to next as slots allow, and answers a refusal with 503 and
// Retry-After. Put it inside latencyhttp.Handler, so that the wait is measured, and around model
// routes only, so that probes and scrapes never queue.
func (g *Gate) Handler(next http.Handler, opts ...HandlerOption) http.Handler {
	h := &handler{gate: g, next: next}
	for _, opt := range opts {
		if opt != nil {
			opt(h)
		}
	}
	return h
}

type handler struct {
	gate           *Gate
	next, fallback http.Handler
	tier           func(*http.Request) string
	prepare        func(*http.Request, *Ticket) (Job, error)
	queued         func(*http.Request, *Ticket)
	deferOnRequest bool
	retriesApart   bool
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	var tier string
	if h.tier != nil {
		tier = h.tier(r)
	}
	t := h.gate.Enter(ctx, tier)
	defer t.Release()
	if h.retriesApart && isRetry(r) {
		t.class += gatemark.RetrySuffix
		span.FromContext(ctx).SetClass(t.class)
	}
	queued := setQueueHeaders(w.Header(), t)
	if queued && h.queued != nil {
		h.queued(r, t)
	}

	err := t.wait()
	switch {
	case err == nil:
		h.next.ServeHTTP(w, r)
	case t.callsFor(Degrade, err) && h.fallback != nil:
		w.Header().Set(HeaderDegraded, "true")
		t.degrade(ctx, func() { h.fallback.ServeHTTP(w, r) })
	case t.callsFor(Defer, err) && h.prepare != nil && (!h.deferOnRequest || prefersAsync(r)):
		h.postpone(w, r, t, err)
	default:
		refuse(w, r, err)
	}
}

func isRetry(r *http.Request) bool {
	count, err := strconv.Atoi(r.Header.Get("X-Stainless-Retry-Count"))
	return err == nil && count > 0
}

// prefersAsync reports whether respond-async is among a request's preferences.
func prefersAsync(r *http.Request) bool {
	for _, line := range r.Header.Values("Prefer") {
		for preference := range strings.SplitSeq(line, ",") {
			name, _, _ := strings.Cut(preference, ";")
			if strings.EqualFold(strings.TrimSpace(name), respondAsync) {
				return true
			}
		}
	}
	return false
}

const respondAsync = "respond-async"

// postpone answers a request whose wait is over, with a 202 if it can be deferred.
func (h *handler) postpone(w http.ResponseWriter, r *http.Request, t *Ticket, expired error) {
	job, err := h.prepare(r, t)
	if err != nil {
		refuse(w, r, errors.Join(expired, err))
		return
	}
	if job.Done == nil {
		job.Done = func(error) {}
	}
	if err := t.postpone(job.Run, job.Done); err != nil {
		job.Done(err)
		refuse(w, r, err)
		return
	}
	w.Header().Del(HeaderPosition)
	w.Header().Set(HeaderEstimatedWait, "0")
	setQueueHeaders(w.Header(), t)
	if h.deferOnRequest {
		w.Header().Set("Preference-Applied", respondAsync)
	}
	if job.Location != "" {
		w.Header().Set("Location", job.Location)
	}
	writeJSON(w, http.StatusAccepted, responseBody{Status: "deferred", Location: job.Location})
}

// setQueueHeaders gives the client a ticket's position and estimated wait, and reports whether it is waiting.
func setQueueHeaders(header http.Header, t *Ticket) bool {
	position, wait := t.positionAndWait()
	if position > 0 {
		header.Set(HeaderPosition, strconv.Itoa(position))
		header.Set(HeaderEstimatedWait, formatCeil(wait, time.Millisecond))
	}
	return position > 0
}

// refuse answers in the shape of OpenAI's errors, which model clients show to their users.
// The text of any error but a RefusedError is kept from the client.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	span.FromContext(r.Context()).Fail(err)
	message, wait := "admit: the request ended while it waited", time.Duration(0)
	if refusal, ok := errors.AsType[*RefusedError](err); ok {
		message, wait = refusal.Error(), refusal.EstimatedWait
	}
	w.Header().Del(HeaderPosition)
	w.Header().Set(HeaderEstimatedWait, formatCeil(wait, time.Millisecond))
	w.Header().Set("Retry-After", formatCeil(max(wait, time.Second), time.Second))
	writeJSON(w, http.StatusServiceUnavailable, responseBody{Error: errorBody{Message: message, Type: "overloaded_error"}})
}

// responseBody is the JSON that the gate answers a deferred or a refused request with.
type responseBody struct {
	Status   string    `json:"status,omitempty"`
	Location string    `json:"location,omitempty"`
	Error    errorBody `json:"error,omitzero"`
}

type errorBody struct {
	Message string `json:"message"`
	Type    string `json:"type"`
}

func writeJSON(w http.ResponseWriter, status int, body responseBody) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

// formatCeil formats d as a whole number of units, rounded up.
func formatCeil(d, unit time.Duration) string { return strconv.FormatInt(int64((d+unit-1)/unit), 10) }
