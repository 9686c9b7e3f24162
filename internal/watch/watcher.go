package watch

import (
	"bytes"
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/span"
)

const serverTiming = "Server-Timing"

// A Watcher follows one response. Set it up with Serve or Call. Any number of goroutines may then
// use it, and after End nothing has any effect.
//
// Middleware allocates one for each request, so what few requests need is behind a pointer.
type Watcher struct {
	monitor *Monitor
	ctx     context.Context // of the request
	request *span.Request
	relay   *hop.Relay // nil for a call

	mu       sync.Mutex     // never held during I/O
	body     *stream.Reader // nil until there are bytes worth reading
	extra    *extra         // nil until needed; a call always has one
	length   int64          // of the body as declared, or -1
	passed   int64          // how many bytes of the body have come
	status   int32          // 0 until Begin
	media    stream.Media
	encoding stream.Encoding
	method   method

	unflushed     bool // bytes have been written since the last flush
	hasChunk      bool // a chunk has been recorded
	countsFlushes bool // flushes are being counted as chunks
	delivered     bool // the reader has the whole body, or all of it up to a model's end marker
	readerGone    bool // nothing reaches the reader any more
	ended         bool
}

// extra is the part of a Watcher that most served requests do without.
type extra struct {
	call    *callState      // nil for a served request
	figures *stream.Figures // from the response's headers
	report  hop.Report      // from the response's Server-Timing
	prompt  *stream.Prompt

	interrupted  bool
	cause        outcome.Verdict // what interrupted the response
	verdictAtCut outcome.Verdict // the verdict on the response as it stood then

	flushedEvents int // how many events had been read at the last flush that was counted
	hasAudio      bool
	firstAudio    time.Duration // when the first bytes of audio were flushed
}

func (w *Watcher) ensureExtra() *extra {
	if w.extra == nil {
		w.extra = new(extra)
	}
	return w.extra
}

// isCall reports whether this process reads the response, rather than serves it.
func (w *Watcher) isCall() bool { return w.relay == nil }

// Serve sets w up for a served request and its context, which were started from relay.
func (w *Watcher) Serve(ctx context.Context, request *span.Request, m *Monitor, relay *hop.Relay) {
	w.monitor, w.ctx = m, ctx
	w.relay, w.request = relay, request
}

// Request returns the request that w fills in.
func (w *Watcher) Request() *span.Request { return w.request }

// Elapsed returns the time since the request began. Every time that w is given counts from then.
func (w *Watcher) Elapsed() time.Duration { return time.Since(w.request.Started()) }

func (w *Watcher) timeAt(elapsed time.Duration) time.Time { return w.request.Started().Add(elapsed) }

// Blocked notes a write to the client that lasted from began to now. It is called for every flush, and
// is short enough to be inlined.
func (w *Watcher) Blocked(began, now time.Duration) {
	if now-began >= hop.ShortestWait {
		w.noteBlocked(began, now)
	}
}

func (w *Watcher) noteBlocked(began, now time.Duration) {
	w.relay.Blocked(w.timeAt(began), w.timeAt(now))
}

// Begin takes the response's status and headers, and reports whether it used them. It does not if the
// response has begun or ended already.
func (w *Watcher) Begin(status int, header stream.Header) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.status != 0 {
		return false
	}
	if w.ended {
		w.request.Note(span.AfterEnd)
		return false
	}
	w.begin(status, header)
	return true
}

func (w *Watcher) begin(status int, header stream.Header) {
	const noContent, notModified = 204, 304
	if status <= 0 || status > 999 {
		status = 200
	}
	w.status, w.length = int32(status), -1
	if w.method == methodHead || status < 200 || status == noContent || status == notModified {
		w.length = 0
	} else {
		w.media = stream.Untyped
	}
	if len(header) > 0 {
		w.readHeader(header)
	}
	if w.isCall() {
		w.answered()
	}
}

func (w *Watcher) readHeader(h stream.Header) {
	figures := h.Figures()
	if figures != nil {
		w.ensureExtra().figures = figures
	}
	if timing := h[serverTiming]; len(timing) > 0 {
		w.ensureExtra().report = hop.ParseTiming(timing)
	}
	if w.length == 0 {
		return
	}
	w.media = stream.MediaOf(h.First("Content-Type"))
	w.encoding = stream.EncodingOf(h.First("Content-Encoding"))
	if declared := h.First("Content-Length"); declared != "" {
		n, err := strconv.ParseInt(declared, 10, 64)
		if err == nil && n >= 0 {
			w.length = n
		}
	}
	if w.media == stream.Audio && w.length >= 0 { // a file, which was whole before it was sent
		w.media = stream.Opaque
	}
	w.readGRPCStatus(h)
}

