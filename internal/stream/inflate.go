package stream

// A wrapping is what surrounds compressed data.
type wrapping uint8

const (
	bare wrapping = iota // no header or checksum; some servers send this for Content-Encoding: deflate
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

	// A stream is read up to freeOutput bytes of output, plus maxRatio times its input. That limits the
	// work that a small body can cause.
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
	step     func(*inflater) progress // what is to be read next

	input    []byte
	bits     uint64 // taken from input and not yet used, with the next one lowest
	bitCount uint
	allowed  int64 // how much more output may be emitted

	output  []byte // the window, and after it what has not been emitted
	emitted int    // how much of output has been emitted

	left       int  // how many bytes the current step still has to pass
	gzipFlags  byte // the optional fields of the header that are still to come
	lastBlock  bool
	literals   huffman // while a block's header is read, it holds the code of the code lengths
	distances  huffman
	lengths    [288 + 32]uint8 // of the codes of a block, as its header is read
	lengthsGot int
	counts     struct{ literals, distances, lengthCodes int } // how many lengths the header announces
}

// progress is how a step ended.
type progress uint8

const (
	advanced progress = iota
	needsInput
	corrupt
)

// start begins a compressed stream.
func (z *inflater) start(w wrapping) {
	z.wrapping = w
	z.bits, z.bitCount = 0, 0
	z.output, z.emitted = z.output[:0], 0
	z.allowed = freeOutput
	z.step = (*inflater).blockHeader
	switch w {
	case gzipped:
		z.step = (*inflater).gzipHeader
	case zlibbed:
		z.left, z.gzipFlags = 2, 0 // its header is two bytes
		z.step = (*inflater).skipField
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
		if len(fresh) > 0 {
			wantsMore := z.emit(fresh)
			if !wantsMore {
				return true
			}
		}
		if len(z.output) >= 2*window {
			z.output = append(z.output[:0], z.output[len(z.output)-window:]...)
		}
		z.emitted = len(z.output)
		if result != advanced || z.allowed < 0 {
			return result == needsInput && z.allowed >= 0
		}
	}
}

// refill moves as many bytes of the input to z.bits as fit.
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
		return needsInput
	}
	for _, want := range []byte(gzipMagic) {
		if z.take(8) != int(want) {
			return corrupt
		}
	}
	z.gzipFlags = byte(z.take(8))
	z.left = 6 // the time, the extra flags and the operating system
	z.step = (*inflater).skipField
	return advanced
}

// skipField passes z.left bytes, and then the fields that z.gzipFlags announces.
func (z *inflater) skipField() progress {
	const texts = gzipName | gzipComment
	switch {
	case z.left == 0 && z.gzipFlags&(gzipExtra|texts|gzipChecksum) == 0:
		z.step = (*inflater).blockHeader
	case z.bitCount < 8:
		return needsInput
	case z.left > 0:
		z.take(8)
		z.left--
	case z.gzipFlags&gzipExtra != 0:
		if z.bitCount < 16 {
			return needsInput
		}
		z.left = z.take(16)
		z.gzipFlags &^= gzipExtra
	case z.gzipFlags&texts != 0:
		c := z.take(8)
		if c == 0 { // the end of the first text that was still to come
			pending := z.gzipFlags & texts
			z.gzipFlags &^= pending & -pending
		}
	default: // the header's checksum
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
		return needsInput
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
		return needsInput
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
		return needsInput
	}
	size, complement := z.take(16), z.take(16)
	z.left, z.step = size, (*inflater).stored
	if size != complement^0xffff {
		return corrupt
	}
	return advanced
}

// stored copies bytes of a block that is not compressed.
func (z *inflater) stored() progress {
	if z.left == 0 {
		return z.endBlock()
	}
	if z.bitCount < 8 {
		return needsInput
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

// codeCounts reads the start of the header of a block that has codes of its own.
func (z *inflater) codeCounts() progress {
	if z.bitCount < 14 {
		return needsInput
	}
	z.counts.literals = z.take(5) + 257
	z.counts.distances = z.take(5) + 1
	z.counts.lengthCodes = z.take(4) + 4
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
		return needsInput
	}
	z.lengths[order[z.lengthsGot]] = uint8(z.take(3))
	z.lengthsGot++
	return advanced
}

// codeLength reads one length, or one run of lengths, of the block's two codes. After the last it builds them.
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
		return needsInput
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
			return needsInput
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

		length, extra := lengthOrDistance(symbol-endOfBlock-1, 2, z.bits>>used)
		length += 3
		if symbol == lastLength {
			length, extra = 258, 0
		}
		used += extra
		symbol, codeSize := z.distances.decode(z.bits >> used)
		used += codeSize
		distance, extra := lengthOrDistance(min(symbol, lastDistance), 1, z.bits>>used)
		distance++
		if used+extra > z.bitCount {
			return needsInput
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

// lengthOrDistance returns the length or distance, counted from 0, that a symbol and the bits after it stand
// for, and how many of those bits it uses. There are 2^shift symbols to each doubling.
func lengthOrDistance(symbol int, shift uint, following uint64) (value int, extra uint) {
	if symbol < 2<<shift {
		return symbol, 0
	}
	extra = uint(symbol>>shift) - 1
	return (1<<shift|symbol&(1<<shift-1))<<extra | int(following&(1<<extra-1)), extra
}
