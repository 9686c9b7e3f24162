package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/span"
)

// read gives the generator's request the chunks, token counts and model of an answer.
func (c *client) read(ctx context.Context, resp *http.Response) error {
	request := span.FromContext(ctx)
	media := stream.MediaOf(resp.Header.Get("Content-Type"))
	if media < stream.Untyped {
		return failf(span.Invalid, "the answer is %s, not a model's", resp.Header.Get("Content-Type"))
	}
	body := stream.NewReader(media, stream.EncodingOf(resp.Header.Get("Content-Encoding")), nil)
	recordChunks := func() {
		chunks, now := body.Take(), request.Now()
		for i := range chunks.Reasoning + chunks.Answer {
			request.InferChunk(now, i >= chunks.Reasoning)
		}
	}
	var err error
	buffer := make([]byte, 8<<10)
	for err == nil {
		var n int
		n, err = resp.Body.Read(buffer)
		body.Feed(buffer[:n])
		recordChunks()
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	body.Close(err != nil)
	recordChunks()

	s := body.Summary()
	request.Infer(span.Inferred{
		InputTokens: s.Input, CachedTokens: s.Cached, OutputTokens: s.Output, HiddenTokens: s.Hidden,
		Empty: s.Streamed && body.Complete(), // Empty counts only if there was no chunk.
	})
	if s.Model != "" {
		c.served.Store(new(c.redact(s.Model)))
	}
	seen := outcome.Response{Body: body.Body(), Begun: true, Called: true, Streaming: s.Streamed, Delivered: body.Complete()}
	if err != nil {
		err = cmp.Or(ctx.Err(), err)
	}
	verdict := seen.Ended(err)
	switch {
	case verdict.Outcome != span.OK:
		return failf(verdict.Outcome, "%v", verdict.Err)
	case c.stream && !s.Streamed:
		return failf(span.Invalid, "the answer is not a model's stream; for a server that does not stream, use -stream=false")
	case !s.Streamed && s.Events == 0 && !s.Unread:
		return failf(span.Invalid, "the answer is not JSON")
	}
	return nil
}
