package recipes_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/inferlat/inferlat/latency/latencystream"
	"github.com/inferlat/inferlat/span"
)

type processor struct {
	extproc.UnimplementedExternalProcessorServer
	monitor *latencystream.Monitor
}

func (p *processor) Process(stream extproc.ExternalProcessor_ProcessServer) error {
	_, watcher := p.monitor.Start(context.WithoutCancel(stream.Context()), "chat")
	defer watcher.End(context.Canceled) // Envoy closes the stream early when the client leaves
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		observe(watcher, message)
		if err := stream.Send(replyTo(message)); err != nil {
			return err
		}
	}
}

func observe(watcher *latencystream.Watcher, message *extproc.ProcessingRequest) {
	headers, body := message.GetResponseHeaders(), message.GetResponseBody()
	if headers != nil {
		header := http.Header{}
		for _, h := range headers.GetHeaders().GetHeaders() {
			header.Add(h.GetKey(), h.GetValue()+string(h.GetRawValue()))
		}
		status, _ := strconv.Atoi(header.Get(":status"))
		watcher.Begin(status, header)
	}
	watcher.Write(body.GetBody())
	watcher.Flush()
	if headers.GetEndOfStream() || body.GetEndOfStream() || message.GetResponseTrailers() != nil {
		watcher.End(nil)
	}
}

// replyTo lets everything pass as it is.
func replyTo(message *extproc.ProcessingRequest) *extproc.ProcessingResponse {
	switch {
	case message.GetRequestHeaders() != nil:
		return &extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_RequestHeaders{}}
	case message.GetResponseHeaders() != nil:
		return &extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_ResponseHeaders{}}
	}
	return &extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_ResponseBody{}}
}

// TestEnvoyExtProc plays Envoy with a streamed response body, and is also the client behind it.
func TestEnvoyExtProc(t *testing.T) {
	tp, server, l := newTape(t), grpc.NewServer(), listen(t)
	extproc.RegisterExternalProcessorServer(server, &processor{monitor: latencystream.New(tp.Recorder, latencystream.Config{})})
	go server.Serve(l) //nolint:errcheck // returns when it is stopped
	defer server.Stop()
	conn, err := grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()

	tp.agree(t, "chat", func(scenario string) *clientView {
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		stream, err := extproc.NewExternalProcessorClient(conn).Process(ctx)
		require.NoError(t, err)
		ask := func(message *extproc.ProcessingRequest) {
			require.NoError(t, stream.Send(message))
			_, err := stream.Recv()
			require.NoError(t, err)
		}
		respond := func(status string, ends bool) {
			ask(&extproc.ProcessingRequest{Request: &extproc.ProcessingRequest_ResponseHeaders{ResponseHeaders: &extproc.HttpHeaders{
				EndOfStream: ends, Headers: &corev3.HeaderMap{Headers: []*corev3.HeaderValue{
					{Key: ":status", RawValue: []byte(status)}, {Key: "content-type", RawValue: []byte("text/event-stream")},
				}},
			}}})
		}
		send := func(piece []byte, ends bool) {
			ask(&extproc.ProcessingRequest{Request: &extproc.ProcessingRequest_ResponseBody{ResponseBody: &extproc.HttpBody{Body: piece, EndOfStream: ends}}})
		}

		s := newClientView()
		ask(&extproc.ProcessingRequest{Request: &extproc.ProcessingRequest_RequestHeaders{RequestHeaders: &extproc.HttpHeaders{}}})
		if scenario == refuses {
			respond("500", true)
			s.outcome = span.Error
			return s
		}
		respond("200", false)
		err = generate(ctx, scenario, func(event []byte) error {
			framed := serverSent(event)
			send(framed[:20], false) // Envoy cuts a body anywhere
			send(framed[20:], false)
			s.see(t, scenario, event)
			if s.outcome == span.Canceled {
				return context.Canceled
			}
			return nil
		})
		if !errors.Is(err, context.Canceled) {
			send(nil, true)
		}
		return s
	})
}
