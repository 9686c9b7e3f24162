package hop

import (
	"context"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/stream"
	"github.com/inferlat/inferlat/span"
)

// observed are the times that were seen of a response, counted from when the engine got the request.
type observed struct {
	answered, firstChunk, end time.Duration
	streamed                  bool // there was a first chunk
}

// engineStages turns the durations that an engine reported into intervals. Decoding starts with the first
// chunk, or sooner if it would not otherwise end in time, since output may be hidden or buffered. The other
// stages lead up to it without a gap, so a wait that the engine does not report is never taken for work.
func engineStages(e stream.Timing, seen observed) []span.StageRun {
	output := max(e.Decode, e.Inference)
	earliest, latest := seen.answered-output, seen.end-output // the bounds on when decoding starts
	if seen.streamed {
		earliest, latest = seen.end-output, seen.firstChunk
	}
	beforeOutput := e.Preprocess + e.Load + e.Queue + e.Prefill
	outputStart := max(min(max(earliest, beforeOutput), latest), 0)

	// Each End is a length at first. The loop lays the stages out backwards from outputStart.
	stages := []span.StageRun{
		{Name: span.Preprocess, End: e.Preprocess}, {Name: "load", End: e.Load},
		{Name: span.Queue, End: e.Queue}, {Name: span.Prefill, End: e.Prefill},
	}
	at := outputStart
	for i, s := range slices.Backward(stages) {
		stages[i] = span.StageRun{Name: s.Name, Parent: -1, Start: at - s.End, End: at}
		at -= s.End
	}
	if e.Decode > 0 {
		return append(stages, span.StageRun{Name: span.Decode, Parent: -1, Start: outputStart, End: outputStart + e.Decode})
	}
	return append(stages, span.StageRun{Name: span.Inference, Parent: -1, Start: outputStart, End: outputStart + e.Inference})
}

// without removes from stages, which must have no parents, those that have the name of a known one.
func without(stages, known []span.StageRun) []span.StageRun {
	return slices.DeleteFunc(stages, func(s span.StageRun) bool {
		return slices.ContainsFunc(known, func(k span.StageRun) bool { return k.Name == s.Name })
	})
}

// AddEngine adds to the served request in ctx the times that its own response reports, in its body
// and as standard stages in Server-Timing. It leaves out the stages that the request has timed itself,
// and adds none if it has made a call, which has those times already.
func AddEngine(ctx context.Context, engine stream.Timing, report Report) {
	var reported []span.StageRun
	for _, s := range report.Stages {
		if s.Parent < 0 && isServerStage(s.Name) {
			reported = append(reported, s)
		}
	}
	if engine == (stream.Timing{}) && len(reported) == 0 {
		return
	}
	request := span.FromContext(ctx)
	rec := request.Peek()
	if rec == nil {
		return
	}
	seen := observed{answered: rec.Total, end: rec.Total}
	seen.firstChunk, seen.streamed = rec.TTFT()
	stages := without(engineStages(engine, seen), reported)
	for _, own := range rec.Stages() {
		switch own.Name {
		case span.Upstream:
			return
		case span.Prefill, span.Decode:
			stages = without(stages, []span.StageRun{{Name: span.Inference}, {Name: span.Prefill}, {Name: span.Decode}})
		}
	}
	addStages(ctx, rec.Start, rec.Total, without(append(reported, stages...), rec.Stages()))
}
