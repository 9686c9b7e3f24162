// Package watch follows one response and fills in its request: chunks, tokens, model, the engine's
// stages and the outcome. Its Watcher is that of latencystream, and latencyhttp drives the same one.
package watch

import (
	"context"
	"strings"
	"sync"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/span"
)

// A Recorder starts requests.
type Recorder interface {
	hop.Starter
	Start(ctx context.Context, op string) (context.Context, *span.Request)
}

// Settings say how responses are read. latencystream.Config documents them.
type Settings struct {
	Format        func([]byte) stream.Custom
	ChunkPerFlush bool
	SkipBody      bool
	Statuses      map[int]span.Outcome
}

// A Monitor holds what the Watchers of one server or client share.
type Monitor struct {
	rec      Recorder
	settings Settings

	mu     sync.RWMutex
	models map[string]string // the name that the server answered with, by the one that was asked for
}

// NewMonitor returns a Monitor.
func NewMonitor(rec Recorder, settings Settings) *Monitor {
	return &Monitor{rec: rec, settings: settings}
}

// Start begins a served request, and returns its context and its Watcher.
func (m *Monitor) Start(ctx context.Context, op string) (context.Context, *Watcher) {
	w, relay := new(Watcher), &hop.Relay{Context: ctx}
	ctx, request := m.rec.Start(relay, op)
	w.Serve(ctx, request, m, relay)
	return ctx, w
}

// StartCall begins a call, and returns its context and its Watcher.
func (m *Monitor) StartCall(ctx context.Context, op string) (context.Context, *Watcher) {
	w := new(Watcher)
	return w.Call(ctx, m, op), w
}

func (m *Monitor) outcomeOf(status int) span.Outcome {
	if o, ok := m.settings.Statuses[status]; ok {
		return o
	}
	return outcome.OfStatus(status)
}

// maxModels bounds the names that are remembered, since a server may answer with any name that it is sent.
const maxModels = 256

// model returns the model of a request that asked for one name and was answered with another, or with
// none. A client can send anything, so its name counts only once the server has answered with it, or
// with a longer form such as a dated version.
func (m *Monitor) model(asked, answered string) string {
	if asked == "" {
		return answered
	}
	m.mu.RLock()
	known := m.models[asked]
	m.mu.RUnlock()
	if answered == "" {
		return known
	}
	if known != answered && strings.HasPrefix(answered, asked) {
		m.remember(asked, answered)
	}
	return answered
}

// remember notes the name with which the server answered. If there is no room, an arbitrary name gives way.
func (m *Monitor) remember(asked, answered string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.models == nil {
		m.models = map[string]string{}
	}
	for other := range m.models { // a busy model that is dropped comes back with its next answer
		if len(m.models) < maxModels {
			break
		}
		delete(m.models, other)
	}
	m.models[asked] = answered
}
