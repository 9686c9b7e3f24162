package latencytest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// ServeHTTP answers with an OpenAI chat completion, with usage and with timings as vLLM reports them.
// Headers go out with the first token.
//
// A Model that plays scripts streams its answer to any request, and takes the body as the prompt.
// A script's error is status 500 before the first token and an error event after it, except that
// io.ErrUnexpectedEOF then cuts the stream short.
//
// A simulated Model serves POST [ChatPath] and GET /health. It counts four bytes of the messages as
// a token, and answers with max_tokens tokens, or 64, streamed if the request asks for that.
func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const only = "only POST " + ChatPath + " is served"
	switch {
	case m.scripts != nil:
		size, err := io.Copy(io.Discard, r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		m.answer(Request{InputTokens: tokensIn(int(size))}).writeStream(w, r)
	case r.URL.Path == "/health":
		w.WriteHeader(http.StatusOK)
	case r.URL.Path != ChatPath:
		writeError(w, http.StatusNotFound, only)
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		writeError(w, http.StatusMethodNotAllowed, only)
	default:
		m.serveChat(w, r)
	}
}

func (m *Model) serveChat(w http.ResponseWriter, r *http.Request) {
	req, err := parseRequest(http.MaxBytesReader(w, r.Body, maxBody))
	switch {
	case err != nil:
		writeError(w, http.StatusBadRequest, err.Error())
	case req.Stream:
		m.answer(req).writeStream(w, r)
	default:
		m.answer(req).writeWhole(w, r)
	}
}

func (a *answer) writeWhole(w http.ResponseWriter, r *http.Request) {
	if err := a.run(r.Context()); err != nil {
		writeError(w, http.StatusInternalServerError, err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{%s,"choices":[{"index":0,"message":{"role":"assistant","content":"%s"},"finish_reason":"length"}],%s}`,
		a.head("chat.completion"), strings.Repeat(a.token, a.sent), a.totals())
}

func (a *answer) writeStream(w http.ResponseWriter, r *http.Request) {
	head := "data: {" + a.head("chat.completion.chunk")
	event := func(delta, finish string) string {
		return head + `,"choices":[{"index":0,"delta":{` + delta + `},"finish_reason":` + finish + "}]}\n\n"
	}
	token := event(`"content":"`+a.token+`"`, "null")
	finish := `"stop"`
	if a.simulated {
		finish = `"length"`
	}
	control := http.NewResponseController(w)
	w.Header().Set("Content-Type", "text/event-stream")
	a.emit = func() bool {
		if a.simulated && a.sent == 1 {
			fmt.Fprint(w, event(`"role":"assistant","content":""`, "null"))
		}
		fmt.Fprint(w, token)
		_ = control.Flush() // a client that has left cancels the context
		return true
	}

	err := a.run(r.Context())
	switch {
	case err == nil:
		fmt.Fprint(w, event("", finish)+head+`,"choices":[],`+a.totals()+"}\n\ndata: [DONE]\n\n")
	case a.sent == 0:
		writeError(w, http.StatusInternalServerError, err.Error())
	case !errors.Is(err, io.ErrUnexpectedEOF):
		fmt.Fprintf(w, `data: {"error":{"message":%s}}`+"\n\n", quote(err.Error()))
	}
}

// head returns the fields that begin every event or answer.
func (a *answer) head(object string) string {
	fields := fmt.Sprintf(`"object":"%s","model":%s`, object, quote(a.name))
	if !a.simulated {
		return fields
	}
	return fmt.Sprintf(`"id":"chatcmpl-sim","created":%d,%s`, time.Now().Unix(), fields)
}

// totals returns the usage and the timings that end an answer. They follow vLLM, whose
// time to first token starts when the request leaves the queue.
func (a *answer) totals() string {
	ms := func(from, to time.Time) float64 { return float64(to.Sub(from)) / float64(time.Millisecond) }
	return fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d},`+
		`"metrics":{"queue_time_ms":%f,"time_to_first_token_ms":%f,"generation_time_ms":%f}`,
		a.InputTokens, a.sent, a.InputTokens+a.sent,
		ms(a.queuedAt, a.startedAt), ms(a.startedAt, a.firstAt), ms(a.firstAt, a.lastAt))
}

func writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error":{"message":%s}}`, quote(message))
}

func quote(s string) []byte {
	b, _ := json.Marshal(s) // a string always encodes
	return b
}
