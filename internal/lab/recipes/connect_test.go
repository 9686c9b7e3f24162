package recipes_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/span"
)

type message = wrapperspb.StringValue

// chatOverConnect sends a message for each word, and its token counts as trailers.
func chatOverConnect(ctx context.Context, prompt *connect.Request[message], out *connect.ServerStream[message]) error {
	return generate(ctx, prompt.Msg.GetValue(), func(event []byte) error {
		switch text := string(event); {
		case strings.Contains(text, `"error"`):
			return connect.NewError(connect.CodeUnavailable, errors.New("out of memory"))
		case strings.Contains(text, `"content"`):
			return out.Send(&message{Value: text})
		case strings.Contains(text, `"usage"`):
			request := span.FromContext(ctx)
			request.SetInputTokens(11)
			request.SetOutputTokens(2)
			out.ResponseTrailer().Set("Last-Event", text)
		}
		return nil
	})
}

func TestConnect(t *testing.T) {
	const procedure = "/model.v1.ModelService/Chat"
	for protocol, option := range map[string]connect.ClientOption{
		"Connect": connect.WithProtoJSON(), "gRPC-Web": connect.WithGRPCWeb(), "gRPC": connect.WithGRPC(),
	} {
		t.Run(protocol, func(t *testing.T) {
			tp, called, mux := newTape(t), newTape(t), http.NewServeMux()
			rec, procedures, service := tp.Recorder, []string{procedure}, connect.NewServerStreamHandler(procedure, chatOverConnect)

			for _, procedure := range procedures { // such as modelv1connect.ModelServiceChatProcedure
				mux.Handle(procedure, service)
			}
			handler := latencyhttp.Handler(rec, mux)

			server := httptest.NewUnstartedServer(handler)
			server.EnableHTTP2 = true
			server.StartTLS()
			defer server.Close()
			via := &http.Client{Transport: latencyhttp.Transport(called.Recorder, server.Client().Transport)}
			client := connect.NewClient[message, message](via, server.URL+procedure, option)
			tp.agree(t, procedure, func(scenario string) *clientView {
				s := askConnect(t, client, scenario)
				require.Equal(t, s.outcome, called.next(t).Outcome, "%s, through Transport", scenario)
				return s
			})
		})
	}
}

func askConnect(t *testing.T, client *connect.Client[message, message], scenario string) *clientView {
	s := newClientView()
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	answer, err := client.CallServerStream(ctx, connect.NewRequest(&message{Value: scenario}))
	require.NoError(t, err)
	for answer.Receive() {
		if !s.see(t, scenario, []byte(answer.Msg().GetValue())) {
			return s
		}
	}
	if answer.Err() != nil {
		s.outcome = span.Error
	} else {
		s.see(t, scenario, []byte(answer.ResponseTrailer().Get("Last-Event")))
	}
	return s
}
