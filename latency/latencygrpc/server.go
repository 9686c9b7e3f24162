package latencygrpc

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// UnaryServerInterceptor records each unary call that a server answers, also if the handler panics.
// The handler's context carries its [span.Request], and whatever the handler sets there wins.
func UnaryServerInterceptor(rec *latency.Recorder, opts ...ServerOption) grpc.UnaryServerInterceptor {
	i := newInterceptor(rec, opts, ServerOption.applyToServer)
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if i.skips(info.FullMethod) {
			return handler(ctx, req)
		}
		ctx, request := i.rec.Start(withRemoteParent(ctx), info.FullMethod)
		var reply any
		err := errPanic
		defer func() {
			i.endServed(ctx, request, err, func(md metadata.MD) { _ = grpc.SetTrailer(ctx, md) }) // fails only if the client has left
		}()
		if reply, err = handler(ctx, req); err == nil {
			i.read(request, reply)
		}
		return reply, err
	}
}

// StreamServerInterceptor is [UnaryServerInterceptor] for streams. A chunk's time is when gRPC has
// accepted it; a send that blocks on flow control is a "client" stage.
func StreamServerInterceptor(rec *latency.Recorder, opts ...ServerOption) grpc.StreamServerInterceptor {
	i := newInterceptor(rec, opts, ServerOption.applyToServer)
	return func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		if i.skips(info.FullMethod) {
			return handler(srv, stream)
		}
		s := &serverStream{ServerStream: stream, interceptor: i, streamed: info.IsServerStream}
		s.relay.Context = withRemoteParent(stream.Context())
		s.ctx, s.request = i.rec.Start(&s.relay, info.FullMethod)
		s.relay.Request = s.request
		s.request.Infer(span.Inferred{Streamed: s.streamed})
		err := errPanic
		defer func() {
			s.relay.AddStages(s.ctx)
			i.endServed(s.ctx, s.request, err, stream.SetTrailer)
		}()
		err = handler(srv, s)
		return err
	}
}

// deadlineSlack covers a client that cancels at its deadline, which the server learned a little late.
const deadlineSlack = 10 * time.Millisecond

func (i *interceptor) endServed(ctx context.Context, request *span.Request, err error, setTrailer func(metadata.MD)) {
	if left := ctx.Err(); left != nil && err != errPanic { //nolint:errorlint // never wrapped
		err = left // whatever the handler made of it, nobody was listening
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < deadlineSlack {
			err = context.DeadlineExceeded
		}
	}
	request.Infer(ending(err))
	if i.serverTiming {
		if rec := request.Peek(); rec != nil {
			setTrailer(metadata.Pairs(serverTiming, hop.FormatTiming(rec)))
		}
	}
	request.End()
}

type serverStream struct {
	grpc.ServerStream
	*interceptor
	ctx      context.Context
	request  *span.Request
	relay    hop.Relay
	streamed bool
}

func (s *serverStream) Context() context.Context { return s.ctx }

func (s *serverStream) SendMsg(message any) error {
	m := s.read(s.request, message)
	began := s.request.Now()
	err := s.ServerStream.SendMsg(message)
	now := s.request.Now()
	s.relay.Blocked(began, now)
	if err == nil && s.streamed && m.Chunk {
		s.relay.Released(began)
		s.request.InferChunk(now, !m.Reasoning)
	}
	return err
}

// withRemoteParent returns ctx with the caller's trace, unless it is in one.
func withRemoteParent(ctx context.Context) context.Context {
	parent := metadata.ValueFromIncomingContext(ctx, "traceparent")
	if len(parent) == 0 || trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	carrier := propagation.MapCarrier{"traceparent": parent[0]}
	if state := metadata.ValueFromIncomingContext(ctx, "tracestate"); len(state) > 0 {
		carrier["tracestate"] = state[0]
	}
	return propagation.TraceContext{}.Extract(ctx, carrier)
}
