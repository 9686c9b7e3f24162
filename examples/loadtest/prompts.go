package main

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/examples/internal/table"
	"github.com/inferlat/inferlat/internal/text"
)

const (
	// maxEntry is the size of the largest entry of a prompt file.
	maxEntry = 16 << 20

	// Reading stops at whichever of these comes first. The whole of ShareGPT is 700 MB.
	maxPrompts     = 100_000
	maxPromptBytes = 256 << 20

	// bytesPerToken is about right for English. The server's own count replaces the estimate.
	bytesPerToken = 4
)

// A prompt is what one request asks.
type prompt struct {
	text     string    // for a chat, the text of all its messages
	messages []message // nil for a plain text
	output   int       // the tokens to ask for; 0 if the file does not say
}

// A message is one of a chat's, with whatever members the file gives it.
type message map[string]json.RawMessage

func newMessage(role, content string) message {
	return message{"role": jsonString(role), "content": jsonString(content)}
}

func jsonString(s string) json.RawMessage {
	encoded, _ := json.Marshal(s) // any string has an encoding
	return encoded
}

// text returns a message's content, without its images or audio.
func (m message) text() string {
	var whole string
	if json.Unmarshal(m["content"], &whole) == nil {
		return whole
	}
	var parts []struct{ Text string }
	_ = json.Unmarshal(m["content"], &parts) // content of another shape is for the server to refuse
	var b strings.Builder
	for _, part := range parts {
		b.WriteString(part.Text)
	}
	return b.String()
}

func chatPrompt(messages []message, output int) prompt {
	texts := make([]string, len(messages))
	for i, m := range messages {
		texts[i] = m.text()
	}
	return prompt{text: strings.Join(texts, "\n"), messages: messages, output: output}
}

func estimateTokens(s string) int { return (len(s) + bytesPerToken - 1) / bytesPerToken }

// A promptFile is the prompts of -prompts, in the file's order.
type promptFile struct {
	prompts []prompt
	empty   int    // entries that had nothing to ask
	cut     bool   // the file has more than were kept
	digest  string // of the entries that were read
}

func readPromptFile(path string) (*promptFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("-prompts: %w", err)
	}
	defer file.Close()
	prompts, err := readPrompts(file)
	if err != nil {
		return nil, fmt.Errorf("-prompts %s: %w", path, err)
	}
	return prompts, nil
}

// readPrompts reads JSON Lines, or one JSON array, an entry at a time.
func readPrompts(src io.Reader) (*promptFile, error) {
	plain, err := table.Text(src)
	if err != nil {
		return nil, err
	}
	entries := newEntryReader(plain)
	file := new(promptFile)
	digest := sha256.New()
	size := 0
	for n := 1; ; n++ {
		raw, err := entries.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if len(file.prompts) == maxPrompts || size > maxPromptBytes {
			file.cut = true
			break
		}
		var p prompt
		if err == nil {
			p, err = parsePrompt(raw)
		}
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", n, err)
		}
		if p.text == "" && p.messages == nil {
			file.empty++
			continue
		}
		file.prompts = append(file.prompts, p)
		size += p.size()
		fmt.Fprintln(digest, len(p.text), p.output, p.text)
	}
	if len(file.prompts) == 0 {
		return nil, errors.New("it has no prompts")
	}
	file.digest = fmt.Sprintf("%x", digest.Sum(nil)[:4])
	return file, nil
}

// size returns about how many bytes p holds.
func (p prompt) size() int {
	const perMember = 64
	size := len(p.text)
	for _, m := range p.messages {
		size += perMember
		for name, value := range m {
			size += perMember + len(name) + len(value)
		}
	}
	return size
}

// An entryReader reads the values of JSON Lines or of a JSON array, none of them over maxEntry.
type entryReader struct {
	limit   io.LimitedReader
	decoder *json.Decoder
	inArray bool
}

