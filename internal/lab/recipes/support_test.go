// Package recipes_test runs the recipes of docs/frameworks.md against the real frameworks, and
// compares each Record with what a client saw that shares no code with inferlat.
package recipes_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// A scenario is what the model does, and is the prompt that asks for it.
const (
	succeeds   = "succeeds"
	refuses    = "refuses" // before it has sent anything, so that the server answers 500
	failsLater = "fails-later"
	isLeft     = "is-left" // it goes on until its client leaves
)

const thinking = 200 * time.Millisecond

var errRefused = errors.New("the model is down")

// generate sends the events of an OpenAI chat stream.
func generate(ctx context.Context, scenario string, send func(event []byte) error) error {
	if scenario == refuses {
		return errRefused
	}
	const word = `{"model":"m","choices":[{"delta":{"content":"a"}}]}`
	events := []string{word, word, `{"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":11,"completion_tokens":2}}`}
	switch scenario {
	case failsLater:
		events[2] = `{"error":{"message":"out of memory"}}`
	case isLeft:
		events = events[:1]
		for range 500 {
			events = append(events, word)
		}
	}
	if err := send([]byte(`{"model":"m","choices":[{"delta":{"role":"assistant"}}]}`)); err != nil {
		return err
	}
	prefill := span.Time(ctx, span.Prefill)
	time.Sleep(thinking)
	prefill.End()
	for _, event := range events {
		if err := errors.Join(ctx.Err(), send([]byte(event))); err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

func serverSent(event []byte) []byte { return append(append([]byte("data: "), event...), "\n\n"...) }

// stream answers with the model's events. It returns an error only if it has sent nothing.
func stream(ctx context.Context, w http.ResponseWriter, scenario string) error {
	err := generate(ctx, scenario, func(event []byte) error {
		w.Header().Set("Content-Type", "text/event-stream")
		_, err := w.Write(serverSent(event))
		return errors.Join(err, http.NewResponseController(w).Flush())
	})
	if errors.Is(err, errRefused) {
		return err
	}
	return nil
}

// A clientView is what a client made of an answer.
type clientView struct {
	start         time.Time
	outcome       span.Outcome
	ttft          time.Duration
	input, output int
}

func newClientView() *clientView { return &clientView{start: time.Now(), outcome: span.Truncated} }

// see takes an event, and reports whether the client wants another.
func (s *clientView) see(t *testing.T, scenario string, data []byte) bool {
	var event struct {
		Choices []struct {
			Delta  struct{ Content string }
			Reason string `json:"finish_reason"`
		}
		Usage struct {
			Input  int `json:"prompt_tokens"`
			Output int `json:"completion_tokens"`
		}
		Error *struct{}
	}
	require.NoError(t, json.Unmarshal(data, &event))
	switch {
	case event.Error != nil:
		s.outcome = span.Error
	case event.Choices[0].Reason != "":
		s.outcome, s.input, s.output = span.OK, event.Usage.Input, event.Usage.Output
	case event.Choices[0].Delta.Content != "" && s.ttft == 0:
		s.ttft = time.Since(s.start)
		if scenario == isLeft {
			s.outcome = span.Canceled
		}
	}
	return s.outcome == span.Truncated
}

// askHTTP posts to /v1/SCENARIO/chat.
func askHTTP(t *testing.T, base, scenario string) *clientView {
	s := newClientView()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Post(base+"/v1/"+scenario+"/chat", "application/json", nil)
	require.NoError(t, err)
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusInternalServerError {
		s.outcome = span.Error
		return s
	}
	require.Equal(t, http.StatusOK, resp.StatusCode)
	for lines := bufio.NewScanner(resp.Body); lines.Scan() && s.outcome != span.Canceled; {
		if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: ")); ok {
			s.see(t, scenario, data)
		}
	}
	return s
}

// A tape is a Recorder whose Records, but for nested calls, come out of a channel.
type tape struct {
	*latency.Recorder
	records chan *span.Record
}

func newTape(t *testing.T) tape {
	records := make(chan *span.Record, 16)
	rec, err := latency.New(latency.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) {
		if !r.Nested {
			records <- r.Clone()
		}
	})}})
	require.NoError(t, err)
	return tape{rec, records}
}

func (tp tape) next(t *testing.T) *span.Record {
	select {
	case rec := <-tp.records:
		return rec
	case <-time.After(20 * time.Second):
		require.FailNow(t, "no request was recorded")
		return nil
	}
}

// agree runs the four scenarios, and requires one Record of each that equals what the client saw.
// It returns the Record of the one that succeeds.
func (tp tape) agree(t *testing.T, op string, ask func(scenario string) *clientView) (succeeded *span.Record) {
	for scenario, want := range map[string]span.Outcome{succeeds: span.OK, refuses: span.Error, failsLater: span.Error, isLeft: span.Canceled} {
		saw := ask(scenario)
		rec := tp.next(t)
		require.Equal(t, want, saw.outcome, "%s: the client", scenario)
		ttft, _ := rec.TTFT()
		assert.Equal(t, op, rec.Op, scenario)
		assert.Equal(t, saw.outcome, rec.Outcome, "%s: %v", scenario, rec.Err)
		assert.Equal(t, []int{saw.input, saw.output}, []int{rec.InputTokens, rec.OutputTokens}, scenario)
		assert.InDelta(t, saw.ttft, ttft, float64(thinking/2), scenario)
		if scenario == succeeds {
			t.Logf("TTFT %v, and %v at the client", ttft, saw.ttft)
			succeeded = rec
		}
	}
	assert.Empty(t, tp.records)
	return succeeded
}

// agreeOverHTTP also requires that the handler's context carried the request.
func (tp tape) agreeOverHTTP(t *testing.T, op, base string) {
	rec := tp.agree(t, op, func(scenario string) *clientView { return askHTTP(t, base, scenario) })
	prefill, _ := rec.StageTime(span.Prefill)
	assert.GreaterOrEqual(t, prefill, thinking)
}
