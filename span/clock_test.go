package span

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/rolling/clocktest"
)

func TestParsedTimesFollowAStepOfTheClock(t *testing.T) {
	var starts []time.Time
	tracer := NewTracer(Config{Sinks: []Sink{SinkFunc(func(r *Record) { starts = append(starts, r.Start) })}})
	tracer.created = clocktest.Stepped(t, tracer.created, -8*time.Hour)

	parsed := time.Now().Round(0)
	tracer.Observe(&Record{Start: parsed})
	_, req := tracer.StartAt(t.Context(), "chat", parsed)
	req.EndAt(parsed.Add(time.Second))

	require.Len(t, starts, 2)
	for _, start := range starts {
		assert.True(t, start.Equal(parsed))
		assert.Less(t, start.Sub(tracer.created), time.Minute, "the Tracer has not run for the 8 hours of the step")
	}
}

func TestKindSurvivesJSON(t *testing.T) {
	want := map[Kind][]Kind{Served: {Called}, Called: {Served, Called}}
	b, err := json.Marshal(want)
	require.NoError(t, err)
	var got map[Kind][]Kind
	require.NoError(t, json.Unmarshal(b, &got))
	assert.Equal(t, want, got)
	assert.ErrorContains(t, json.Unmarshal([]byte(`"sent"`), new(Kind)), `"sent"`)
}
