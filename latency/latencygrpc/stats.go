package latencygrpc

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc/stats"

	"github.com/inferlat/inferlat/span"
)

// ServerStatsHandler lets [UnaryServerInterceptor] see a reply that cannot be sent, because it is
// over the size limit or does not encode. gRPC finds that out after the interceptors have returned,
// so without this such a call counts as ok. Pass it to grpc.StatsHandler, beside the interceptor.
func ServerStatsHandler() stats.Handler { return statsHandler{} }

type statsHandler struct{}

type replyKey struct{}

// A pendingReply holds a unary request whose handler has succeeded, until its reply has been sent.
type pendingReply struct{ request atomic.Pointer[span.Request] }

// endAfterReply leaves the request for the stats handler to end. If there is none, or it holds the
// request of another interceptor, the request ends now.
func endAfterReply(ctx context.Context, request *span.Request) {
	pending, ok := ctx.Value(replyKey{}).(*pendingReply)
	handedOver := ok && pending.request.CompareAndSwap(nil, request)
	if !handedOver {
		request.End()
	}
}

func (statsHandler) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	return context.WithValue(ctx, replyKey{}, new(pendingReply))
}

func (statsHandler) HandleRPC(ctx context.Context, event stats.RPCStats) {
	end, isEnd := event.(*stats.End)
	if !isEnd || end.Client {
		return
	}
	pending, ok := ctx.Value(replyKey{}).(*pendingReply)
	if !ok {
		return
	}
	request := pending.request.Swap(nil)
	if end.Error != nil {
		request.Infer(ending(end.Error))
	}
	request.End()
}

func (statsHandler) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (statsHandler) HandleConn(context.Context, stats.ConnStats)                       {}
