package latencygrpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencygrpc"
	"github.com/inferlat/inferlat/span"
)

const (
	ms           = time.Millisecond
	largestReply = 2 << 20
)

type text = wrapperspb.StringValue

// A tape is a Recorder whose Records come out of a channel.
type tape struct {
	*latency.Recorder
	records chan *span.Record
}

func newTape(t *testing.T) tape {
	records := make(chan *span.Record, 10)
	rec, err := latency.New(latency.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) { records <- r.Clone() })}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.Empty(t, records, "Records that the test did not expect") })
	return tape{rec, records}
}

// A model answers a call. A unary call's reply has all that it sends.
type model func(ctx context.Context, send func(string) error) error

// A link is a measured client and server, joined in memory.
type link struct {
	*grpc.ClientConn
	server *grpc.Server
}

func connect(t *testing.T, served, called tape, m model, opts ...latencygrpc.ServerOption) link {
	var shared []latencygrpc.ClientOption
	for _, opt := range opts {
		both, _ := opt.(latencygrpc.Option)
		shared = append(shared, both)
	}
	stream := func(_ any, s grpc.ServerStream) error {
		return m(s.Context(), func(word string) error { return s.SendMsg(&text{Value: word}) })
	}
	unary := func(_ any, ctx context.Context, _ func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		return intercept(ctx, nil, &grpc.UnaryServerInfo{FullMethod: "/Model/Unary"}, func(ctx context.Context, _ any) (any, error) {
			reply := &text{Value: "usage"}
			err := m(ctx, func(word string) error { reply.Value += word; return nil })
			return reply, err
		})
	}
	server := grpc.NewServer(
		grpc.MaxSendMsgSize(largestReply), grpc.StatsHandler(latencygrpc.ServerStatsHandler()),
		grpc.UnaryInterceptor(latencygrpc.UnaryServerInterceptor(served.Recorder, opts...)),
		grpc.StreamInterceptor(latencygrpc.StreamServerInterceptor(served.Recorder, opts...)))
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "Model",
		Methods:     []grpc.MethodDesc{{MethodName: "Unary", Handler: unary}},
		Streams:     []grpc.StreamDesc{{StreamName: "Stream", Handler: stream, ServerStreams: true}, {StreamName: "Upload", Handler: stream, ClientStreams: true}},
	}, nil)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	l := bufconn.Listen(1 << 16)
	go server.Serve(l) //nolint:errcheck // returns when it is stopped

	conn, err := grpc.NewClient("passthrough:///model", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) }),
		grpc.WithUnaryInterceptor(latencygrpc.UnaryClientInterceptor(called.Recorder, shared...)),
		grpc.WithStreamInterceptor(latencygrpc.StreamClientInterceptor(called.Recorder, shared...)))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(); server.Stop() })
	return link{conn, server}
}

