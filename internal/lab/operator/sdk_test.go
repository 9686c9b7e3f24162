package operator

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/lab/rig"
	"github.com/inferlat/inferlat/latency/latencytest"
)

func TestOpenAIsSDKAtAFullGate(t *testing.T) {
	upstream := httptest.NewServer(latencytest.Simulate(latencytest.Simulation{Gap: time.Minute}))
	t.Cleanup(upstream.Close)
	front, debug := rig.Addr(t), rig.Addr(t)
	rig.Start(t, "http://"+front+"/readyz", rig.Example(t, "gateway"), "-listen", front, "-debug", debug,
		"-upstream", upstream.URL, "-slots", "1", "-tier", "P2", "-wait", "10ms", "-defer-on-request")
	body := latencytest.Request{InputTokens: 1, OutputTokens: 9, Stream: true}.Body("")
	holder, err := http.Post("http://"+front+latencytest.ChatPath, "application/json", strings.NewReader(string(body)))
	require.NoError(t, err)
	defer holder.Body.Close()

	client := openai.NewClient(option.WithBaseURL("http://"+front+"/v1"), option.WithAPIKey("not-a-key"))
	_, err = client.Chat.Completions.New(t.Context(), openai.ChatCompletionNewParams{
		Model: "sim", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hello")},
	})
	var refusal *openai.Error
	require.ErrorAs(t, err, &refusal, "a 202 would have been an empty answer")
	assert.Equal(t, http.StatusServiceUnavailable, refusal.StatusCode)

	_, report := get(t, "http://"+debug+"/?format=text")
	assert.Regexp(t, `P2\b[^/\n]*1 rejected`, report)
	assert.Regexp(t, `P2/retry\b.*2 rejected`, report)
}
