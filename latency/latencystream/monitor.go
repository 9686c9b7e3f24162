package latencystream

import (
	"cmp"
	"context"
	"maps"

	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/internal/watch"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// Config says how responses are read. The zero value suits the known model APIs.
type Config struct {
	// Format reads a format of your own. It gets the data of each server-sent event, each JSON line,
	// each message and each JSON document. If it returns the zero Event, the known formats are tried.
	// It may be called from many goroutines, and must not keep or change the bytes. A JSON object over
	// 16 KiB comes with its long strings and arrays cut short, and other data of that size with its
	// end cut off. If it panics, the response is marked as unread.
	Format func(data []byte) Event

	// ChunkPerFlush counts each flush as a chunk, for a stream of plain text or of another format
	// that is not known. On the reading side, each read is a flush. Half an event or a comment is no
	// chunk. It does not apply to a response that is in a known format, has a Content-Length or has
	// a status of 300 or more.
	ChunkPerFlush bool

	// SkipBody turns reading off. A response is then judged by its status and its total time, and
	// has the chunks and tokens that the handler or ChunkPerFlush gives it.
	SkipBody bool

	// Statuses overrides the outcomes of HTTP statuses. By default 408 is a timeout, 429 is rejected,
	// any other 4xx is invalid and 5xx is an error. For example, a client counts a revoked key as its
	// own failure with {401: span.Error}.
	Statuses map[int]span.Outcome
}

// An Event is what [Config.Format] has found in one event. A zero field says nothing.
type Event struct {
	// Chunk says that the event holds generated output. It also marks the response as a stream, which
	// then needs Done or MayEnd. Format gets whole JSON documents too, so set Chunk only for what is
	// certainly an event of your stream.
	Chunk bool

	// Reasoning says that the chunk's output is reasoning, and not the answer.
	Reasoning bool

	// Done marks the last event. A stream that ends without one is truncated. Output after Done begins
	// another model call, and the calls' tokens add up.
	Done bool

	// MayEnd is for a format that has no end marker. It says that the stream is whole wherever it
	// ends, as long as that is between two events.
	MayEnd bool

	// Model is the name of the model that answers. The first one that is given counts.
	Model string

	// The token counts are totals so far, not increments. CachedTokens is part of InputTokens.
	InputTokens, CachedTokens, OutputTokens int

	// Outcome fails the request if it is anything but [span.OK].
	Outcome span.Outcome
}

// A Monitor starts Watchers. Make one with [New] for a server or a client, and use it from any
// number of goroutines.
type Monitor watch.Monitor

// New returns a Monitor that records to rec. With a nil rec its Watchers record nothing.
func New(rec *latency.Recorder, cfg Config) *Monitor {
	settings := watch.Settings{ChunkPerFlush: cfg.ChunkPerFlush, SkipBody: cfg.SkipBody, Statuses: maps.Clone(cfg.Statuses)}
	if cfg.Format != nil {
		settings.Format = func(data []byte) stream.Custom { return stream.Custom(cfg.Format(data)) }
	}
	return (*Monitor)(watch.NewMonitor(rec, settings))
}

// Start begins a request that this process serves, and returns a context that carries it. op names
// the request's series, such as "chat" or a route's pattern. The caller must end the Watcher.
func (m *Monitor) Start(ctx context.Context, op string) (context.Context, *Watcher) {
	ctx, w := (*watch.Monitor)(m).Start(cmp.Or(ctx, context.Background()), op)
	return ctx, (*Watcher)(w)
}

// StartCall is [Monitor.Start] for a request that this process sends. Inside another request the call
// is also an "upstream" stage of that one, with the times that the server reports under it.
// The call lasts until its Watcher is ended, also if ctx ends first.
func (m *Monitor) StartCall(ctx context.Context, op string) (context.Context, *Watcher) {
	ctx, w := (*watch.Monitor)(m).StartCall(cmp.Or(ctx, context.Background()), op)
	return ctx, (*Watcher)(w)
}
