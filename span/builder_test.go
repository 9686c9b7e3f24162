package span_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/span"
)

func ExampleBuilder() {
	var b span.Builder
	b.Begin(&span.Record{Op: "chat", Total: 2 * time.Second, OutputTokens: 51})
	b.AddStage(span.StageRun{Name: span.Queue, Parent: -1, End: 300 * time.Millisecond})
	b.AddChunks(500*time.Millisecond, 2*time.Second, 51)
	rec := b.Record()

	ttft, _ := rec.Excluding(span.QueueTime).TTFT()
	tpot, _ := rec.TPOT()
	fmt.Println(ttft, tpot)
	// Output: 200ms 30ms
}

func TestABuilderAgreesWithATracer(t *testing.T) {
	var want []byte
	tracer := span.NewTracer(span.Config{Sinks: []span.Sink{span.SinkFunc(func(r *span.Record) { want, _ = r.MarshalBinary() })}})
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(n int) time.Duration { return time.Duration(random.IntN(n)) * time.Millisecond }
	names := []string{span.Queue, span.Network, span.Decode, "search"}
	start := time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC)

	var b span.Builder
	for range 2000 {
		total := upTo(1000)
		b.Begin(&span.Record{Op: "chat", Start: start, Total: total})
		ctx, req := tracer.StartAt(context.Background(), "chat", start)
		contexts := []context.Context{ctx}
		for i := range random.IntN(5) {
			run := span.StageRun{Name: names[random.IntN(len(names))], Parent: random.IntN(i+1) - 1, Start: upTo(900)}
			run.End = run.Start + upTo(300)
			b.AddStage(run)
			contexts = append(contexts, span.Add(contexts[run.Parent+1], run.Name, start.Add(run.Start), run.End-run.Start))
		}
		for range random.IntN(3) {
			first, last, n := upTo(1000), upTo(1000), random.IntN(5)
			b.AddChunks(first, last, n)
			req.ChunkRange(start.Add(first), start.Add(last), n)
		}
		req.EndAt(start.Add(total))

		got, err := b.Record().MarshalBinary()
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestABuilderMendsOddStages(t *testing.T) {
	var b span.Builder
	b.Begin(&span.Record{Total: time.Second})
	for range 1030 {
		b.AddStage(span.StageRun{Name: "bad\xff", Parent: 5000, Start: time.Hour, End: -time.Hour})
	}
	rec := b.Record()
	assert.Equal(t, 6, rec.DroppedStages)
	assert.Equal(t, span.StageRun{Name: "bad\ufffd", Parent: -1, Start: time.Second, End: time.Second}, rec.Stages()[0])
}
