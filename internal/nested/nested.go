// Package nested marks a context whose calls belong to some served request, though it does not carry that request.
package nested

import "context"

type key struct{}

// With returns ctx with the mark.
func With(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, key{}) }

// In reports whether ctx has the mark.
func In(ctx context.Context) bool { return ctx.Value(key{}) != nil }
