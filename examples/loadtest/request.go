package main

import (
	"cmp"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// An api is the kind of endpoint that the requests go to.
type api string

const (
	chatAPI       api = "chat"
	completionAPI api = "completions"
	embeddingAPI  api = "embeddings"
)

// A call is one request, ready to be sent.
type call struct {
	body      []byte
	input     int  // its tokens, until the server has counted them
	estimated bool // input was estimated from the length of a real text
}

// newCall returns a run's i-th request.
func (c *client) newCall(i int) call {
	input, output := c.size(i)
	prompts := make([]prompt, c.batch)
	next := call{estimated: c.promptFile != nil}
	for j := range prompts {
		if c.promptFile == nil {
			prompts[j] = prompt{text: words(input, rand.IntN)}
			next.input += input
		} else {
			prompts[j] = c.nextPrompt()
			next.input += estimateTokens(prompts[j].text)
		}
		next.input += c.prefixTokens
	}
	if c.answer == (tokenRange{}) && c.recorded == nil {
		output = cmp.Or(prompts[0].output, output)
	}
	next.body = c.body(prompts, output)
	return next
}

// nextPrompt goes on through the file from run to run, since a server would answer a prompt that
// it has seen from its cache.
func (c *client) nextPrompt() prompt {
	used := c.promptsUsed.Add(1) - 1
	return c.promptFile.prompts[used%uint64(len(c.promptFile.prompts))]
}

func (c *client) body(prompts []prompt, output int) []byte {
	fields := map[string]any{}
	switch c.api {
	case chatAPI:
		fields["messages"] = prompts[0].chat(c.prefix)
	case completionAPI:
		fields["prompt"] = c.prefix + prompts[0].text
	case embeddingAPI:
		inputs := make([]string, len(prompts))
		for i, p := range prompts {
			inputs[i] = c.prefix + p.text
		}
		fields["input"] = inputs
	}
	if c.api != embeddingAPI {
		fields[c.outputField()] = output
		fields["stream"] = c.stream
	}
	if c.model != "" {
		fields["model"] = c.model
	}
	if c.stream {
		fields["stream_options"] = map[string]bool{"include_usage": true}
	}
	for name, value := range c.extra {
		fields[name] = value
		if string(value) == "null" {
			delete(fields, name)
		}
	}
	body, _ := json.Marshal(fields) // strings, numbers and JSON that has been parsed
	return body
}

func (c *config) outputField() string {
	if c.maxCompletionTokens {
		return "max_completion_tokens"
	}
	return "max_tokens"
}

// chat returns the prompt as messages whose text begins with prefix.
func (p prompt) chat(prefix string) []message {
	if p.messages == nil {
		return []message{newMessage("user", prefix+p.text)}
	}
	if prefix == "" {
		return p.messages
	}
	// The prefix is a system message, which all prompts then begin with. Some chat templates allow only one.
	if string(p.messages[0]["role"]) != `"system"` {
		return slices.Concat([]message{newMessage("system", prefix)}, p.messages)
	}
	messages := slices.Clone(p.messages)
	messages[0] = maps.Clone(messages[0])
	messages[0]["content"] = jsonString(prefix + messages[0].text())
	return messages
}

// words returns short common words, which most tokenizers take as a token each. Those of a prompt
// follow no seed: a server would answer a prompt that it has seen, in this run or the last, from its cache.
func words(tokens int, intN func(int) int) string {
	const common, size = " the and for are but not you all can was one our out day get has", 4
	var b strings.Builder
	b.Grow(tokens * size)
	for range tokens {
		at := size * intN(len(common)/size)
		b.WriteString(common[at : at+size])
	}
	return b.String()
}

// sharedPrefix returns the text that every prompt begins with. It follows the seed, as a real
// system prompt stays the same from run to run.
func (c *config) sharedPrefix() string {
	if c.prefixTokens == 0 {
		return ""
	}
	return words(c.prefixTokens, rand.New(rand.NewPCG(c.seed, 0)).IntN) + "\n"
}
