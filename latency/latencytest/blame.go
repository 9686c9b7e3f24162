package latencytest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// blame names the stage that took the most of the late requests' measure, if they had stages.
func (c *evaluation) blame(late []judged) string {
	spent, staged := map[string]float64{}, false
	for _, j := range late {
		c.attribute(j.Record, spent)
		staged = staged || len(j.Stages()) > 0
	}
	names := slices.Sorted(maps.Keys(spent))
	var sum float64
	for _, name := range names {
		sum += spent[name]
	}
	if !staged || sum == 0 || c.Measure == slo.StageTime && len(names) == 1 && names[0] == c.Stage {
		return ""
	}
	top := slices.MaxFunc(names, func(a, b string) int { return cmp.Compare(spent[a], spent[b]) })
	who := "the late requests"
	if len(c.judged) == 1 {
		who = "it"
	} else if len(late) == 1 {
		who = "the late request"
	}
	what := "that time"
	if c.afterFirstChunk() {
		what = "the time after the first chunk"
	}
	where := "in " + text.Printable(top)
	if top == span.Other {
		where = "outside any stage"
	}
	return fmt.Sprintf("%s spent %s of %s %s", who, text.Percent(spent[top]/sum), what, where)
}

// afterFirstChunk reports whether the objective measures the pace of a stream.
func (c *evaluation) afterFirstChunk() bool {
	measure, _ := latency.MeasureNamed(c.Measure.String())
	return measure.AfterFirstChunk
}

// attribute adds to each stage its attributed time in the part of rec that the objective measures.
func (c *evaluation) attribute(rec *span.Record, spent map[string]float64) {
	ttft, begun := rec.TTFT()
	part := func(whole, beforeChunk time.Duration) time.Duration {
		switch {
		case begun && (c.Measure == slo.TTFT || c.Measure == slo.ResponseTime):
			return beforeChunk
		case begun && c.afterFirstChunk():
			return whole - beforeChunk
		}
		return whole
	}
	stages, rest := rec.Stages(), part(rec.Total, ttft)
	for i, in := range stages {
		d := part(in.Attributed, in.AttributedTTFT)
		rest -= d
		excluded := c.ExcludeQueue && inside(stages, i, span.Queue) || c.ExcludeNetwork && inside(stages, i, span.Network)
		if !excluded && (c.Measure != slo.StageTime || inside(stages, i, c.Stage)) {
			spent[in.Name] += float64(d)
		}
	}
	if c.Measure != slo.StageTime {
		spent[span.Other] += float64(max(rest, 0))
	}
}

// inside reports whether stage i has that name, or runs inside one that has.
func inside(stages []span.StageRun, i int, name string) bool {
	for i >= 0 && stages[i].Name != name {
		i = stages[i].Parent
	}
	return i >= 0
}
