package latencyui

import (
	"github.com/inferlat/inferlat/span"
)

// A stageNode stands for the runs of a stage, with the stages inside them as its children.
type stageNode struct {
	name     string
	depth    int
	runs     []span.StageRun
	children []*stageNode
	byName   map[string]*stageNode
	weight   float64 // nanoseconds attributed to it and to all below it
}

// child returns the child of that name if merge is set and there is one, and otherwise a new one.
func (n *stageNode) child(name string, merge bool) *stageNode {
	if merge && n.byName[name] != nil {
		return n.byName[name]
	}
	c := &stageNode{name: name, depth: n.depth + 1}
	n.children = append(n.children, c)
	if n.byName == nil {
		n.byName = map[string]*stageNode{}
	}
	n.byName[name] = c
	return c
}

// addStages puts the stages of rec below n, and returns the node of each. With merge, the runs that have
// the same name and parent share a node.
func (n *stageNode) addStages(rec *span.Record, merge bool) []*stageNode {
	stages := rec.Stages()
	nodes, weights := make([]*stageNode, len(stages)+1), make([]float64, len(stages)+1) // the request comes first
	nodes[0], weights[0] = n, float64(rec.Unattributed())
	for i, in := range stages {
		nodes[i+1] = nodes[in.Parent+1].child(in.Name, merge)
	}
	for i := len(stages); i > 0; i-- {
		weights[i] += float64(stages[i-1].Attributed)
		weights[stages[i-1].Parent+1] += weights[i]
	}
	for i, w := range weights {
		nodes[i].weight += w
	}
	return nodes[1:]
}
