// Package span times one request: its stages, its streamed output and how it ended.
//
// A [Tracer], or a latency.Recorder, starts a [Request] and puts it in the context. Code anywhere
// below times its part with [Time] or [Start], from any goroutine, and says what it knows through
// [FromContext]. Outside a request all of that does nothing. When the request ends, each [Sink]
// sees it as a [Record].
//
// Nothing here panics or returns an error on odd input. It is clamped or dropped, and counted as
// an [Anomaly].
package span
