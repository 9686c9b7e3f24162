package main

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/span"
)

// refused reports whether a response holds no answer. A 202 only promises one.
func refused(resp *http.Response) bool {
	return resp.StatusCode >= http.StatusMultipleChoices || resp.StatusCode == http.StatusAccepted
}

// refusal returns the error for a response that holds no answer.
func (c *client) refusal(resp *http.Response) error {
	code := resp.StatusCode
	data, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // any part of it will do
	var body struct{ Error struct{ Message string } }
	_ = json.Unmarshal(data, &body) // if it has another shape, the message is all of it
	message := cmp.Or(body.Error.Message, strings.TrimSpace(string(data)))

	ended := outcome.OfStatus(code)
	// A gate that sheds a request sends an estimated wait alone. If there is a position too, the request
	// got through the gate's queue, and the 503 is the upstream's own.
	shedByGate := resp.Header.Get(admit.HeaderEstimatedWait) != "" && resp.Header.Get(admit.HeaderPosition) == ""
	switch {
	case code == http.StatusAccepted:
		ended, message = span.Rejected, "the request was put off until later, so it got no answer"
	case code < http.StatusBadRequest:
		ended, message = span.Invalid, "redirects are not followed; give the final -url"
	case code == http.StatusServiceUnavailable && shedByGate:
		ended = span.Rejected
	case code == http.StatusUnauthorized || code == http.StatusForbidden: // servers quote parts of a key that they refuse
		message = c.refusedCredentials()
	case c.remedy.Load() == nil: // only the first is shown
		if remedy := c.remedyFor(message); remedy != "" {
			c.remedy.CompareAndSwap(nil, &remedy)
		}
	}
	return failf(ended, "%d %s: %s", code, http.StatusText(code), cmp.Or(message, "no message"))
}

func (c *client) refusedCredentials() string {
	switch {
	case c.key != "" && c.headers.Get("Authorization") == "":
		return "the server refused the key in $" + c.keyEnv
	case len(c.headers) > 0:
		return "the server refused what -header sent"
	}
	return "no API key was sent; see -api-key-env"
}

// tooLong matches what OpenAI, vLLM, SGLang, TGI, llama.cpp and Anthropic say of a prompt that does not fit.
var tooLong = regexp.MustCompile(`(?i)context (length|size|window)|maximum model length|max_model_len|prompt is too long|` +
	`input.* too (long|large)|max_new_tokens. must be|must have less than \d+ tokens`)

// remedyFor returns advice on the flag that avoids the error in a server's message, or "" if none does.
func (c *client) remedyFor(message string) string {
	doesNotFit := tooLong.MatchString(message)
	switch {
	case doesNotFit && c.promptFile != nil:
		return "Some prompts and their answers did not fit the server's context. Take them out of the -prompts file, or lower -output-range."
	case doesNotFit && c.api == embeddingAPI:
		return "Some inputs did not fit the server's context. Shorten them with -token-range, such as -token-range 32-256."
	case doesNotFit:
		return "Some prompts and their answers did not fit the server's context. Keep their sum within it with -token-range " +
			"and -output-range, such as -token-range 128-1024 -output-range 16-256."
	case strings.Contains(message, "max_completion_tokens") && !c.maxCompletionTokens:
		return "The server does not take max_tokens, as OpenAI's reasoning models do not. Give -max-completion-tokens."
	case strings.Contains(message, "stream_options"):
		return `The server does not take stream_options. Leave it out with -extra '{"stream_options": null}'.`
	}
	return ""
}
