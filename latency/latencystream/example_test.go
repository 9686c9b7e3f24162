package latencystream_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"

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

func Example() {
	rec, ctx := printing(), context.Background()
	pieces := [][]byte{
		[]byte(`data: {"choices":[{"delta":{"content":"Hel`),
		[]byte(`lo"},"finish_reason":"stop"}],"usage":{"completion_tokens":1}}` + "\n\n"),
	}

	monitor := latencystream.New(rec, latencystream.Config{})

	_, watcher := monitor.Start(ctx, "chat")
	watcher.Begin(http.StatusOK, http.Header{"Content-Type": {"text/event-stream"}})
	for _, piece := range pieces {
		watcher.Write(piece) // cut anywhere
		watcher.Flush()      // it has been sent
	}
	watcher.End(nil)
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
