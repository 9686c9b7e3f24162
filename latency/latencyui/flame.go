package latencyui

import (
	"cmp"
	"slices"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// A flame graph shows the attributed time of sampled requests, by op and then by nested stage.
type flame struct {
	Count  string
	Height int
	Blocks []block
}

const (
	flameRow       = 22 // pixels
	maxFlameDepth  = 12
	narrowestFrame = 0.002
)

func newFlame(sample []*span.Record, order func(a, b string) int) *flame {
	if !slices.ContainsFunc(sample, func(r *span.Record) bool { return len(r.Stages()) > 0 }) {
		return nil
	}
	var root stageNode
	for _, rec := range sample {
		root.child(rec.Op, true).addStages(rec, true)
		root.weight += float64(rec.Total)
	}
	f := &flame{Count: counted(len(sample), "sampled request")}
	var draw func(parent *stageNode, x frac)
	draw = func(parent *stageNode, x frac) {
		slices.SortFunc(parent.children, func(a, b *stageNode) int { return order(a.name, b.name) })
		for _, n := range parent.children {
			width := fractionOf(n.weight, root.weight)
			if width >= narrowestFrame && n.depth <= maxFlameDepth {
				name := cmp.Or(when(n.depth == 1, opName(n.name)), text.Printable(n.name))
				mean := nanos.Round(n.weight / float64(len(sample)))
				f.Blocks = append(f.Blocks, block{
					X: x, Width: width, Y: (n.depth - 1) * flameRow, Color: cmp.Or(when(n.depth == 1, "s-op"), stageColor(n.name)),
					Label: when(width > 0.04, formatShare(float64(width))+" "+name),
					Tip:   name + "\n" + formatShare(float64(width)) + " of the time\n" + text.Duration(mean) + " per sampled request",
				})
				f.Height = max(f.Height, n.depth*flameRow)
				draw(n, x)
			}
			x += width
		}
	}
	draw(&root, 0)
	if len(f.Blocks) == 0 {
		return nil
	}
	return f
}