func newEntryReader(src io.Reader) *entryReader {
	in := bufio.NewReader(src)
	head, _ := in.Peek(in.Size()) // an error comes again with the next read
	r := &entryReader{limit: io.LimitedReader{R: in, N: maxEntry}}
	r.decoder = json.NewDecoder(&r.limit)
	if strings.HasPrefix(strings.TrimSpace(string(head)), "[") {
		_, _ = r.decoder.Token() // the bracket
		r.inArray = true
	}
	return r
}

// next returns io.EOF after the last entry.
func (r *entryReader) next() (json.RawMessage, error) {
	r.limit.N = maxEntry
	if r.inArray && !r.decoder.More() {
		return nil, r.endArray()
	}
	var raw json.RawMessage
	err := r.decoder.Decode(&raw)
	switch {
	case err == nil:
		return raw, nil
	case r.limit.N == 0:
		return nil, fmt.Errorf("it is over %d MiB", maxEntry>>20)
	case errors.Is(err, io.EOF) && !r.inArray:
		return nil, io.EOF
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errCutShort
	}
	return nil, fmt.Errorf(`%w; want JSON such as {"prompt": "Hello"} on each line, or a ShareGPT file`, err)
}

var errCutShort = errors.New("the file ends in the middle of it")

func (r *entryReader) endArray() error {
	if _, err := r.decoder.Token(); err != nil {
		return errCutShort
	}
	if _, err := r.decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New(`there is more after the first array; put a chat's messages in an object, as {"messages": [...]}`)
	}
	return io.EOF
}

// An entry has the members that name a prompt and its answer's length in the files of vLLM, GuideLLM,
// OpenAI's batch API and ShareGPT.
type entry struct {
	Prompt, Text, Input *string
	Messages            []message
	Conversations       []struct{ From, Value string }
	Body                json.RawMessage

	// These are floats because a data frame writes 3 as 3.0.
	OutputTokens        float64 `json:"output_tokens"`
	MaxTokens           float64 `json:"max_tokens"`
	MaxCompletionTokens float64 `json:"max_completion_tokens"`
}

func parsePrompt(raw json.RawMessage) (prompt, error) {
	var whole string
	if raw[0] == '"' && json.Unmarshal(raw, &whole) == nil {
		return prompt{text: whole}, nil
	}
	var e entry
	err := json.Unmarshal(raw, &e)
	if body := e.Body; err == nil && len(body) > 0 && body[0] == '{' {
		e = entry{}
		err = json.Unmarshal(body, &e)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return prompt{}, fmt.Errorf("%q cannot be a JSON %s", strings.ToLower(wrong.Field), text.Fit(wrong.Value, 40))
	}
	asked := cmp.Or(e.OutputTokens, e.MaxCompletionTokens, e.MaxTokens)
	if asked < 0 || asked > maxTokens || asked != math.Trunc(asked) {
		return prompt{}, fmt.Errorf("it asks for %v tokens, want a whole number from 1 to %d", asked, maxTokens)
	}
	output := int(asked)
	plain := cmp.Or(e.Prompt, e.Text, e.Input)
	switch {
	case err != nil:
	case len(e.Messages) > 0:
		if slices.ContainsFunc(e.Messages, func(m message) bool { return m["role"] == nil }) {
			return prompt{}, errors.New(`one of its messages has no "role"`)
		}
		return chatPrompt(e.Messages, output), nil
	case e.Conversations != nil:
		return e.firstExchange(), nil
	case plain != nil:
		return prompt{text: *plain, output: output}, nil
	}
	return prompt{}, errors.New(`want an object with "prompt", "text", "input", "messages" or "conversations"`)
}

// firstExchange returns the first thing that the user of a ShareGPT conversation said, after its
// system prompt if it has one, and asks for an answer as long as the recorded one.
func (e *entry) firstExchange() prompt {
	var messages []message
	for i, turn := range e.Conversations {
		switch {
		case turn.From == "system":
			messages = append(messages, newMessage("system", turn.Value))
		case (turn.From == "human" || turn.From == "user") && turn.Value != "":
			output := 0
			if i+1 < len(e.Conversations) {
				output = min(estimateTokens(e.Conversations[i+1].Value), maxTokens)
			}
			return chatPrompt(append(messages, newMessage("user", turn.Value)), output)
		}
	}
	return prompt{}
}
