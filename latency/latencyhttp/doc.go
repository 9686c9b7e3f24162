// Package latencyhttp measures HTTP servers and clients, and the token streams that pass through them.
//
// It reads each response as it passes, for the time to first token, the gaps between chunks, the token
// counts, the model, errors inside a stream, and streams that end early. It knows the formats of OpenAI,
// Anthropic, Gemini, Bedrock, Ollama and many others by their shapes. It changes no byte, delays no
// chunk and keeps no text.
//
// # A server
//
// Wrap the router with [Handler], where rec is the [latency.Recorder] from [latency.New]:
//
//	mux := http.NewServeMux()
//	mux.HandleFunc("POST /v1/chat/completions", chat)
//	handler := latencyhttp.Handler(rec, mux)
//
// Serve that handler, and read the figures from [latency.Recorder.Snapshot]. Each request's op, by which
// [latency.Snapshot.Select] and objectives pick it, is the route's pattern: here "POST /v1/chat/completions".
// A chunk's time is when it is flushed, so flush after each event. The request's context carries a
// [span.Request], so the handler can time its stages with [span.Time].
//
// [Middleware] is the same in the form that a router's Use method takes. Health, metrics and debug routes
// are not measured; see [IsProbe] and [WithSkip].
//
// # gin and other routers
//
// Wrap a *gin.Engine from the outside, and name the op from the inside. Do this before adding routes:
//
//	router.ContextWithFallback = true // so that a *gin.Context carries the request
//	router.Use(func(c *gin.Context) { span.FromContext(c).SetOp(c.FullPath()) })
//	handler := latencyhttp.Handler(rec, router) // serve this, in place of router.Run
//
// The op is then gin's path, such as "/v1/chat/completions", without the method. Handlers pass c
// wherever a context is wanted, and stream as usual: with c.Stream and c.SSEvent, or with c.Writer and
// its Flush method. If the events are not in a model API's format, see the next section.
//
// With another router that does not set [http.Request.Pattern], name the op with [WithOp]. The
// repository's docs/frameworks.md has tested recipes for echo, gorilla/mux, fiber and others. Where
// there is no [http.ResponseWriter], use package [latencystream].
//
// # A stream in your own format
//
// The middleware cannot tell which of an application's own events hold tokens. Unless the handler reports
// them, such a response has no time to first token and no token counts. It is not marked as unread, since
// nothing shows that it is a model's, and the default objective judges it by its total time. To report them:
//
//	func streamAnswer(ctx context.Context, w http.ResponseWriter, prompt []string) {
//		req := span.FromContext(ctx) // under gin, ctx is c and w is c.Writer
//		req.SetInputTokens(len(prompt))
//		w.Header().Set("Content-Type", "text/event-stream")
//		sent := 0
//		for token, err := range generate(ctx, prompt) {
//			if err != nil {
//				req.Fail(err) // the status may already have gone out as 200
//				break
//			}
//			fmt.Fprintf(w, "data: %s\n\n", token)
//			http.NewResponseController(w).Flush()
//			req.Chunk()
//			sent++
//		}
//		req.SetOutputTokens(sent)
//	}
//
// What the handler reports wins over what is read from the response, so nothing is counted twice. To
// leave the handler as it is, describe the format with [WithReading] instead.
//
// # A client
//
// [Transport] records each call that a client makes. Any SDK that takes an [http.Client] can use it:
//
//	named := latencyhttp.WithOp(func(*http.Request) string { return "chat" })
//	client := &http.Client{Transport: latencyhttp.Transport(rec, nil, named)}
//
// In a server, make each call with the context of the request that it serves, or the call counts as a
// request of its own. Where that context cannot be passed on, use [WithNestedCalls]. [WithRollUp] gives
// the served request the model and the tokens of its calls.
//
// # A gateway
//
// A gateway uses both. Its requests then show where their time went: in the upstream's queue, prefill
// and decode, held back in the gateway, or blocked on a slow client.
//
//	proxy := httputil.NewSingleHostReverseProxy(upstream)
//	proxy.Transport = latencyhttp.Transport(rec, nil, named, latencyhttp.WithTCPInfo())
//	gateway := latencyhttp.Handler(rec, proxy, named, latencyhttp.WithServerTiming(), latencyhttp.WithRequestStart(time.Minute))
//
// [WithServerTiming] sends a request's stages to its caller, [WithRequestStart] counts the wait in a
// proxy in front, and [WithTCPInfo] adds the connection's round-trip time. [WithLabel] and
// [WithHeaderLabel] say whose a request is.
//
// # Tests and headroom
//
// To assert a budget in a unit test, give the router to NewServer in package [latency/latencytest]. Give
// it the bare router and not the wrapped handler, since that server adds a Handler of its own.
//
// To learn how much more load fits, add a Sink of package [capacity/engine] to the Recorder's
// [latency.Config.Sinks]. It needs the chunks and both token counts of each request.
//
// # When the answer is unknown
//
//   - An unstreamed response has no time to first token. The default objective judges its total time
//     in its place, and an objective on TTFT leaves it out.
//   - A model's response in an unknown format or encoding has no time to first token. It is marked
//     [span.Record.Unread] and counted as [UnreadBody]. Its outcome is that of its status, so an error
//     inside it is missed.
//   - Token counts are the server's own, and 0 if it sends none. An OpenAI-style stream has them only if the
//     request sets stream_options.include_usage. [WithRequestBody] estimates the input tokens.
//   - The op is empty if no route matched. It is never the raw path.
//
// # For adapters
//
// This package has no names that are only for adapters. To write middleware for another transport,
// build on [latencystream.Watcher], which reads a response by the same rules.
//
// [latency/latencytest]: https://pkg.go.dev/github.com/inferlat/inferlat/latency/latencytest
// [capacity/engine]: https://pkg.go.dev/github.com/inferlat/inferlat/capacity/engine
package latencyhttp
