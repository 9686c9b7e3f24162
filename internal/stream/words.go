package stream

import (
	"encoding/binary"
	"math/bits"
)

// This file searches text eight bytes at a time, as little-endian words. A function that marks bytes
// returns a word in which the top bit of each such byte is set, and no other bit.
//
// The lengths of tokens and of padding are random, so the processor would mispredict the end of a loop
// over their bytes in every event. Such a loop takes fewer instructions, but makes a stream about a
// tenth slower. So nothing here branches on the text.

// lowBits and topBits have the lowest and the highest bit of each byte set.
const lowBits, topBits = 0x0101010101010101, 0x8080808080808080

// blockSize is how many bytes [blockAt] reads.
const blockSize = 16

// blockAt returns the 16 bytes from p[i] on, as two words. Near the end of p it returns the last 16,
// and skip is how many of them come before p[i]. p must have at least 16 bytes.
func blockAt(p []byte, i int) (low, high uint64, skip int) {
	skip = i + blockSize - len(p)
	skip &^= skip >> (bits.UintSize - 1) // max(skip, 0), which would compile to a branch here
	block := (*[blockSize]byte)(p[i-skip:])
	return binary.LittleEndian.Uint64(block[:8]), binary.LittleEndian.Uint64(block[8:]), skip
}

// firstMarked passes over skip bytes of a marked block, and returns the distance from there to the
// first mark, or to the block's end if there is none.
func firstMarked(low, high uint64, skip int) int {
	const gather = 0x0002040810204081 // multiplying by it moves a word's eight marks into its top byte
	marks := uint32(low*gather>>56 | high*gather>>56<<8 | 1<<blockSize)
	return bits.TrailingZeros32(marks >> (skip & 31))
}

// markAtLeast marks the bytes of w that are n or more, for n up to 128.
func markAtLeast(w, n uint64) uint64 { return (w&^topBits + lowBits*(0x80-n) | w) & topBits }

func markNonSpaces(w uint64) uint64 { return markAtLeast(w^(lowBits*' '), 1) }

// markQuotesAndControls needs one comparison: with its second bit flipped, a quote is 0x20, which is
// the first character after the controls.
func markQuotesAndControls(w uint64) uint64 { return markAtLeast(w^(lowBits*2), 0x21) ^ topBits }

// markQuoteOrBackslash marks the first byte of w that is either. It may mark any byte after that one.
func markQuoteOrBackslash(w uint64) uint64 {
	q, b := w^(lowBits*'"'), w^(lowBits*'\\')
	return ((q-lowBits)&^q | (b-lowBits)&^b) & topBits
}
