package latencygrpc_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/inferlat/inferlat/internal/sinktest"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

func TestAReplyThatCannotBeSentIsAnError(t *testing.T) {
	for name, reply := range map[string]string{"invalid UTF-8": "\xff", "too large": strings.Repeat("a", largestReply)} {
		for _, kind := range []string{"Unary", "Stream"} {
			synctest.Test(t, func(t *testing.T) {
				served, called := newTape(t), newTape(t)
				l := connect(t, served, called, func(_ context.Context, send func(string) error) error { return send(reply) })
				require.Error(t, l.call(t.Context(), kind, nil))
				assert.Equal(t, span.Error, (<-served.records).Outcome, "%s, %s, server", name, kind)
				assert.Equal(t, span.Error, (<-called.records).Outcome, "%s, %s, client", name, kind)
			})
		}
	}
}

func TestClosingTheConnectionEndsAStreamThatNobodyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		served, called := newTape(t), newTape(t)
		l := connect(t, served, called, func(ctx context.Context, _ func(string) error) error { <-ctx.Done(); return nil })
		_, err := l.NewStream(context.Background(), &grpc.StreamDesc{ServerStreams: true}, "/Model/Stream")
		require.NoError(t, err)
		time.Sleep(time.Second)
		require.NoError(t, l.Close())
		call := <-called.records
		assert.Equal(t, span.Canceled, call.Outcome)
		assert.Equal(t, time.Second, call.Total)
		assert.Empty(t, called.InFlight(1))
		<-served.records
	})
}

// A canceled stream is recorded on a goroutine of its own. The caller must not get ahead of that
// goroutine, or a process that exits next would lose the call.
func TestACanceledStreamIsRecordedWhenRecvMsgFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := sinktest.NewSlow()
		rec, err := latency.New(latency.Config{Sinks: []span.Sink{sink}})
		require.NoError(t, err)
		served := newTape(t)
		l := connect(t, served, tape{Recorder: rec}, func(ctx context.Context, _ func(string) error) error { <-ctx.Done(); return nil })
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stream, err := l.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/Model/Stream")
		require.NoError(t, err)

		synctest.Wait() // until the server has the call
		cancel()
		<-sink.Began
		require.Error(t, stream.RecvMsg(nil))
		assert.True(t, sink.Finished.Load())
		<-served.records
	})
}

func TestAStreamThatCompletesWithNoMessageHasItsTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		served, called := newTape(t), newTape(t)
		l := connect(t, served, called, func(context.Context, func(string) error) error { time.Sleep(30 * ms); return nil })
		require.NoError(t, l.call(t.Context(), "Stream", nil))
		for _, rec := range []*span.Record{<-served.records, <-called.records} {
			took, ok := rec.ResponseTime()
			assert.True(t, ok)
			assert.Equal(t, 30*ms, took)
		}
	})
}
