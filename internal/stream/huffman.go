package stream

import "math/bits"

const (
	maxCodeSize = 15      // in bits
	tableBits   = 9       // a code up to this size is decoded by one look-up
	noSymbol    = 1 << 10 // what bits that are no code decode to
)

// A huffman is a canonical prefix code.
type huffman struct {
	fixed   bool                    // it is deflate's fixed code for literals, so the next fixed block need not build it
	counts  [maxCodeSize + 1]uint16 // of the codes of each size
	symbols [288]uint16             // in the order of their codes
	table   [1 << tableBits]uint16  // by the next bits: symbol<<4 | size, or 0 for a longer code
}

// build makes the code in which each symbol has the given size, and reports whether there is one.
func (h *huffman) build(sizes []uint8) bool {
	*h = huffman{}
	for _, size := range sizes {
		h.counts[size]++
	}
	var nextCode, nextIndex [maxCodeSize + 2]int
	for size := 1; size <= maxCodeSize; size++ {
		end := nextCode[size] + int(h.counts[size])
		if end > 1<<size {
			return false
		}
		nextCode[size+1], nextIndex[size+1] = end<<1, nextIndex[size]+int(h.counts[size])
	}
	for symbol, size := range sizes {
		if size == 0 {
			continue
		}
		h.symbols[nextIndex[size]] = uint16(symbol)
		reversed := int(bits.Reverse16(uint16(nextCode[size])) >> (16 - size))
		for i := reversed; size <= tableBits && i < len(h.table); i += 1 << size {
			h.table[i] = uint16(symbol)<<4 | uint16(size)
		}
		nextCode[size]++
		nextIndex[size]++
	}
	return true
}

// decode returns the symbol that the low bits start with, and its size. Bits that have not come
// read as zeros, so the result holds only if that many have.
func (h *huffman) decode(input uint64) (symbol int, size uint) {
	if entry := h.table[input&(1<<tableBits-1)]; entry != 0 {
		return int(entry >> 4), uint(entry & 15)
	}
	code, first, index := 0, 0, 0
	for size = 1; size <= maxCodeSize; size++ {
		code |= int(input & 1)
		count := int(h.counts[size])
		if code-first < count {
			return int(h.symbols[index+code-first]), size
		}
		index += count
		first = (first + count) << 1
		code <<= 1
		input >>= 1
	}
	return noSymbol, maxCodeSize
}
