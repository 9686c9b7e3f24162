package latencygrpc

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/inferlat/inferlat/internal/hop"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// UnaryClientInterceptor records each unary call that a client makes. Inside a request the call is
// also an "upstream" stage of that request.
func UnaryClientInterceptor(rec *latency.Recorder, opts ...ClientOption) grpc.UnaryClientInterceptor {
	i := newInterceptor(rec, opts, ClientOption.applyToClient)
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if i.skips(method) {
			return invoke(ctx, method, req, reply, cc, opts...)
		}
		ctx, call := hop.StartCall(ctx, i.rec, method)
		var trailer metadata.MD
		err := errPanic
		defer func() { endCall(call, ending(err), trailer) }()
		err = invoke(withTraceparent(ctx), method, req, reply, cc, append(slices.Clip(opts), grpc.Trailer(&trailer))...)
		if err == nil {
			i.read(call.Request, reply)
		}
		return err
	}
}

// StreamClientInterceptor is [UnaryClientInterceptor] for streams. A call lasts until the stream
// has been read to its end, its context ends or its connection is closed, one of which gRPC
// requires anyway. A chunk's time is when the caller receives it.
func StreamClientInterceptor(rec *latency.Recorder, opts ...ClientOption) grpc.StreamClientInterceptor {
	i := newInterceptor(rec, opts, ClientOption.applyToClient)
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		if i.skips(method) {
			return open(ctx, desc, cc, method, opts...)
		}
		ctx, call := hop.StartCall(ctx, i.rec, method)
		s := &clientStream{interceptor: i, call: call, request: call.Request, streamed: desc.ServerStreams}
		s.request.Infer(span.Inferred{Streamed: s.streamed})
		err := errPanic
		defer func() {
			if err != nil {
				s.end(err, nil)
			}
		}()
		// Closing the connection ends a stream but not its context, and the caller need not read from it
		// again. So the call ends with a context of its own, which gRPC's callback cancels.
		var live context.Context
		live, s.abandon = context.WithCancel(ctx)
		onClose := grpc.OnFinish(func(err error) {
			if status.Code(err) == codes.Canceled {
				s.abandon()
			}
		})
		s.ClientStream, err = open(withTraceparent(ctx), desc, cc, method, append(slices.Clip(opts), onClose)...)
		call.Connected(call.Sent)
		if err != nil {
			return nil, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stop = context.AfterFunc(live, func() { s.end(live.Err(), nil) })
		return s, nil
	}
}

func endCall(call *hop.Call, in span.Inferred, trailer metadata.MD) {
	report := hop.ParseTiming(trailer[serverTiming])
	report.Final = true
	call.Request.Infer(in)
	call.End(call.Request.Now(), report, stream.Timing{})
}

type clientStream struct {
	grpc.ClientStream
	*interceptor
	request  *span.Request
	streamed bool
	abandon  context.CancelFunc // ends the call from gRPC's own goroutine
	ended    sync.Once

	mu   sync.Mutex
	call *hop.Call   // nil once ended
	stop func() bool // stops waiting for the context
}

func (s *clientStream) SendMsg(message any) error {
	err := s.ClientStream.SendMsg(message)
	if err != nil && !errors.Is(err, io.EOF) { // after EOF, RecvMsg has the status
		s.end(err, nil)
	}
	return err
}

func (s *clientStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	switch {
	case errors.Is(err, io.EOF):
		s.end(nil, s.Trailer())
	case err != nil:
		s.end(err, s.Trailer())
	case s.streamed:
		s.received(message)
	default:
		s.read(s.request, message)
		s.end(nil, s.Trailer())
	}
	return err
}

func (s *clientStream) received(message any) {
	now := s.request.Now()
	m := s.read(s.request, message)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.call == nil {
		return
	}
	if s.call.Answered.IsZero() {
		s.call.Answered = now
	}
	if m.Chunk {
		s.call.Chunk(now, !m.Reasoning)
	}
}

// end ends the call, once. If the context's goroutine is ending the call already, end waits for it, so
// that the call has reached the sinks when SendMsg or RecvMsg fails.
func (s *clientStream) end(err error, trailer metadata.MD) {
	s.ended.Do(func() { s.record(err, trailer) })
}

func (s *clientStream) record(err error, trailer metadata.MD) {
	s.mu.Lock()
	call, stop := s.call, s.stop
	s.call = nil
	s.mu.Unlock()
	if stop != nil {
		stop()
	}
	s.abandon()
	in := ending(err)
	in.Empty = s.streamed && err == nil // the request ignores this if it had a chunk
	if in.Code == int(codes.Unavailable) && !call.Answered.IsZero() {
		in.Outcome = span.Truncated // as gRPC reports a broken connection
	}
	endCall(call, in, trailer)
}

// withTraceparent returns ctx with its trace in the outgoing metadata, if it is in one.
func withTraceparent(ctx context.Context) context.Context {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	md, _ := metadata.FromOutgoingContext(ctx) // a copy
	delete(md, "traceparent")
	delete(md, "tracestate")
	return metadata.NewOutgoingContext(ctx, metadata.Join(md, metadata.New(carrier)))
}
