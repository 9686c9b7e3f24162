package stream

import (
	"hash/crc32"
	"math/bits"
)

// A call is one model's answer within a response. An agent may send several on one stream.
type call struct {
	id           uint32 // a checksum of the id that its events carry, or 0
	usage        usage
	seen         output // the kinds of output that its events have held
	begun, ended uint64 // a bit for each choice that has had an event, and for each that has had a finish reason
	finished     bool   // its end marker has come
	mayEnd       bool   // its format has no end marker
}

func (c *call) complete() bool { return c.finished || c.ended != 0 && c.begun == c.ended }

// isFollowedBy reports whether e belongs to another call. A new id is not enough, since some servers
// give each event its own. Nor is output after a finish reason, since some repeat that in each event.
func (c *call) isFollowedBy(e *event) bool {
	if e.starts {
		return c.seen != 0 || c.complete()
	}
	if !c.complete() {
		return false
	}
	id := crc32.ChecksumIEEE(e.id)
	if id != 0 && c.id != 0 && id != c.id {
		hasOpenChoice := e.begun&^e.ended != 0
		return e.out != 0 || hasOpenChoice
	}
	if e.out == 0 || e.cumulative && e.usage.output == c.usage.output {
		return false
	}
	reopensChoice := e.begun&c.ended&^e.ended != 0
	return c.finished || reopensChoice
}

// add takes in an event, and returns the output that is new in it.
func (c *call) add(e *event) output {
	out := e.out
	if e.cumulative && e.usage.output != 0 && e.usage.output == c.usage.output && e.begun == c.begun {
		out = 0
	}
	if len(e.id) > 0 {
		c.id = crc32.ChecksumIEEE(e.id)
	}
	c.usage.update(e.usage)
	c.seen |= out
	c.begun |= e.begun
	c.ended |= e.ended
	c.finished = c.finished || e.finished
	c.mayEnd = c.mayEnd || e.mayEnd
	return out
}

// tokens counts reasoning as hidden if the response is a stream that showed none of it, or only a summary.
func (c *call) tokens(streamed bool) Tokens {
	t := c.usage.tokens()
	if !streamed || c.seen&reasoning != 0 {
		t.Hidden = 0
	}
	return t
}

// choices returns how many answers came side by side. Some servers number the events of a single
// answer in the field that is meant for the choice, and then finish only the last.
func (c *call) choices() int {
	if c.finished {
		return bits.OnesCount64(c.ended)
	}
	return bits.OnesCount64(c.begun)
}
