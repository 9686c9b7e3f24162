package reqlog

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// noParent is the parent of a stage that ran inside no other.
const noParent = -1

// readStageList reads stages that have their own start, end and parent.
func (r *row) readStageList(q *Request) {
	if !r.given(fStages) {
		return
	}
	var list []struct {
		Name   string
		Parent *float64
		Start  float64  `json:"start_ms"`
		End    *float64 `json:"end_ms"`
		Open   bool
	}
	if json.Unmarshal([]byte(r.text(fStages)), &list) != nil {
		r.fail(r.cell(fStages).Want(`a list such as [{"name": "queue", "start_ms": 0, "end_ms": 40}]`))
		return
	}
	before := len(q.Intervals)
	for i, s := range list {
		parent := float64(noParent)
		if s.Parent != nil {
			parent = *s.Parent
		}
		timed := s.End != nil && s.Start >= 0 && *s.End >= s.Start && *s.End <= year.Seconds()*1e3
		if s.Name == "" || !timed || parent < noParent || parent >= float64(i) {
			r.fail(fmt.Errorf("stage %d of %d needs a name, a start_ms from 0, an end_ms from there to a year, "+
				"and as its parent -1 or the index of an earlier stage", i+1, len(list)))
			return
		}
		run := span.StageRun{Name: s.Name, Parent: int(parent), Start: nanos.FromSeconds(s.Start / 1e3), End: nanos.FromSeconds(*s.End / 1e3), Open: s.Open}
		if run.Parent != noParent {
			run.Parent += before
		}
		q.Intervals = append(q.Intervals, run)
	}
}

// readStageColumns lays stages that have only a duration end to end from the request's start.
// Prefill and decode go inside inference, if there is that too.
func (r *row) readStageColumns(q *Request) {
	var at, inside time.Duration
	inference := noParent
	for i := range r.sources[fStage] {
		s := &r.sources[fStage][i]
		if r.cells[s.index].Missing() {
			continue
		}
		d := r.withinTotal(s, q)
		if s.name == span.Queue && q.HasTTFT && exceeds(d, q.First) {
			r.fail(r.cells[s.index].Want("at most the TTFT of " + text.Precise(q.First) + ", which counts from the request's start"))
		}
		if inference != noParent && (s.name == span.Prefill || s.name == span.Decode) {
			q.Intervals = append(q.Intervals, span.StageRun{Name: s.name, Parent: inference, Start: inside, End: inside + d})
			inside += d
			continue
		}
		if s.name == span.Inference {
			inference, inside = len(q.Intervals), at
		}
		q.Intervals = append(q.Intervals, span.StageRun{Name: s.name, Parent: noParent, Start: at, End: at + d})
		at += d
		if exceeds(at, q.Total) {
			r.fail(fmt.Errorf("the stages add up to more than the total of %s; for stages that overlap, use a stages list",
				text.Precise(q.Total)))
			return
		}
	}
}