// call makes a call of the given kind, and passes each message of the answer to receive.
func (l link) call(ctx context.Context, kind string, receive func(string) error) error {
	var reply text
	if kind == "Unary" {
		return l.Invoke(ctx, "/Model/Unary", &text{}, &reply)
	}
	s, err := l.NewStream(ctx, &grpc.StreamDesc{ServerStreams: kind == "Stream", ClientStreams: kind == "Upload"}, "/Model/"+kind)
	for err == nil {
		err = s.RecvMsg(&reply)
		if err == nil && receive != nil {
			err = receive(reply.Value)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func inBubble(t *testing.T, name string, f func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func orAbsent(d time.Duration, ok bool) time.Duration {
	if !ok {
		return -1
	}
	return d
}

func attributed(r *span.Record) map[string]time.Duration {
	times := map[string]time.Duration{}
	for _, s := range r.StageTotals() {
		if s.Attributed > 0 {
			times[s.Name] = s.Attributed
		}
	}
	return times
}

type shed struct{}

func (shed) Error() string         { return "shed" }
func (shed) Outcome() span.Outcome { return span.Rejected }

func TestOutcomes(t *testing.T) {
	for _, c := range []struct {
		err            error
		served, called span.Outcome
	}{
		{nil, span.OK, span.OK},
		{status.Error(codes.ResourceExhausted, ""), span.Rejected, span.Rejected},
		{status.Error(codes.InvalidArgument, ""), span.Invalid, span.Invalid},
		{fmt.Errorf("wrapped: %w", status.Error(codes.NotFound, "")), span.Invalid, span.Invalid},
		{status.Error(codes.Unavailable, ""), span.Error, span.Error},
		{context.DeadlineExceeded, span.Timeout, span.Timeout},
		{errors.New("plain"), span.Error, span.Error},
		{shed{}, span.Rejected, span.Error},
	} {
		for _, kind := range []string{"Unary", "Stream"} {
			inBubble(t, fmt.Sprint(kind, c.err), func(t *testing.T) {
				server, client := newTape(t), newTape(t)
				err := connect(t, server, client, func(context.Context, func(string) error) error { return c.err }).call(t.Context(), kind, nil)
				served, called := <-server.records, <-client.records
				assert.Equal(t, []span.Outcome{c.served, c.called}, []span.Outcome{served.Outcome, called.Outcome})
				for _, r := range []*span.Record{served, called} {
					assert.Equal(t, int(status.Code(err)), r.Code)
					assert.Equal(t, "/Model/"+kind, r.Op)
					assert.Equal(t, kind == "Stream", r.Streamed)
				}
			})
		}
	}
}

// stalls sends a word at 100 ms, and then returns nil once the call has ended.
func stalls(ctx context.Context, send func(string) error) error {
	time.Sleep(100 * ms)
	err := send("a")
	<-ctx.Done()
	return err
}

func TestACallThatIsCutOff(t *testing.T) {
	for _, want := range []span.Outcome{span.Canceled, span.Timeout, span.Truncated} {
		inBubble(t, want.String(), func(t *testing.T) {
			server, client := newTape(t), newTape(t)
			l := connect(t, server, client, func(ctx context.Context, send func(string) error) error {
				defer time.Sleep(ms) // both sides' deadlines pass at once, and a prompt nil could reach the client first
				return stalls(ctx, send)
			})
			ctx, cancel := context.WithTimeout(t.Context(), 200*ms)
			defer cancel()
			time.AfterFunc(150*ms, map[span.Outcome]func(){span.Canceled: cancel, span.Timeout: func() {}, span.Truncated: l.server.Stop}[want])
			require.Error(t, l.call(ctx, "Stream", nil))
			served, called := <-server.records, <-client.records
			assert.Equal(t, want, called.Outcome)
			if want == span.Truncated {
				want = span.Canceled // the server lost its client
			}
			assert.Equal(t, want, served.Outcome)
			assert.Equal(t, []time.Duration{100 * ms, 100 * ms}, []time.Duration{orAbsent(served.TTFT()), orAbsent(called.TTFT())})
		})
	}
}

func TestAStreamThatIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newTape(t)
		ctx, cancel := context.WithCancel(t.Context())
		require.Error(t, connect(t, tape{}, client, stalls).call(ctx, "Stream", func(string) error { return shed{} }))
		cancel()
		assert.Equal(t, span.Canceled, (<-client.records).Outcome)
	})
}

func TestChunksAndTokens(t *testing.T) {
	describe := latencygrpc.WithDescribe(func(message any) latencygrpc.Message {
		word := message.(*text).Value
		if word == "usage" {
			return latencygrpc.Message{Model: "m", InputTokens: 9, OutputTokens: 5}
		}
		return latencygrpc.Message{Chunk: word != "", Reasoning: word == "hmm"}
	})
	for name, c := range map[string]struct {
		kind, words string
		option      latencygrpc.Option
		want        []any // chunks, TTFT, first answer, TPOT, input tokens
	}{
		"by default":      {"Stream", ",hmm,a,usage", nil, []any{4, 40 * ms, 40 * ms, 40 * ms, 0}},
		"described":       {"Stream", ",hmm,a,usage", describe, []any{2, 80 * ms, 120 * ms, 10 * ms, 9}},
		"unary":           {"Unary", "", describe, []any{0, time.Duration(-1), time.Duration(-1), time.Duration(-1), 9}},
		"a single answer": {"Upload", "a", nil, []any{0, time.Duration(-1), time.Duration(-1), time.Duration(-1), 0}},
	} {
		inBubble(t, name, func(t *testing.T) {
			tp := newTape(t)
			require.NoError(t, connect(t, tp, tp, func(_ context.Context, send func(string) error) (err error) {
				for word := range strings.SplitSeq(c.words, ",") {
					time.Sleep(40 * ms)
					err = errors.Join(err, send(word))
				}
				return err
			}, c.option).call(t.Context(), c.kind, nil))
			for range 2 {
				r := <-tp.records
				assert.Equal(t, c.want, []any{r.Chunks, orAbsent(r.TTFT()), orAbsent(r.FirstAnswer()), orAbsent(r.TPOT()), r.InputTokens}, r.Kind)
			}
		})
	}
}

func TestStagesAreHandedOver(t *testing.T) {
	for _, kind := range []string{"Unary", "Stream", "Upload"} {
		for _, on := range []bool{false, true} {
			inBubble(t, fmt.Sprint(kind, on), func(t *testing.T) {
				option, want := latencygrpc.ServerOption(nil), map[string]time.Duration{"upstream": 105 * ms}
				if on {
					option, want = latencygrpc.WithServerTiming(), map[string]time.Duration{"queue": 100 * ms, "upstream": 5 * ms}
				}
				server, client := newTape(t), newTape(t)
				l := connect(t, server, client, func(ctx context.Context, send func(string) error) error {
					queue := span.Time(ctx, span.Queue)
					time.Sleep(100 * ms)
					queue.End()
					time.Sleep(5 * ms)
					return send("a")
				}, option)
				ctx, outer := client.Start(t.Context(), "outer")
				require.NoError(t, l.call(ctx, kind, nil))
				outer.End()
				<-server.records
				assert.Equal(t, want, attributed(<-client.records), "the call")
				assert.Equal(t, want, attributed(<-client.records), "the request that made it")
			})
		}
	}
}

func TestAGatewayTellsHoldFromASlowClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gateway := newTape(t)
		upstream := connect(t, tape{}, gateway, func(_ context.Context, send func(string) error) error {
			time.Sleep(200 * ms)
			return send(strings.Repeat("a", 1<<20))
		})
		front := connect(t, gateway, tape{}, func(ctx context.Context, send func(string) error) error {
			return upstream.call(ctx, "Stream", func(word string) error {
				time.Sleep(50 * ms)
				return errors.Join(send(word), send(word)) // the second waits for the client to take the first
			})
		})
		s, err := front.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, "/Model/Stream")
		for time.Sleep(time.Second); err == nil; {
			err = s.RecvMsg(new(text))
		}
		require.ErrorIs(t, err, io.EOF)
		assert.Equal(t, 200*ms, orAbsent((<-gateway.records).TTFT()))
		assert.Equal(t, map[string]time.Duration{"upstream": 200 * ms, "hold": 50 * ms, "client": 750 * ms}, attributed(<-gateway.records))
	})
}

