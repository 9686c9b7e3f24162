package latencyhttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"time"
)

// This file works out what a server does to a request without telling its handler.

var (
	errShutdown      = errors.New("latencyhttp: the server canceled its base context")
	errWriteDeadline = fmt.Errorf("latencyhttp: the server's write deadline passed: %w", os.ErrDeadlineExceeded)
)

// deadlineSlack covers the time from when the server sets a request's deadline to when the middleware starts.
const deadlineSlack = 2 * time.Millisecond

// noteWriteTimeout takes the write deadline from the server's WriteTimeout.
func (x *exchange) noteWriteTimeout() {
	if server, ok := x.Context.Value(http.ServerContextKey).(*http.Server); ok && server.WriteTimeout > 0 {
		x.writeDeadline.Store(new(x.watcher.Request().Now().Add(server.WriteTimeout)))
	}
}

func (x *exchange) setWriteDeadline(t time.Time) {
	if t.IsZero() {
		x.writeDeadline.Store(nil)
	} else {
		x.writeDeadline.Store(&t)
	}
}

func (x *exchange) pastWriteDeadline(slack time.Duration) bool {
	deadline := x.writeDeadline.Load()
	return deadline != nil && time.Until(*deadline) < slack
}

// sentAt notes a flush that succeeded. One after the deadline shows that outer middleware has moved it.
func (x *exchange) sentAt(began time.Duration, deadline time.Time) {
	if began > deadline.Sub(x.watcher.Request().Started())+deadlineSlack {
		x.writeDeadline.Store(nil)
	}
}

// baseContextEnded reports whether a request's context was canceled through the server's
// BaseContext, and not because the client left. Both give the same error, and net/http offers no way
// to tell them apart. So this climbs the standard library's contexts, which each embed their parent,
// to the topmost that has the server: that one depends on the base context alone.
func baseContextEnded(ctx context.Context) bool {
	server, _ := ctx.Value(http.ServerContextKey).(*http.Server)
	if server == nil || server.BaseContext == nil {
		return false
	}
	for range 1000 {
		parent := parentOf(ctx)
		if parent == nil {
			return false
		}
		if parent.Value(http.ServerContextKey) == nil {
			return ctx.Err() != nil
		}
		ctx = parent
	}
	return false
}

// parentOf returns the context that ctx embeds, or nil.
func parentOf(ctx context.Context) context.Context {
	v := reflect.Indirect(reflect.ValueOf(ctx))
	if v.Kind() != reflect.Struct {
		return nil
	}
	field, ok := v.Type().FieldByName("Context")
	if !ok {
		return nil
	}
	embedded, err := v.FieldByIndexErr(field.Index)
	if err != nil || !embedded.CanInterface() {
		return nil
	}
	parent, _ := embedded.Interface().(context.Context)
	return parent
}

// isFromFasthttp reports whether r is fasthttp's stand-in for a request, whose context is its RequestCtx.
// Fiber runs net/http middleware with one around an empty handler, and the real handler only afterwards.
func isFromFasthttp(r *http.Request) bool {
	_, ok := r.Context().(interface{ ConnRequestNum() uint64 })
	return ok
}
