package latency

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/inferlat/inferlat/span"
)

const (
	maxNames = 32 // the names that a series keeps apart in the order of their arrival

	// After those, a name gets one of a few spare places once it has come busyName times.
	spareNames = 16
	busyName   = 16
)

// A nameSet holds the stage or class names that a series keeps apart. No name ever loses its place.
type nameSet struct {
	standard []string       // these always have a place, and take none from the others
	folded   *atomic.Uint64 // counts the names that went to "other"

	mu      sync.Mutex
	list    []string
	waiting heavyHitters[string]
}

// admit returns the name to count under: name itself if it has a place or gets one, and otherwise "other".
func (n *nameSet) admit(name string) string {
	if i := slices.Index(n.standard, name); i >= 0 {
		return n.standard[i]
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.Index(n.list, name); i >= 0 {
		return n.list[i]
	}
	if !n.hasPlaceFor(name) {
		n.folded.Add(1)
		return span.Other
	}
	name = strings.Clone(name) // it may be part of a longer string
	n.list = append(n.list, name)
	n.waiting.remove(name)
	return name
}

func (n *nameSet) hasPlaceFor(name string) bool {
	if len(n.list) < maxNames {
		return true
	}
	return len(n.list) < maxNames+spareNames && n.waiting.add(name, 2*maxNames, strings.Clone) >= busyName
}

// standardStages returns the stages that this module's own packages record, in the order of a report.
func standardStages() [14]string {
	return [...]string{
		span.ConnWait, span.DNS, span.Connect, span.TLS, span.Network, span.Preprocess, span.Queue,
		span.Upstream, span.Inference, span.Prefill, span.Decode, span.Postprocess, span.Hold, span.Client,
	}
}

// reservedStages returns the stages that a series always has a place for.
func reservedStages() []string {
	const modelLoad = "load" // as an engine such as Ollama reports it
	standard := standardStages()
	return append(standard[:], modelLoad)
}
