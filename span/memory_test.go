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
	allocs := func(stages int) float64 {
		return testing.AllocsPerRun(200, func() {
			ctx, req := tracer.Start(context.Background(), "chat")
			for range stages {
				_, s := span.Start(ctx, span.Decode)
				s.End()
			}
			req.End()
		})
	}
	assert.Equal(t, allocs(0), allocs(5))
}
