package latencyhttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyhttp"
)

func TestAResponseIsOverdueOnlyWithoutOutput(t *testing.T) {
	const (
		events = "text/event-stream"
		token  = `data: {"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":"a"}}]}` + "\n\n"
		role   = `data: {"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"role":"assistant"}}]}` + "\n\n"
	)
	for name, c := range map[string]struct {
		media, first, repeated string
		overdue                bool
	}{
		"a long answer":               {events, role, token, false},
		"an application's own events": {events, "", `data: {"progress":1}` + "\n\n", false},
		"plain text":                  {"text/plain", "", "a word ", false},
		"events that have stopped":    {events, `data: {"progress":1}` + "\n\n", "", true},
		"comments before a model":     {events, "", ": processing\n\n", true},
		"comments after a token":      {events, token, ": processing\n\n", true},
		"a model's empty events":      {events, role, role, true},
		"white space before a body":   {"application/json", "", "\n", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			rec, err := latency.New(latency.Config{})
			require.NoError(t, err)
			latencyhttp.Handler(rec, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", c.media)
				_, _ = io.WriteString(w, c.first)
				for range 120 {
					_, _ = io.WriteString(w, c.repeated)
					assert.NoError(t, http.NewResponseController(w).Flush())
					time.Sleep(time.Second)
				}
				_, stuck := rec.Recent().Stuck()
				assert.Equal(t, c.overdue, stuck, name)
			})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil))
		})
	}
}
