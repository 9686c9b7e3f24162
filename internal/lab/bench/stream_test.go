package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/stream"
)

// streamEvent has the fields and the size of a chunk from OpenAI's chat API.
const streamEvent = `data: {"id":"chatcmpl-0123456789abcdefghijklmnopqrs","object":"chat.completion.chunk","created":%d,` +
	`"model":"gpt-4o-mini-2024-07-18","service_tier":"default","system_fingerprint":"fp_0123456789",` +
	`"choices":[{"index":0,"delta":{"content":" abc%04d"},"logprobs":null,"finish_reason":null}],"usage":null,"obfuscation":"abcd"}` + "\n\n"

// BenchmarkStreamEvent finds out whether one event is a chunk, and what it says of the model, the
// token counts, an error and the end. As in a real stream, each event has other text, and every
// so often the time at its start changes.
func BenchmarkStreamEvent(b *testing.B) {
	var events [64][]byte
	for i := range events {
		events[i] = fmt.Appendf(nil, streamEvent, 1767225600+i/32, i*i)
		require.Len(b, events[i], 330)
	}

	b.Run("inferlat", func(b *testing.B) {
		r, chunks := stream.NewReader(stream.Events, stream.Plain, nil), 0
		b.ReportAllocs()
		for b.Loop() {
			r.Feed(events[chunks%len(events)])
			chunks += r.Take().Answer
		}
		require.Equal(b, b.N, chunks)
	})

	// It knows the format beforehand, gets whole events, and decodes only the fields that matter into a value that it reuses.
	b.Run("encoding-json", func(b *testing.B) {
		var chunk struct {
			Model   string `json:"model"`
			Choices []struct {
				Delta struct {
					Content   string     `json:"content"`
					Reasoning string     `json:"reasoning_content"`
					ToolCalls []struct{} `json:"tool_calls"`
				} `json:"delta"`
				FinishReason string `json:"finish_reason"`
			} `json:"choices"`
			Usage *struct {
				Input  int `json:"prompt_tokens"`
				Output int `json:"completion_tokens"`
			} `json:"usage"`
			Error *struct{} `json:"error"`
		}
		chunks := 0
		b.ReportAllocs()
		for b.Loop() {
			clear(chunk.Choices)
			if json.Unmarshal(bytes.TrimPrefix(events[chunks%len(events)], []byte("data: ")), &chunk) == nil && chunk.Choices[0].Delta.Content != "" {
				chunks++
			}
		}
		require.Equal(b, b.N, chunks)
	})
}
