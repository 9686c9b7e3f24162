package stream

// A wrapping is what surrounds compressed data.
type wrapping uint8

const (
	bare wrapping = iota // some servers send this for Content-Encoding: deflate
	zlibbed
	gzipped
)

const gzipMagic = "\x1f\x8b\x08" // with the only method, deflate

// wrappingOf tells from a body's first byte whether it is compressed, and how.
func wrappingOf(first byte, encoding Encoding) (w wrapping, compressed bool) {
	switch {
	case first == gzipMagic[0]:
		return gzipped, true
	case encoding != Deflate || startsText(first):
		return bare, false
	case first&0x8f == 0x08: // the method deflate, with a window of at most 32 KiB
		return zlibbed, true
	}
	return bare, true
}

const (
	window = 32 << 10 // how far back deflate can refer

	// Output past these bounds is not read, which limits the work that a small body can cause.
	freeOutput = 16 << 20
	maxRatio   = 200
)

// An inflater decompresses deflate (RFC 1951) that is pushed to it, and emits all the output that
// each piece allows. The standard decompressor pulls its input and cannot resume once that runs dry,
// which would take a goroutine for each body or a copy of the body.
//
// It works in steps that each need at most 48 bits, and takes none until all of a step's bits have
// come. Checksums are left to the body's real reader.
type inflater struct {
	emit     func([]byte) bool // takes output, and reports whether it wants more
	wrapping wrapping
	step     func(*inflater) progress

	input    []byte
	bits     uint64
	bitCount uint
	allowed  int64 // how much more output may be emitted

	output  []byte // the window, and after it what has not been emitted
	emitted int

	left       int  // of what the current step counts down
	gzipFlags  byte // of the optional fields that are still to come
	lastBlock  bool
	literals   huffman
	distances  huffman
	lengths    [288 + 32]uint8 // of the codes of a block, as its header is read
	lengthsGot int
	counts     struct{ literals, distances, lengthCodes int }
}

// progress is how a step ended.
type progress uint8

const (
	advanced progress = iota
	starved           // it needs more input
	corrupt
)

// start begins a compressed stream.
func (z *inflater) start(w wrapping) {
	z.wrapping, z.bits, z.bitCount, z.output, z.emitted = w, 0, 0, z.output[:0], 0
	z.allowed, z.step = freeOutput, (*inflater).blockHeader
	switch w {
	case gzipped:
		z.step = (*inflater).gzipHeader
	case zlibbed:
		z.left, z.gzipFlags, z.step = 2, 0, (*inflater).skipField
	}
}

// feed emits the output that p completes. It reports false for corrupt input and for too much output.
func (z *inflater) feed(p []byte) bool {
	z.input = p
	z.allowed += maxRatio * int64(len(p))
	defer func() { z.input = nil }()
	for {
		z.refill()
		result := z.step(z)
		if result == advanced && len(z.output) < 2*window {
			continue
		}
		fresh := z.output[z.emitted:]
		z.allowed -= int64(len(fresh))
		if len(fresh) > 0 && !z.emit(fresh) {
			return true
		}
		if len(z.output) >= 2*window {
			z.output = append(z.output[:0], z.output[len(z.output)-window:]...)
		}
		z.emitted = len(z.output)
		if result != advanced || z.allowed < 0 {
			return result == starved && z.allowed >= 0
		}
	}
}

func (z *inflater) refill() {
	for z.bitCount <= 56 && len(z.input) > 0 {
		z.bits |= uint64(z.input[0]) << z.bitCount
		z.bitCount += 8
		z.input = z.input[1:]
	}
}

// take removes n bits, which must have come.
func (z *inflater) take(n uint) int {
	v := z.bits & (1<<n - 1)
	z.bits >>= n
	z.bitCount -= n
	return int(v & (1<<31 - 1))
}

// The optional fields of a gzip header (RFC 1952).
const (
	gzipChecksum = 2 << iota
	gzipExtra
	gzipName
	gzipComment
)

func (z *inflater) gzipHeader() progress {
	if z.bitCount < 32 {
		return starved
	}
	for _, want := range []byte(gzipMagic) {
		if z.take(8) != int(want) {
			return corrupt
		}
	}
	z.gzipFlags, z.left, z.step = byte(z.take(8)), 6, (*inflater).skipField
	return advanced
}

// skipField passes z.left bytes, and then the fields that z.gzipFlags announces.
func (z *inflater) skipField() progress {
	const texts = gzipName | gzipComment
	switch {
	case z.left == 0 && z.gzipFlags&(gzipExtra|texts|gzipChecksum) == 0:
		z.step = (*inflater).blockHeader
	case z.bitCount < 8:
		return starved
	case z.left > 0:
		z.take(8)
		z.left--
	case z.gzipFlags&gzipExtra != 0:
		if z.bitCount < 16 {
			return starved
		}
		z.left, z.gzipFlags = z.take(16), z.gzipFlags&^gzipExtra
	case z.gzipFlags&texts != 0:
		if z.take(8) == 0 {
			pending := z.gzipFlags & texts
			z.gzipFlags &^= pending & -pending
		}
	default:
		z.left, z.gzipFlags = 2, 0
	}
	return advanced
}

// trailer passes the checksum. After gzip's, another member may follow.
func (z *inflater) trailer() progress {
	switch {
	case z.left == 0 && z.wrapping == gzipped:
		z.step = (*inflater).gzipHeader
	case z.bitCount < 8:
		return starved
	default:
		z.take(8)
		z.left = max(z.left-1, 0)
	}
	return advanced
}

