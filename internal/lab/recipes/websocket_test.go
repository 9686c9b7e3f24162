package recipes_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency/latencystream"
	"github.com/inferlat/inferlat/span"
)

func converse(ctx context.Context, monitor *latencystream.Monitor, conn *websocket.Conn) error {
	for {
		_, prompt, err := conn.Read(ctx)
		if err != nil {
			return err
		}
		ctx, watcher := monitor.Start(ctx, "chat")
		err = generate(ctx, string(prompt), func(event []byte) error {
			if conn.Write(ctx, websocket.MessageText, event) != nil {
				return context.Canceled // the client has left
			}
			watcher.Message(event)
			return nil
		})
		watcher.End(err)
		if err != nil {
			return err
		}
	}
}

func TestWebSocket(t *testing.T) {
	tp := newTape(t)
	monitor := latencystream.New(tp.Recorder, latencystream.Config{})
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			_ = converse(context.WithoutCancel(r.Context()), monitor, conn)
			conn.Close(websocket.StatusInternalError, "")
		}
	}))
	tp.agree(t, "chat", func(scenario string) *clientView {
		conn, _, err := websocket.Dial(t.Context(), url, nil)
		require.NoError(t, err)
		defer conn.CloseNow() //nolint:errcheck // it may be closed already
		s := newClientView()
		require.NoError(t, conn.Write(t.Context(), websocket.MessageText, []byte(scenario)))
		for {
			_, event, err := conn.Read(t.Context())
			if websocket.CloseStatus(err) == websocket.StatusInternalError {
				s.outcome = span.Error
				return s
			}
			require.NoError(t, err)
			if !s.see(t, scenario, event) {
				return s
			}
		}
	})
}
