package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	// Path is where the server takes chat completion requests.
	Path = "/v1/chat/completions"

	word      = "the " // one token, here and in most real tokenizers
	maxBody   = 8 << 20
	maxOutput = 100_000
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
		return Request{}, fmt.Errorf("sim: reading the request: %w", err)
	}
	req := Request{OutputTokens: cmp.Or(chat.MaxCompletion, chat.MaxTokens, 64), Stream: chat.Stream}
	if req.OutputTokens < 1 || req.OutputTokens > maxOutput {
		return Request{}, fmt.Errorf("sim: max_tokens is %d, want 1 to %d", req.OutputTokens, maxOutput)
	}
	for _, m := range chat.Messages {
		req.InputTokens += (len(m.Content) + len(word) - 1) / len(word)
	}
	return req, nil
}

// ServeHTTP answers POST [Path], streamed or not, with usage and vLLM's per-request metrics,
// and GET /health. Headers go out with the first token. It records stages on the request in
// the context, and leaves chunks and token counts to whatever reads the response.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/health":
		w.WriteHeader(http.StatusOK)
	case r.URL.Path != Path:
		writeError(w, http.StatusNotFound, "sim: only POST "+Path+" is served")
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		writeError(w, http.StatusMethodNotAllowed, "sim: only POST "+Path+" is served")
	default:
		s.chat(w, r)
	}
}

func (s *Server) chat(w http.ResponseWriter, r *http.Request) {
	req, err := parseRequest(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		writeError(w, http.StatusBadRequest, err.Error())
		return
	}
	j, answer := s.newJob(req), whole
	if req.Stream {
		answer = stream
	}
	if err := answer(w, r, j); err != nil && (!req.Stream || j.produced == 0) {
		writeError(w, http.StatusInternalServerError, err.Error())
	}
}

func whole(w http.ResponseWriter, r *http.Request, j *job) error {
	if err := j.run(r.Context(), nil); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{%s,"choices":[{"index":0,"message":{"role":"assistant","content":"%s"},"finish_reason":"length"}],%s}`,
		j.head("chat.completion"), strings.Repeat(word, j.produced), j.totals())
	return nil
}

func stream(w http.ResponseWriter, r *http.Request, j *job) error {
	head := "data: {" + j.head("chat.completion.chunk")
	event := func(delta, finish string) string {
		return head + `,"choices":[{"index":0,"delta":{` + delta + `},"finish_reason":` + finish + "}]}\n\n"
	}
	token := event(`"content":"`+word+`"`, "null")
	control := http.NewResponseController(w)
	// A failed write cancels the request's context, which ends the job.
	err := j.run(r.Context(), func() {
		if j.produced == 0 {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, event(`"role":"assistant","content":""`, "null"))
		}
		fmt.Fprint(w, token)
		control.Flush()
	})
	if err != nil {
		return err
	}
	fmt.Fprint(w, event("", `"length"`)+head+`,"choices":[],`+j.totals()+"}\n\ndata: [DONE]\n\n")
	return nil
}

func (j *job) head(object string) string {
	return fmt.Sprintf(`"id":"chatcmpl-sim","object":"%s","created":%d,"model":%s`, object, time.Now().Unix(), quote(j.Model))
}

// totals follows vLLM, whose time to first token starts when the request leaves the queue.
func (j *job) totals() string {
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	return fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d},`+
		`"metrics":{"time_to_first_token_ms":%.3f,"generation_time_ms":%.3f,"queue_time_ms":%.3f}`,
		j.req.InputTokens, j.produced, j.req.InputTokens+j.produced, ms(j.prefill), ms(j.decoded), ms(j.queued))
}

func writeError(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error":{"message":%s,"code":%d}}`, quote(text), status)
}

func quote(s string) []byte {
	b, _ := json.Marshal(s) // a string always encodes
	return b
}
