package latencystream_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"log"
	"net/http"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencystream"
	"github.com/inferlat/inferlat/span"
)

// printing returns a Recorder that prints each request.
func printing() *latency.Recorder {
	rec, err := latency.New(latency.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
		fmt.Printf("%s %s: chunks %d, output tokens %d\n", r.Op, r.Outcome, r.Chunks, r.OutputTokens)
	})}})
	if err != nil {
		log.Fatal(err)
	}
	return rec
}

const (
	firstHalf  = `data: {"choices":[{"delta":{"content":"Hel`
	secondHalf = `lo"},"finish_reason":"stop"}],"usage":{"completion_tokens":1}}` + "\n\n"
)

// generate stands in for a model, send for a connection to a client, and askModel for a client.
func generate(context.Context) iter.Seq[[]byte] {
	return slices.Values([][]byte{[]byte(firstHalf), []byte(secondHalf)})
}

func send([]byte) {}

func askModel() (status int, header http.Header, body io.Reader) {
	return http.StatusOK, http.Header{"Content-Type": {"text/event-stream"}}, strings.NewReader(firstHalf + secondHalf)
}

func Example() {
	rec, ctx := printing(), context.Background()

	monitor := latencystream.New(rec, latencystream.Config{})

	ctx, watcher := monitor.Start(ctx, "chat")
	defer watcher.End(nil)
	watcher.Begin(http.StatusOK, http.Header{"Content-Type": {"text/event-stream"}})
	for piece := range generate(ctx) {
		send(piece)
		watcher.Write(piece) // a piece may end anywhere, even inside an event
		watcher.Flush()      // the chunks in it count as sent now
	}
	// Output: chat ok: chunks 1, output tokens 1
}

func ExampleWatcher_Message() {
	monitor := latencystream.New(printing(), latencystream.Config{})

	_, watcher := monitor.Start(context.Background(), "chat")
	defer watcher.End(nil)
	for _, event := range [][]byte{
		[]byte(`{"choices":[{"delta":{"content":"Hello"}}]}`),
		[]byte(`{"error":{"code":"overloaded"}}`),
	} {
		send(event)
		watcher.Message(event)
	}
	// Output: chat error: chunks 1, output tokens 0
}

func ExampleWatcher_Reader() {
	monitor, ctx := latencystream.New(printing(), latencystream.Config{}), context.Background()

	_, watcher := monitor.StartCall(ctx, "chat")
	status, header, body := askModel()
	watcher.Begin(status, header)
	answer := watcher.Reader(body) // read this in place of body
	defer answer.Close()

	if _, err := io.Copy(io.Discard, answer); err != nil {
		fmt.Println(err)
	}
	// Output: chat ok: chunks 1, output tokens 1
}

func ExampleConfig_format() {
	cfg := latencystream.Config{Format: func(data []byte) latencystream.Event {
		var event struct {
			Content string
			Done    bool
		}
		_ = json.Unmarshal(data, &event) // other data gives the zero Event
		return latencystream.Event{Chunk: event.Content != "", Done: event.Done}
	}}

	_, watcher := latencystream.New(printing(), cfg).Start(context.Background(), "chat")
	watcher.Message([]byte(`{"content":"Hello","done":false}`))
	watcher.End(nil)
	// Output: chat truncated: chunks 1, output tokens 0
}
