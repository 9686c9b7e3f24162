// Package span times one request: its stages, its streamed output and how it ended.
//
// A [Request] is a request under way, and travels in the context. Code at any depth adds to it, and
// needs only this package to do so. When the Request ends it becomes a [Record], which each [Sink] sees.
//
// # Starting and ending a request
//
// In a server, the middleware of package latency/latencyhttp or latency/latencygrpc starts and ends
// each request. Elsewhere, call Start on a latency.Recorder, or on a [Tracer] from [NewTracer] if you
// want nothing but your own sinks:
//
//	ctx, req := tracer.Start(context.Background(), "chat")
//	defer req.End()
//	req.Fail(generate(ctx))
//
// [Request.Fail] turns an error into the request's [Outcome], and does nothing for nil. A context's
// errors give [Timeout] and [Canceled]. [Request.End] does not look at the context, so pass its error
// to Fail. [Request.SetOutcome] sets an outcome, such as [Rejected], without an error.
//
// # Stages
//
// A stage is a named part of a request's time. [Time] starts one:
//
//	defer span.Time(ctx, span.Decode).End()
//
// [Start] also returns a context, and stages that start from that context nest inside:
//
//	ctx, inference := span.Start(ctx, span.Inference)
//	defer inference.End()
//
//	prefill := span.Time(ctx, span.Prefill) // inside inference
//	prefill.End()
//
// Stages may repeat and overlap, on any goroutine, and one that is left open ends with its request.
// Any name works. [Queue] and [Network] are special, because an objective can leave their time out.
//
// # Tokens and chunks
//
// [FromContext] returns the Request. Outside a request it returns nil, on which every method does
// nothing, so instrumented code also runs where nothing measures it:
//
//	req := span.FromContext(ctx)
//	req.SetModel("llama-8b")
//	req.SetInputTokens(2048)
//
// Budgets grow with the count of [Request.SetInputTokens]. For a streamed answer, call [Request.Chunk]
// for each piece of output:
//
//	for range 3 {
//		req.Chunk() // a token is ready
//	}
//
// That gives the time to first token (TTFT), the gaps between chunks, and the time per output token
// (TPOT). Call [Request.SetOutputTokens] as well, since a chunk may hold several tokens. The HTTP
// middleware does all of this itself for a response in a format that it knows.
//
// Each name given to [Request.SetModel] makes a series, so never pass a client's text unchecked. For
// values that are many, such as tenants, use [Request.SetLabel].
//
// # Times that are already known
//
// [Tracer.StartAt], [Add], [Request.ChunkRange] and [Request.EndAt] take times in place of reading the
// clock. Use them for a log, or for the times that an engine reports:
//
//	ctx, req := tracer.StartAt(context.Background(), "chat", arrived)
//	first := arrived.Add(queue + prefill)
//	span.Add(ctx, span.Queue, arrived, queue)
//	span.Add(ctx, span.Prefill, arrived.Add(queue), prefill)
//	span.Add(ctx, span.Decode, first, decode)
//	req.ChunkRange(first, first.Add(decode), 50)
//	req.EndAt(first.Add(decode))
//
// # Reading a finished request
//
// [SinkFunc] makes a Sink of a function. List it in [Config.Sinks], or in the Sinks of a latency.Config:
//
//	logSlow := span.SinkFunc(func(r *span.Record) {
//		if r.Total > time.Second {
//			logger.Warn("slow", "request", r)
//		}
//	})
//
// The Record is valid only during the call, and [Record.Clone] keeps it. [Record.TTFT], [Record.TPOT]
// and [Record.StageTime] give its measures, and [Record.Excluding] gives them without the time in the
// queue. A Record prints as a waterfall:
//
//	chat: ok in 1.39s, TTFT 903ms
//	queue     |=============           | 780ms
//	prefill   |             ===        | 123ms
//	decode    |                ========| 490ms
//	(stream)  |                ::::::::| 50 chunks
//
// With [Config.TracerProvider], or inside a recording OpenTelemetry span, the request and its stages
// are spans of a trace too.
//
// # When the answer is unknown
//
// A measure that a request lacks comes with false: there is no TTFT without a chunk, and no TPOT
// without two. A token count of 0 means unknown. [Record.Unread] marks a model's response that the
// middleware could not read.
//
// Recording never panics or returns an error. Odd input, such as a time that runs backwards, is
// clamped or dropped, and counted as an [Anomaly].
//
// # For adapters
//
// Most programs need none of these:
//
//   - Middleware reports what it has read with [Request.Infer], [Inferred], [Request.InferChunk],
//     [Request.InferChunkAfter] and [Request.InferOutput]. It counts anomalies with [Request.Note], and
//     keeps time with [Request.Now] and [Request.Started].
//   - A [LiveSink] also hears when a request starts.
//   - [Request.Peek], [Tracer.InFlight], [Tracer.AllInFlight], [Record.OpenStage] and [Record.Silence]
//     describe requests that have not ended.
//   - A [Builder] makes Records in bulk, for a reader of logs.
//   - [Record.AddGapsTo], [Record.BurstChunks] and [Record.Span] serve sinks that sum up or annotate requests.
package span
