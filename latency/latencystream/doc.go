// Package latencystream measures a model's response, whatever carries it: fasthttp, a WebSocket, a
// proxy's callbacks, or a transport of your own. With net/http, and with routers built on it such as gin,
// echo and chi, use package latencyhttp instead. It reads responses in the same way.
//
// You show a [Watcher] the response as it passes. It finds the chunks and their times, the token counts,
// the model, the engine's own stage times, errors inside a stream, and streams that end early, and
// records them as one request. It knows the common model APIs by their shapes. It changes no byte and
// keeps no text.
//
// # Serving a stream
//
// Make one [Monitor] from a [latency.Recorder]:
//
//	monitor := latencystream.New(rec, latencystream.Config{})
//
// Start a Watcher for each request. Give it the status and the headers, then the body, and end it:
//
//	ctx, watcher := monitor.Start(ctx, "chat")
//	defer watcher.End(nil)
//	watcher.Begin(http.StatusOK, http.Header{"Content-Type": {"text/event-stream"}})
//	for piece := range generate(ctx) {
//		send(piece)
//		watcher.Write(piece) // a piece may end anywhere, even inside an event
//		watcher.Flush()      // the chunks in it count as sent now
//	}
//
// The context carries the request, so [span.Time] can time stages in it. If something stops the
// response early, pass that error to [Watcher.End]; only the first End counts.
//
// Where the transport has messages of its own, as a WebSocket does, [Watcher.Message] takes the place
// of Begin, Write and Flush:
//
//	watcher.Message(event)
//
// # Calling a model
//
// [Monitor.StartCall] begins a request that this process sends. [Watcher.Reader] wraps a body, and does
// the writing, flushing and ending as the body is read:
//
//	_, watcher := monitor.StartCall(ctx, "chat")
//	status, header, body := askModel()
//	watcher.Begin(status, header)
//	answer := watcher.Reader(body) // read this in place of body
//	defer answer.Close()
//
// # A format of your own
//
// [Config.Format] says what each event of another format holds:
//
//	cfg := latencystream.Config{Format: func(data []byte) latencystream.Event {
//		var event struct {
//			Content string
//			Done    bool
//		}
//		_ = json.Unmarshal(data, &event) // other data gives the zero Event
//		return latencystream.Event{Chunk: event.Content != "", Done: event.Done}
//	}}
//
// For plain text, [Config.ChunkPerFlush] counts each flush as a chunk. The middleware takes the same
// Config, through latencyhttp.WithReading.
//
// In the repository, docs/responses.md lists the known formats and the rules for outcomes, and
// docs/frameworks.md has recipes for fasthttp, fiber, WebSockets and Envoy.
package latencystream
