// Package latencystream measures a model's response, whatever carries it: fasthttp, a WebSocket, a
// proxy's callbacks, or a transport of your own. For net/http, use latencyhttp, which drives the same
// [Watcher].
//
// Make one [Monitor], and start a Watcher from it for each request. Give that the status and headers,
// then the body, and end it:
//
//	ctx, watcher := monitor.Start(ctx, "chat")
//	watcher.Begin(status, header)
//	watcher.Write(piece) // any number of times, cut anywhere
//	watcher.Flush()      // what was written has been sent
//	watcher.End(err)
//
// [Watcher.Message] takes whole messages in place of bytes, and [Watcher.Reader] does all the feeding
// and ending for a body that is an [io.Reader].
//
// The Watcher finds chunks, token counts, the model, the engine's own times, errors inside a stream
// and streams that end early. It knows the common model APIs by their shapes, and [Config.Format]
// teaches it another. It changes no byte and keeps no text.
package latencystream
