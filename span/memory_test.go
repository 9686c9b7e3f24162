//go:build !race

// The race detector changes what is allocated, and makes pools drop things.

package span_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/inferlat/inferlat/span"
)

func TestUnsampledRequestPaysNothingPerStage(t *testing.T) {
	tracer := span.NewTracer(span.Config{TracerProvider: newTraced(sdk.NeverSample()).TracerProvider})
	allocs := func(timed, started int) float64 {
		return testing.AllocsPerRun(200, func() { requestWithStages(tracer, timed, started) })
	}
	assert.Equal(t, allocs(0, 0), allocs(100, 1))
	assert.Equal(t, allocs(0, 0)+1, allocs(0, 9), "stages that go into contexts are allocated eight at a time")
}

// requestWithStages records a request with some stages from Time, and some from Start.
func requestWithStages(tracer *span.Tracer, timed, started int) {
	ctx, req := tracer.Start(context.Background(), "chat")
	defer req.End()
	for range timed {
		span.Time(ctx, span.Decode).End()
	}
	for range started {
		_, s := span.Start(ctx, span.Decode)
		s.End()
	}
}
