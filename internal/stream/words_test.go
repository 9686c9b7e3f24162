package stream

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABlockSearchFindsWhatALoopWould(t *testing.T) {
	for name, c := range map[string]struct {
		mark   func(uint64) uint64
		wanted func(byte) bool
		filler byte
	}{
		"quotes and controls": {markQuotesAndControls, func(c byte) bool { return c == '"' || c < ' ' }, '!'},
		"all but spaces":      {markNonSpaces, func(c byte) bool { return c != ' ' }, ' '},
	} {
		const size = 20
		for b := range 256 {
			for place := range size {
				p := bytes.Repeat([]byte{c.filler}, size)
				p[place] = byte(b)
				for from := range size + 1 {
					want := 0
					for want < blockSize && from+want < size && !c.wanted(p[from+want]) {
						want++
					}
					low, high, skip := blockAt(p, from)
					got := firstMarked(c.mark(low), c.mark(high), skip)
					if got != want {
						require.Equal(t, want, got, "%s: %q from %d", name, p, from)
					}
				}
			}
		}
	}
}
