package latencytest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

const (
	// ChatPath is the URL path at which a Model from [Simulate] takes chat completion requests.
	ChatPath = "/v1/chat/completions"

	word          = "the " // one token, here and in most real tokenizers
	maxBody       = 8 << 20
	maxOutput     = 100_000
	defaultOutput = 64
)

type chatRequest struct {
	Model         string         `json:"model,omitempty"`
	Messages      []message      `json:"messages"`
	MaxTokens     int            `json:"max_tokens,omitempty"`
	MaxCompletion int            `json:"max_completion_tokens,omitempty"`
	Stream        bool           `json:"stream"`
	StreamOptions *streamOptions `json:"stream_options,omitempty"`
}

type message struct {
	Role    string `json:"role"`
	Content prompt `json:"content"`
}

// prompt is a message's text, which clients send as a string or as a list of parts.
type prompt string

func (p *prompt) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(p))
	}
	var parts []struct{ Text string }
	err := json.Unmarshal(data, &parts)
	var all strings.Builder
	for _, part := range parts {
		all.WriteString(part.Text)
	}
	*p = prompt(all.String())
	return err
}

type streamOptions struct {
	IncludeUsage bool `json:"include_usage"`
}

// Body returns r as an OpenAI chat completion request, which real servers accept too.
// An empty model is left out.
func (r Request) Body(model string) []byte {
	chat := chatRequest{
		Model:     model,
		Messages:  []message{{"user", prompt(strings.Repeat(word, r.InputTokens))}},
		MaxTokens: r.OutputTokens,
		Stream:    r.Stream,
	}
	if r.Stream {
		chat.StreamOptions = &streamOptions{IncludeUsage: true}
	}
	body, _ := json.Marshal(chat) // strings and numbers always encode
	return body
}

// parseRequest counts four bytes of prompt as a token. The answer is max_tokens long, or 64.
func parseRequest(body io.Reader) (Request, error) {
	var chat chatRequest
	data, err := io.ReadAll(body) // to the end, or net/http does not notice a client that leaves
	if err == nil {
		err = json.Unmarshal(data, &chat)
	}
	if err != nil {
		return Request{}, fmt.Errorf("reading the request: %w", err)
	}
	req := Request{OutputTokens: cmp.Or(chat.MaxCompletion, chat.MaxTokens, defaultOutput), Stream: chat.Stream}
	if req.OutputTokens < 1 || req.OutputTokens > maxOutput {
		return Request{}, fmt.Errorf("max_tokens is %d, want 1 to %d", req.OutputTokens, maxOutput)
	}
	for _, m := range chat.Messages {
		req.InputTokens += tokensIn(len(m.Content))
	}
	return req, nil
}
