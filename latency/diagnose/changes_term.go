package diagnose

// This file lists the terms of the formula that a partFit fits.

// A term is a request's input and output to some powers, times a figure of the load.
type term struct {
	phases        phase
	input, output int
	load          loadFigure
}

// A loadFigure is the figure of the load beside a request by which a term is multiplied.
type loadFigure uint8

const (
	noLoad loadFigure = iota

	// The number of requests that run beside one is split in two at a point that is fitted, the bend. Above
	// it, a batch may be full and get no slower, or a queue that no stage records may begin.
	belowBend
	aboveBend
	tokensBelowBend // the input tokens of those requests
	tokensAboveBend

	// Decoding gets only the time that prefills leave, so their cost grows faster than their rate.
	prefillRate
	prefillSquared
	prefillByRequests

	// A place in an unrecorded queue costs as long as the requests ahead take, so each period has its own term.
	queuedBefore
	queuedAfter
)

// allTerms lists the terms, with those that need no load first.
func allTerms() []term {
	return []term{
		{unstreamed, 0, 0, noLoad}, {unstreamed, 0, 1, noLoad},
		{beforeChunk, 1, 0, noLoad}, {beforeChunk, 2, 0, noLoad}, // prefill, and its attention
		{afterChunk, 1, 1, noLoad}, {afterChunk, 0, 2, noLoad}, // each token reads those before it

		{beforeChunk, 0, 0, belowBend}, {beforeChunk, 1, 0, belowBend}, {beforeChunk, 0, 0, tokensBelowBend},
		{beforeChunk, 0, 0, prefillRate}, {beforeChunk, 0, 0, queuedBefore}, {beforeChunk, 0, 0, queuedAfter},

		{afterChunk, 0, 1, belowBend}, {afterChunk, 0, 1, aboveBend},
		{afterChunk, 0, 1, tokensBelowBend}, {afterChunk, 0, 1, tokensAboveBend},
		{afterChunk, 0, 1, prefillRate}, {afterChunk, 0, 1, prefillSquared}, {afterChunk, 0, 1, prefillByRequests},
	}
}

// inputPower returns how the term grows if all requests' inputs grow, the others' included.
func (t term) inputPower() int {
	if t.load == tokensBelowBend || t.load == tokensAboveBend {
		return t.input + 1
	}
	return t.input + t.prefillPower()
}

// prefillPower returns how the term grows with the time that the other requests' prefills take.
func (t term) prefillPower() int {
	switch t.load {
	case prefillRate, prefillByRequests:
		return 1
	case prefillSquared:
		return 2
	}
	return 0
}

// size returns the part of the term that depends on a request's own lengths.
func (t term) size(input, output float64) float64 {
	return power(input, t.input) * power(output, t.output)
}

func power(x float64, n int) float64 {
	product := 1.0
	for range n {
		product *= x
	}
	return product
}

// loadOf returns the term's figure of the load for a request. second says whether the request is of the later
// period.
func (t term) loadOf(r *sampledRequest, second bool, bend float64) float64 {
	load := r.running
	if t.phases == beforeChunk {
		load = r.atStart
	}
	below, above := min(load.Requests, bend), max(load.Requests-bend, 0)
	switch t.load {
	case belowBend:
		return below
	case aboveBend:
		return above
	case tokensBelowBend:
		return load.InputTokens * ratio(below, load.Requests)
	case tokensAboveBend:
		return load.InputTokens * ratio(above, load.Requests)
	case prefillRate:
		return load.PrefillRate
	case prefillSquared:
		return load.PrefillRate * load.PrefillRate
	case prefillByRequests:
		return load.PrefillRate * load.Requests
	case queuedBefore, queuedAfter:
		if second == (t.load == queuedAfter) {
			return above
		}
		return 0
	}
	return 1
}
