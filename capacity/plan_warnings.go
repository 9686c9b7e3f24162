package capacity

import (
	"fmt"
	"math"

	"github.com/inferlat/inferlat/internal/exact"
	"github.com/inferlat/inferlat/internal/text"
)

// warnAboutTrace notes what the replay of a trace cannot know.
func (p *Plan) warnAboutTrace(t *Trace) {
	if t == nil {
		return
	}
	shed := len(t.at) - len(t.served)
	if shed > 0 {
		p.warn("%d of the %s were shed. They are replayed with service times drawn from the others. A server that "+
			"batches would have been slower with them, and so needs more slots than this.", shed, text.Count(len(t.at), "request"))
	}
	if warning, found := t.slowdown(); found {
		p.warn("%s", warning)
	}
}

// warnIfInstancesContradictSlots compares the two counts through Little's law: an instance that
// serves its QPS keeps that QPS times the mean service time of its slots busy.
func (p *Plan) warnIfInstancesContradictSlots(model Erlang) {
	c := &p.cfg
	serving := p.Instances - c.Spares
	if p.Instances == 0 || p.Slots == 0 || model.MeanService == 0 {
		return
	}
	busyEach := c.InstanceQPS * exact.Complement(c.Derating) * model.MeanService.Seconds()
	busy := float64(serving) * busyEach
	var reason string
	slots := float64(p.Slots)
	switch {
	case serving > 1 && (serving > p.Slots || (busy-busyEach)/c.Margin > 1.5*slots):
		reason = "The instances are counted as if the peak lasted, while the slots let a short burst wait. " +
			"Also check that an instance's QPS was measured on requests like these."
	case p.Method == Replay && slots > 2*busy+3*math.Sqrt(busy)+2:
		reason = "The replay sees bursts that are too short for the count of instances. Plan with the slots."
	default:
		return
	}
	p.warn("%s and %s contradict each other. At its QPS an instance keeps %s slots busy, so these slots are the work of "+
		"about %s instances. %s", text.Count(serving, "instance"), text.Count(p.Slots, "slot"), text.Number(busyEach),
		text.Number(float64(p.Slots)/busyEach), reason)
}

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}
