package span

import "context"

// StartCall begins a call inside the request in ctx, as that request's [Tracer.StartCall] does. It is for
// code that has a context but no Tracer, and works even if the request has ended. Outside a request it
// returns ctx and nil.
func StartCall(ctx context.Context, op string) (context.Context, *Request) {
	outer := FromContext(ctx)
	if outer == nil {
		return ctx, nil
	}
	return outer.tracer.StartCall(ctx, op)
}
