// Package nested marks a context that belongs to a served request but does not carry it. A call that is
// made with such a context counts as a nested call, and so stays out of the rates.
package nested

import "context"

type key struct{}

// With returns ctx with the mark.
func With(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, key{}) }

// In reports whether ctx has the mark.
func In(ctx context.Context) bool { return ctx.Value(key{}) != nil }
