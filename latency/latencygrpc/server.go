package latencygrpc

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// UnaryServerInterceptor records each unary call that a server answers, also if the handler panics.
// The handler's context carries its [span.Request], and whatever the handler sets there wins.
// Add [ServerStatsHandler] to see a reply that cannot be sent.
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
			ended := causeOf(ctx, err)
			i.conclude(request, ending(ended), func(md metadata.MD) { _ = grpc.SetTrailer(ctx, md) }) // fails only if the client has left
			if ended == nil {
				endAfterReply(ctx, request)
			} else {
				request.End()
			}
		}()
		reply, err = handler(ctx, req)
		if err == nil {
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
		s.request.Infer(span.Inferred{Streamed: s.streamed})
		err := errPanic
		defer func() {
			s.relay.AddStages(s.ctx)
			i.conclude(s.request, s.ending(err), stream.SetTrailer)
			s.request.End()
		}()
		err = handler(srv, s)
		return err
	}
}

// deadlineSlack is how long before its deadline a canceled request still counts as timed out. The server's
// copy of the deadline is a little later than the client's, at which the client cancels.
const deadlineSlack = 10 * time.Millisecond

// causeOf returns what ended a served request whose handler returned err.
func causeOf(ctx context.Context, err error) error {
	if ctx.Err() == nil || errors.Is(err, errPanic) {
		return err
	}
	// The client has stopped listening, so what the handler returned does not matter.
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < deadlineSlack {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// conclude gives a served request its outcome, and sends its stages if that was asked for. It does not end it.
func (i *interceptor) conclude(request *span.Request, in span.Inferred, setTrailer func(metadata.MD)) {
	request.Infer(in)
	if i.serverTiming {
		if rec := request.Peek(); rec != nil {
			setTrailer(metadata.Pairs(serverTiming, hop.FormatTiming(rec)))
		}
	}
}

type serverStream struct {
	grpc.ServerStream
	*interceptor
	ctx      context.Context
	request  *span.Request
	relay    hop.Relay
	streamed bool
	refused  atomic.Pointer[span.Inferred] // how gRPC ended the stream, over a message that it would not pass
}

// ending describes a stream whose handler returned err.
func (s *serverStream) ending(err error) span.Inferred {
	if refused := s.refused.Load(); refused != nil && !errors.Is(err, errPanic) {
		return *refused
	}
	in := ending(causeOf(s.ctx, err))
	in.Empty = s.streamed && in.Outcome == span.OK // the request ignores this if it had a chunk
	return in
}

// noteRefusal keeps the error of a message that was too large or did not encode. gRPC then sends
// that status and cancels the context, which would otherwise look as if the client had left.
func (s *serverStream) noteRefusal(err error, blame span.Outcome) {
	if code := status.Code(err); code == codes.Internal || code == codes.ResourceExhausted {
		s.refused.CompareAndSwap(nil, &span.Inferred{Outcome: blame, Err: err, Code: int(code)})
	}
}

func (s *serverStream) RecvMsg(message any) error {
	listening := s.ctx.Err() == nil
	err := s.ServerStream.RecvMsg(message)
	if err != nil && listening {
		s.noteRefusal(err, span.Invalid)
	}
	return err
}

func (s *serverStream) Context() context.Context { return s.ctx }

func (s *serverStream) SendMsg(message any) error {
	m := s.read(s.request, message)
	listening := s.ctx.Err() == nil
	began := s.request.Now()
	err := s.ServerStream.SendMsg(message)
	now := s.request.Now()
	s.relay.Blocked(began, now)
	if err != nil && listening {
		s.noteRefusal(err, span.Error)
	}
	if err == nil && s.streamed && m.Chunk {
		s.relay.Released(began)
		s.request.InferChunk(now, !m.Reasoning)
	}
	return err
}

// withRemoteParent returns ctx with the caller's trace, unless ctx is in a trace already.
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