func (z *inflater) endBlock() progress {
	z.step = (*inflater).blockHeader
	if z.lastBlock {
		z.take(z.bitCount % 8)
		z.left, z.step = 8, (*inflater).trailer
	}
	return advanced
}

func (z *inflater) blockHeader() progress {
	if z.bitCount < 3 {
		return starved
	}
	z.lastBlock = z.take(1) == 1
	switch z.take(2) {
	case 0:
		z.take(z.bitCount % 8)
		z.step = (*inflater).storedHeader
	case 1:
		z.useFixedCodes()
		z.step = (*inflater).symbols
	case 2:
		z.step = (*inflater).codeCounts
	default:
		return corrupt
	}
	return advanced
}

func (z *inflater) storedHeader() progress {
	if z.bitCount < 32 {
		return starved
	}
	z.left, z.step = z.take(16), (*inflater).stored
	if z.left != z.take(16)^0xffff {
		return corrupt
	}
	return advanced
}

func (z *inflater) stored() progress {
	if z.left == 0 {
		return z.endBlock()
	}
	if z.bitCount < 8 {
		return starved
	}
	for ; z.left > 0 && z.bitCount >= 8; z.left-- {
		z.output = append(z.output, byte(z.take(8)))
	}
	return advanced
}

func (z *inflater) useFixedCodes() {
	if z.literals.fixed {
		return
	}
	for symbol := range z.lengths {
		switch {
		case symbol >= 288:
			z.lengths[symbol] = 5
		case symbol < 144 || symbol >= 280:
			z.lengths[symbol] = 8
		case symbol < 256:
			z.lengths[symbol] = 9
		default:
			z.lengths[symbol] = 7
		}
	}
	z.literals.build(z.lengths[:288])
	z.distances.build(z.lengths[288:])
	z.literals.fixed = true
}

func (z *inflater) codeCounts() progress {
	if z.bitCount < 14 {
		return starved
	}
	z.counts.literals, z.counts.distances, z.counts.lengthCodes = z.take(5)+257, z.take(5)+1, z.take(4)+4
	clear(z.lengths[:])
	z.lengthsGot, z.step = 0, (*inflater).lengthCode
	return advanced
}

// lengthCode reads the code in which the lengths of the block's two codes are written.
func (z *inflater) lengthCode() progress {
	order := [...]int{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}
	if z.lengthsGot == z.counts.lengthCodes {
		z.lengthsGot, z.step = 0, (*inflater).codeLength
		if !z.literals.build(z.lengths[:len(order)]) {
			return corrupt
		}
		return advanced
	}
	if z.bitCount < 3 {
		return starved
	}
	z.lengths[order[z.lengthsGot]] = uint8(z.take(3))
	z.lengthsGot++
	return advanced
}

func (z *inflater) codeLength() progress {
	total := z.counts.literals + z.counts.distances
	if z.lengthsGot == total {
		z.step = (*inflater).symbols
		if !z.literals.build(z.lengths[:z.counts.literals]) || !z.distances.build(z.lengths[z.counts.literals:total]) {
			return corrupt
		}
		return advanced
	}
	symbol, used := z.literals.decode(z.bits)
	length, repeat, extra := uint8(symbol), 1, uint(0)
	switch symbol {
	case 16:
		length, repeat, extra = z.lengths[max(z.lengthsGot-1, 0)], 3, 2
	case 17:
		length, repeat, extra = 0, 3, 3
	case 18:
		length, repeat, extra = 0, 11, 7
	}
	if used+extra > z.bitCount {
		return starved
	}
	z.take(used)
	repeat += z.take(extra)
	if symbol == noSymbol || z.lengthsGot+repeat > total || symbol == 16 && z.lengthsGot == 0 {
		return corrupt
	}
	for range repeat {
		z.lengths[z.lengthsGot] = length
		z.lengthsGot++
	}
	return advanced
}

// symbols reads a block's literals and copies, until the output should be emitted.
func (z *inflater) symbols() progress {
	const endOfBlock, lastLength, lastDistance = 256, 285, 29
	for len(z.output) < 2*window {
		z.refill()
		symbol, used := z.literals.decode(z.bits)
		switch {
		case used > z.bitCount:
			return starved
		case symbol < endOfBlock:
			z.take(used)
			z.output = append(z.output, byte(symbol))
			continue
		case symbol == endOfBlock:
			z.take(used)
			return z.endBlock()
		case symbol > lastLength:
			return corrupt
		}

		length, extra := spanOf(symbol-endOfBlock-1, 2, z.bits>>used)
		length += 3
		if symbol == lastLength {
			length, extra = 258, 0
		}
		used += extra
		symbol, codeSize := z.distances.decode(z.bits >> used)
		used += codeSize
		distance, extra := spanOf(min(symbol, lastDistance), 1, z.bits>>used)
		distance++
		if used+extra > z.bitCount {
			return starved
		}
		if symbol > lastDistance || distance > len(z.output) {
			return corrupt
		}
		z.take(used + extra)
		for from := len(z.output) - distance; length > 0; {
			n := min(length, len(z.output)-from)
			z.output = append(z.output, z.output[from:from+n]...)
			length -= n
		}
	}
	return advanced
}

// spanOf returns the length or distance, counted from 0, that a symbol and the bits after it stand
// for, and how many of those bits it uses. There are 2^shift symbols to each doubling.
func spanOf(symbol int, shift uint, following uint64) (value int, extra uint) {
	if symbol < 2<<shift {
		return symbol, 0
	}
	extra = uint(symbol>>shift) - 1
	return (1<<shift|symbol&(1<<shift-1))<<extra | int(following&(1<<extra-1)), extra
}
