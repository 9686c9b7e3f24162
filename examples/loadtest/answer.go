package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/span"
)

// read gives the generator's request the chunks, token counts and model of an answer.
func (c *client) read(ctx context.Context, resp *http.Response) error {
	request := span.FromContext(ctx)
	media := stream.MediaOf(resp.Header.Get("Content-Type"))
	if media == stream.Opaque {
		return failf(span.Invalid, "the answer is %s, not a model's", resp.Header.Get("Content-Type"))
	}
	body := stream.NewReader(media, stream.Encoded(resp.Header.Get("Content-Encoding")))
	note := func() {
		chunks, now := body.Take(), request.Now()
		for i := range chunks.Reasoning + chunks.Answer {
			request.InferChunk(now, i >= chunks.Reasoning)
		}
	}
	var err error
	for buffer := make([]byte, 8<<10); err == nil; note() {
		var n int
		n, err = resp.Body.Read(buffer)
		body.Feed(buffer[:n])
	}
	whole := errors.Is(err, io.EOF)
	body.Close(!whole)
	note()

	s := body.Summary()
	request.Infer(span.Inferred{InputTokens: s.InputTokens, OutputTokens: s.OutputTokens, HiddenTokens: s.HiddenTokens})
	if s.Model != "" {
		c.served.Store(new(c.redact(s.Model)))
	}
	switch {
	case s.Failed:
		return failf(span.Error, "the answer reported an error: %s", cmp.Or(s.ErrorKind, "of no stated kind"))
	case !whole && !body.Complete():
		return cmp.Or(ctx.Err(), failf(span.Truncated, "the answer broke off: %v", err))
	case body.Truncated():
		return failf(span.Truncated, "the stream ended with no finish reason")
	case c.stream && !s.Streamed:
		return failf(span.Invalid, "the answer is not a model's stream; for a server that does not stream, use -stream=false")
	case !s.Streamed && s.Events == 0 && !s.Unread:
		return failf(span.Invalid, "the answer is not JSON")
	}
	return nil
}
