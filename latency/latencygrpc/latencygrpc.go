// Package latencygrpc measures gRPC servers and clients, with the outcomes and stages of latencyhttp.
//
// Give a server the interceptors, and the stats handler that sees a reply which cannot be sent:
//
//	server := grpc.NewServer(
//		grpc.ChainUnaryInterceptor(latencygrpc.UnaryServerInterceptor(rec)),
//		grpc.ChainStreamInterceptor(latencygrpc.StreamServerInterceptor(rec, latencygrpc.WithServerTiming())),
//		grpc.StatsHandler(latencygrpc.ServerStatsHandler()),
//	)
//
// A client takes [UnaryClientInterceptor] and [StreamClientInterceptor].
//
// The op is the full method name. Each message of a response stream is a chunk, unless
// [WithDescribe] says otherwise. W3C trace context travels in the metadata.
//
// Status codes become outcomes as their HTTP equivalents do:
//
//	OK                 ok
//	Canceled           canceled
//	DeadlineExceeded   timeout
//	ResourceExhausted  rejected; but error for a message over the size limit
//	InvalidArgument, NotFound, AlreadyExists, PermissionDenied,
//	Unauthenticated, FailedPrecondition, Aborted, OutOfRange
//	                   invalid
//	any other          error; but truncated if a client gets Unavailable after a message
//
// With a nil Recorder, an interceptor passes every call through.
package latencygrpc

import (
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

const serverTiming = "server-timing"

var errPanic = errors.New("latencygrpc: panic")

// A ServerOption adjusts a server's interceptor.
type ServerOption interface{ applyToServer(*interceptor) }

// A ClientOption adjusts a client's interceptor.
type ClientOption interface{ applyToClient(*interceptor) }

// An Option is both a [ServerOption] and a [ClientOption].
type Option interface {
	ServerOption
	ClientOption
}

type option func(*interceptor)

func (f option) applyToServer(i *interceptor) { f(i) }
func (f option) applyToClient(i *interceptor) { f(i) }

// WithSkip passes the methods for which skip is true through unmeasured. It replaces the default,
// [IsProbe]. A nil skip measures all.
func WithSkip(skip func(fullMethod string) bool) Option {
	return option(func(i *interceptor) { i.skip = skip })
}

// A Message is what a response message says about the request. A zero field says nothing.
type Message struct {
	Chunk     bool // it holds generated output; ignored outside a response stream
	Reasoning bool // that output is reasoning, not the answer

	Model                     string
	InputTokens, OutputTokens int // totals so far
	CachedTokens              int // the part of InputTokens that came from a prompt cache
}

// WithDescribe has describe read each response message, on either side. Use it to tell output from
// keep-alive and usage messages, and to give a client its model and token counts. It may be called
// from many goroutines, and must not keep or change the message.
func WithDescribe(describe func(message any) Message) Option {
	return option(func(i *interceptor) { i.describe = describe })
}

// WithServerTiming has a server send each request's stages in the trailer "server-timing". A client
// interceptor hangs them under its upstream stage, and books the rest as network time. Every client
// can read them.
func WithServerTiming() ServerOption {
	return option(func(i *interceptor) { i.serverTiming = true })
}

// IsProbe reports whether a method belongs to gRPC's health, reflection or channelz service.
func IsProbe(fullMethod string) bool {
	name, ok := strings.CutPrefix(fullMethod, "/grpc.")
	service, _, _ := strings.Cut(name, ".")
	return ok && (service == "health" || service == "reflection" || service == "channelz")
}

type interceptor struct {
	rec          *latency.Recorder
	skip         func(string) bool
	describe     func(any) Message
	serverTiming bool
}

// newInterceptor applies the options that are not nil.
func newInterceptor[O comparable](rec *latency.Recorder, opts []O, apply func(O, *interceptor)) *interceptor {
	var none O
	i := &interceptor{rec: rec, skip: IsProbe}
	for _, opt := range opts {
		if opt != none {
			apply(opt, i)
		}
	}
	return i
}

func (i *interceptor) skips(method string) bool {
	return i.rec == nil || i.skip != nil && i.skip(method)
}

// read gives the request what a response message says of it.
func (i *interceptor) read(request *span.Request, message any) Message {
	if i.describe == nil {
		return Message{Chunk: true}
	}
	m := i.describe(message)
	request.Infer(span.Inferred{Model: m.Model, InputTokens: m.InputTokens, OutputTokens: m.OutputTokens, CachedTokens: m.CachedTokens})
	return m
}

// ending describes a request that ended with err.
func ending(err error) span.Inferred {
	s, isStatus := status.FromError(err)
	if !isStatus {
		return span.Inferred{Outcome: span.OutcomeOf(err), Err: err, Code: int(status.FromContextError(err).Code())}
	}
	in := span.Inferred{Outcome: outcome.OfGRPC(int(s.Code())), Err: err, Code: int(s.Code())}
	if s.Code() == codes.ResourceExhausted && strings.Contains(s.Message(), "larger than max") {
		in.Outcome = span.Error // gRPC's size limit, which only the wording tells from overload
	}
	return in
}
