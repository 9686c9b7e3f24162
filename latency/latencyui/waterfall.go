package latencyui

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// A lane is a row of a waterfall: one or more runs of a stage, against the request's total.
type lane struct {
	Name, Color, Time string
	Indent            int
	Bars              path
}

const (
	maxLanes  = 40 // in a list of requests
	maxIndent = 6
)

// waterfall returns a lane for each stage of rec and one for its stream. If that makes more than
// limit, the runs of a stage share a lane, and then the shortest lanes are left out and counted.
func waterfall(rec *span.Record, limit int) (lanes []lane, hidden int) {
	var root stageNode
	nodes := root.addStages(rec, len(rec.Stages()) > limit)
	var distinct []*stageNode // parents before their children
	for i, in := range rec.Stages() {
		nodes[i].runs = append(nodes[i].runs, in)
		if len(nodes[i].runs) == 1 {
			distinct = append(distinct, nodes[i])
		}
	}
	// No child outweighs its parent, so the heaviest nodes form a tree.
	slices.SortStableFunc(distinct, func(a, b *stageNode) int { return cmp.Compare(b.weight, a.weight) })
	shown := distinct[:min(len(distinct), limit)]
	for _, n := range distinct[len(shown):] {
		hidden += len(n.runs)
		n.runs = nil
	}
	var visit func(parent *stageNode)
	visit = func(parent *stageNode) {
		children := slices.DeleteFunc(parent.children, func(n *stageNode) bool { return n.runs == nil })
		for _, n := range children {
			slices.SortStableFunc(n.runs, func(a, b span.StageRun) int { return cmp.Compare(a.Start, b.Start) })
		}
		slices.SortStableFunc(children, func(a, b *stageNode) int { return cmp.Compare(a.runs[0].Start, b.runs[0].Start) })
		for _, n := range children {
			lanes = append(lanes, stageLane(n, rec.Total))
			visit(n)
		}
	}
	visit(&root)
	first, streamed := rec.TTFT()
	if streamed {
		last, _ := rec.LastChunk()
		stream := lane{Name: "stream, " + counted(rec.Chunks, "chunk"), Color: "s-stream", Time: text.Duration(last - first)}
		stream.draw([]span.StageRun{{Start: first, End: last}}, rec.Total)
		lanes = append(lanes, stream)
	}
	return lanes, hidden + rec.DroppedStages
}

func stageLane(n *stageNode, total time.Duration) lane {
	var covered, reached time.Duration // parallel runs count once
	open := false
	for _, in := range n.runs {
		covered += max(in.End-max(in.Start, reached), 0)
		reached = max(reached, in.End)
		open = open || in.Open
	}
	l := lane{
		Name:  text.Printable(n.name) + when(len(n.runs) > 1, " ×"+withCommas(len(n.runs))),
		Color: stageColor(n.name), Time: text.Duration(covered) + when(open, "…"), Indent: min(n.depth-1, maxIndent),
	}
	l.draw(n.runs, total)
	return l
}

// draw adds runs, which are in the order of their starts, and joins those too close to tell apart.
func (l *lane) draw(runs []span.StageRun, total time.Duration) {
	const thinnest = 0.003
	for i := 0; i < len(runs); {
		left := min(fractionOf(runs[i].Start, total), 1-thinnest)
		right := left + thinnest
		for ; i < len(runs) && fractionOf(runs[i].Start, total) <= right+thinnest; i++ {
			right = max(right, fractionOf(runs[i].End, total))
		}
		l.Bars.box(left, right, 0, 1)
	}
}
