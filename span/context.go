package span

import (
	"context"
	"fmt"
	"time"
)

type contextKey struct{}

// FromContext returns the innermost request in ctx, or nil if there is none.
func FromContext(ctx context.Context) *Request {
	if s := stageIn(ctx); s != nil {
		return s.request
	}
	return nil
}

func stageIn(ctx context.Context) *Stage {
	if c, ok := ctx.(*stageContext); ok {
		return (*Stage)(c)
	}
	if ctx == nil {
		return nil
	}
	c, _ := ctx.Value(contextKey{}).(*stageContext)
	return (*Stage)(c)
}

// context returns parent, which s was begun from, with s in it.
func (s *Stage) context(parent context.Context) context.Context {
	if s == nil {
		return parent
	}
	if _, unchanged := parent.(*stageContext); unchanged {
		return (*stageContext)(s)
	}
	return context.WithValue(parent, contextKey{}, (*stageContext)(s))
}

// A stageContext is a Stage that acts as a context: the one that its request was started from, with the
// stage added. That saves the allocation of context.WithValue. It only works while nothing else has been
// added to the context, so a traced request, whose stages each add a span, does not use it directly.
type stageContext Stage

func (c *stageContext) Deadline() (time.Time, bool) { return c.request.ctx.Deadline() }
func (c *stageContext) Done() <-chan struct{}       { return c.request.ctx.Done() }
func (c *stageContext) Err() error                  { return c.request.ctx.Err() }

func (c *stageContext) Value(key any) any {
	if _, ok := key.(contextKey); ok {
		return c
	}
	return c.request.ctx.Value(key)
}

// String keeps fmt from reading the request's fields, which other goroutines may be changing.
func (c *stageContext) String() string {
	if s, ok := c.request.ctx.(fmt.Stringer); ok {
		return s.String() + ".WithStage"
	}
	return fmt.Sprintf("%T.WithStage", c.request.ctx)
}