func TestTraceContextAndMetadataArrive(t *testing.T) {
	state, err := trace.ParseTraceState("a=b")
	require.NoError(t, err)
	parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceState: state, Remote: true})
	for _, kind := range []string{"Unary", "Stream"} {
		inBubble(t, kind, func(t *testing.T) {
			server, client := newTape(t), newTape(t)
			ctx := metadata.AppendToOutgoingContext(trace.ContextWithSpanContext(t.Context(), parent), "tenant", "x", "traceparent", "stale")
			require.NoError(t, connect(t, server, client, func(ctx context.Context, _ func(string) error) error {
				assert.Equal(t, parent, trace.SpanContextFromContext(ctx))
				assert.Equal(t, []string{"x"}, metadata.ValueFromIncomingContext(ctx, "tenant"))
				return nil
			}).call(ctx, kind, nil))
			assert.Equal(t, (<-client.records).TraceID, (<-server.records).TraceID)
		})
	}
}

func TestProbesAreSkipped(t *testing.T) {
	for records, option := range map[int]latencygrpc.Option{0: nil, 2: latencygrpc.WithSkip(nil)} {
		synctest.Test(t, func(t *testing.T) {
			tp := newTape(t)
			_, err := grpc_health_v1.NewHealthClient(connect(t, tp, tp, nil, option)).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
			require.NoError(t, err)
			for range records {
				assert.Equal(t, grpc_health_v1.Health_Check_FullMethodName, (<-tp.records).Op)
			}
		})
	}
	assert.True(t, latencygrpc.IsProbe("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"))
	assert.False(t, latencygrpc.IsProbe("/health.Advice/Ask"))
}

type idleStream struct{ grpc.ServerStream }

func (idleStream) Context() context.Context { return context.Background() }
func (idleStream) SendMsg(any) error        { return nil }

func TestAPanicIsRecordedAndPassedOn(t *testing.T) {
	tp, ctx := newTape(t), t.Context()
	for _, f := range []func(){
		func() {
			_, _ = latencygrpc.UnaryServerInterceptor(tp.Recorder)(ctx, nil, &grpc.UnaryServerInfo{}, func(context.Context, any) (any, error) { panic("boom") })
		},
		func() {
			_ = latencygrpc.StreamServerInterceptor(tp.Recorder)(nil, idleStream{}, &grpc.StreamServerInfo{}, func(any, grpc.ServerStream) error { panic("boom") })
		},
		func() {
			_ = latencygrpc.UnaryClientInterceptor(tp.Recorder)(ctx, "", nil, nil, nil,
				func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { panic("boom") })
		},
		func() {
			_, _ = latencygrpc.StreamClientInterceptor(tp.Recorder)(ctx, &grpc.StreamDesc{}, nil, "",
				func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, ...grpc.CallOption) (grpc.ClientStream, error) {
					panic("boom")
				})
		},
	} {
		assert.PanicsWithValue(t, "boom", f)
		assert.Equal(t, span.Error, (<-tp.records).Outcome)
	}
}

func BenchmarkStreamOf100Messages(b *testing.B) {
	rec, err := latency.New(latency.Config{})
	require.NoError(b, err)
	intercept, info := latencygrpc.StreamServerInterceptor(rec), &grpc.StreamServerInfo{FullMethod: "/Model/Stream", IsServerStream: true}
	b.ReportAllocs()
	for b.Loop() {
		_ = intercept(nil, idleStream{}, info, func(_ any, s grpc.ServerStream) error {
			for range 100 {
				_ = s.SendMsg(nil)
			}
			return nil
		})
	}
}
