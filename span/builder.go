package span

import "time"

// A Builder gives stages and chunks to the Record of a request that is over, such as one from a log.
// It reads no clock and runs no sink; pass what it builds to [Tracer.Observe]. Its times count from
// the request's start, and are clipped to the request.
//
// The zero value is ready. A Builder is for one goroutine, and reuses its memory for each Record.
//
// It is for readers of large logs; most programs do not need it. [Tracer.StartAt] replays a few requests.
type Builder struct {
	state state
}

// Begin starts a Record with the exported fields of rec, except for Chunks, which [Builder.AddChunks] counts.
func (b *Builder) Begin(rec *Record) {
	st := &b.state
	stages, totals, waits := st.stages[:0], st.totals[:0], st.waits[:0]
	gaps, folded := st.chunks.gaps, st.chunks.folded
	st.Record = *rec
	st.stages, st.totals, st.waits, st.waited = stages, totals, waits, waitTotals{}
	st.chunks.gaps, st.chunks.folded = gaps, folded
	st.chunks.reset()
	st.Chunks, st.span, st.sweep.known = 0, nil, 0
}

// AddStage adds a run of a stage. Its Parent is the index of one that was added before it, and any
// other number means none. Its attributed times are worked out, not read.
func (b *Builder) AddStage(run StageRun) {
	st := &b.state
	if len(st.stages) == maxStages {
		st.DroppedStages = min(st.DroppedStages, maxCount-1) + 1
		return
	}
	if run.Parent < 0 || run.Parent >= len(st.stages) {
		run.Parent = noStage
	}
	run.Name, run.End = (*Tracer)(nil).name(run.Name), max(run.End, run.Start)
	st.stages = append(st.stages, run)
}

// AddChunks adds n chunks after those so far, as [Request.ChunkRange] does: only the times of the
// first and the last of them are known.
func (b *Builder) AddChunks(first, last time.Duration, n int) {
	if n <= 0 {
		return
	}
	var none *Request // A nil Request counts no anomalies, and there is no Tracer to count them in.
	none.addChunk(&b.state, first, true)
	none.addLaterChunks(&b.state, last, n-1)
}

// Record returns the finished Record. Call it once after each [Builder.Begin]. The Record is valid
// until the next one; [Record.Clone] keeps it.
func (b *Builder) Record() *Record {
	st := &b.state
	st.Total = max(st.Total, 0)
	st.finalize(&st.sweep)
	return &st.Record
}