func (w *Watcher) readGRPCStatus(h stream.Header) {
	if w.media < stream.GRPC || w.monitor.settings.SkipBody {
		return
	}
	for _, key := range [...]string{"Grpc-Status", "Trailer:Grpc-Status"} { // a server may set a trailer under either
		if status := h.First(key); status != "" {
			w.ensureBody().GRPCStatus(status)
		}
	}
}

// Length returns the length of the body that has begun, or -1 if that is not known.
func (w *Watcher) Length() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.length
}

func (w *Watcher) ensureBody() *stream.Reader {
	if w.body == nil {
		w.body = stream.NewReader(w.media, w.encoding, w.monitor.settings.Format)
	}
	return w.body
}

// Write takes bytes of the body that may still wait in a buffer. It reports whether the body comes
// piece by piece, from a model or not.
func (w *Watcher) Write(p []byte) (streaming bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.write(p)
}

func (w *Watcher) write(p []byte) (streaming bool) {
	if w.ended || len(p) == 0 {
		return w.streaming()
	}
	if w.status == 0 {
		w.begin(0, nil)
	}
	w.passed += int64(len(p))
	w.unflushed = true
	switch {
	case w.body != nil:
		w.body.Feed(p)
	case w.monitor.settings.SkipBody:
	case w.media == stream.Untyped && w.monitor.settings.ChunkPerFlush && !startsLikeData(p):
		w.media = stream.Opaque
	case w.media.WorthReading(p, w.encoding):
		w.ensureBody().Feed(p)
	case w.media != stream.Audio:
		w.media = stream.Opaque
	}
	if w.streaming() {
		return true
	}
	w.noteDelivery() // a client can read a document and leave before anyone flushes
	return false
}

// startsLikeData tells a body without a type from prose, whose first word may begin as a field's name does.
func startsLikeData(p []byte) bool {
	return p[0] == '{' || bytes.HasPrefix(p, []byte("data:")) || bytes.HasPrefix(p, []byte("event:"))
}

// Skip counts bytes of the body that passed unseen.
func (w *Watcher) Skip(n int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.passed += n
	w.noteDelivery()
}

// Message takes one whole event that has reached its reader.
func (w *Watcher) Message(p []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return
	}
	if w.status == 0 {
		w.begin(0, nil)
	}
	w.passed += int64(len(p))
	w.media = stream.Lines
	w.unflushed = len(p) > 0
	if !w.monitor.settings.SkipBody {
		w.ensureBody().Message(p)
	}
	now := w.Elapsed()
	w.flush(now, now)
}

// Pass is Write and Flush for bytes that reach their reader now.
func (w *Watcher) Pass(p []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	streaming := w.write(p)
	if streaming || w.monitor.settings.ChunkPerFlush {
		now := w.Elapsed()
		w.flush(now, now)
	}
}

// Progress returns how many bytes have passed, and whether the rest of the body can pass unseen.
func (w *Watcher) Progress() (passed int64, unwatched bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	settings := &w.monitor.settings
	done := w.media == stream.Opaque || w.body != nil && w.body.Done() || settings.SkipBody && w.media != stream.Audio
	return w.passed, w.status != 0 && done && (!settings.ChunkPerFlush || w.length >= 0)
}

// RequestBody takes a piece of the request's body, for an estimate of its tokens and for its model.
func (w *Watcher) RequestBody(p []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return
	}
	x := w.ensureExtra()
	if x.prompt == nil {
		x.prompt = new(stream.Prompt)
	}
	completed := x.prompt.Feed(p)
	if completed { // now, so that the request has its budget while it is in flight
		model := w.monitor.model(x.prompt.Model(), "")
		w.request.Infer(span.Inferred{InputTokens: x.prompt.Tokens(), InputEstimated: true, Model: model})
	}
}

// summary returns what the body and the headers have said so far.
func (w *Watcher) summary() (s stream.Summary) {
	if w.body != nil {
		s = w.body.Summary()
	}
	if w.extra != nil {
		s = s.With(w.extra.figures)
	}
	return s
}
