package stream

const (
	// Limit is the most that is held of one event or document, in bytes, once it has been condensed.
	Limit = 256 << 10

	wholeLimit     = 16 << 10 // an event up to this size is held as it is
	longestString  = 256      // what a condensed string keeps
	outerArraySize = 64 << 10 // what an array that is a member of the document keeps
	innerArraySize = 2 << 10  // what any other array keeps
)

// A collector holds the unfinished event. It condenses a large one as it passes, so that megabytes
// of embeddings or base64 take a few kilobytes.
type collector struct {
	held      []byte
	condenser *condenser // nil while the event is small
	overflow  bool       // even condensed, the event has passed Limit
}

func (c *collector) empty() bool { return len(c.held) == 0 && c.condenser == nil }

func (c *collector) add(p []byte) {
	if c.condenser == nil && len(c.held)+len(p) <= wholeLimit {
		c.held = append(c.held, p...)
		return
	}
	if c.condenser == nil {
		c.condenser = new(condenser)
		c.held = c.condenser.condense(c.held[:0], c.held) // in place, since the output never overtakes the input
	}
	for len(p) > 0 && !c.overflow {
		n := min(len(p), wholeLimit)
		c.held = c.condenser.condense(c.held, p[:n])
		p = p[n:]
		if len(c.held) > Limit {
			c.held, c.overflow = nil, true
		}
	}
}

// take returns the event, which is valid until the next add, and whether it stayed within Limit.
func (c *collector) take() (data []byte, ok bool) {
	data, ok = c.held, !c.overflow
	*c = collector{held: c.held[:0]}
	if cap(c.held) > 2*wholeLimit {
		c.held = nil
	}
	return data, ok
}

// A condenser rewrites a JSON object without what no format reads: the ends of long strings and long
// arrays, all but the first of a list of numbers, and values that are nested deeply. Every key of
// the objects that remain is kept, so the result says the same. Of other text it keeps the start.
type condenser struct {
	begun  bool // a byte other than white space has come
	isText bool // that byte did not start an object

	inString, escaped bool
	stringSize        int // how much of the current string has been kept
	inEscape          int // bytes that must follow before the string may be cut

	open  [maxDepth + 1]container
	depth int

	// dropping is above 0 while the rest of the innermost open container is being dropped. It counts the
	// brackets that must close before that container ends.
	dropping int
}

// A container is an object or an array that has been opened and not yet closed.
type container struct {
	isArray bool
	start   int // its offset in the output
}

// condense appends what it keeps of p to out.
func (c *condenser) condense(out, p []byte) []byte {
	for i := 0; i < len(p); i++ {
		b := p[i]
		if !c.begun && b > ' ' {
			c.begun, c.isText = true, b != '{'
		}
		switch {
		case c.isText:
			return append(out, p[i:i+min(len(p)-i, max(wholeLimit-len(out), 0))]...)
		case c.inString:
			kept := c.passInString(b)
			if kept {
				out = append(out, b)
			} else if c.inString && !c.escaped {
				i = nextStructural(p, i+1) - 1
			}
		case c.dropping > 0:
			out = c.drop(out, b)
			if c.dropping > 0 && !c.inString {
				i = nextStructural(p, i+1) - 1
			}
		case b > ' ':
			out = c.keep(out, b)
		}
	}
	return out
}

// passInString passes a byte of a string, and reports whether it is kept.
func (c *condenser) passInString(b byte) bool {
	if b == '"' && !c.escaped {
		c.inString = false
		return c.dropping == 0
	}
	kept := c.dropping == 0 && (c.stringSize < longestString || c.inEscape > 0)
	if kept {
		c.stringSize++
		switch {
		case c.escaped && b == 'u':
			c.inEscape = 4
		case !c.escaped && b == '\\':
			c.inEscape = 1
		case c.inEscape > 0:
			c.inEscape--
		}
	}
	c.escaped = !c.escaped && b == '\\'
	return kept
}

// drop passes a byte of a container whose rest is dropped. It keeps only the bracket that closes it.
func (c *condenser) drop(out []byte, b byte) []byte {
	switch b {
	case '"':
		c.inString = true
	case '{', '[':
		c.dropping++
	case '}', ']':
		c.dropping--
		if c.dropping == 0 {
			c.depth--
			return append(out, b)
		}
	}
	return out
}

// keep passes a byte that is outside any string and any dropped part.
func (c *condenser) keep(out []byte, b byte) []byte {
	switch b {
	case '"':
		c.inString, c.stringSize, c.inEscape = true, 0, 0
	case '{', '[':
		c.open[c.depth] = container{b == '[', len(out)}
		c.depth++
		if c.depth == len(c.open) {
			c.dropping = 1
		}
	case '}', ']':
		c.depth = max(c.depth-1, 0)
	case ',':
		if c.arrayIsFull(out) {
			c.dropping = 1
			return out
		}
	}
	return append(out, b)
}

// arrayIsFull reports whether the innermost container is an array whose next items are dropped.
func (c *condenser) arrayIsFull(out []byte) bool {
	if c.depth == 0 || !c.open[c.depth-1].isArray {
		return false
	}
	size := innerArraySize
	if c.depth == 2 {
		size = outerArraySize
	}
	last := out[len(out)-1]
	return '0' <= last && last <= '9' || len(out)-c.open[c.depth-1].start > size
}

var structural = [256]bool{'"': true, '\\': true, '{': true, '}': true, '[': true, ']': true}

// nextStructural returns the index of the next quote, backslash or bracket from p[i] on, or len(p).
func nextStructural(p []byte, i int) int {
	for i < len(p) && !structural[p[i]] {
		i++
	}
	return i
}
