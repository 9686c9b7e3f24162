// Package batching decides what each step of a continuously batching engine works on, as vLLM's
// scheduler does: first come first served, with chunked prefill, and with preemption when the KV
// cache is full. It knows nothing of time.
package batching

import (
	"container/heap"
	"math"
	"slices"
)

// Limits bound an engine. Zero means that there is no limit.
type Limits struct {
	Sequences  int // that run at once
	KVTokens   int // that the running sequences hold between them
	StepTokens int // that one step handles
}

// A Sequence is one request in the engine.
type Sequence struct {
	ID                    int // for the caller to know it by
	Input, Cached, Output int // the cached tokens are part of the input, and Output is at least 1

	Started  bool // some step has worked on it
	Produced int  // output tokens so far; [Scheduler.Skip] updates it only for those that it reports

	admission int64 // its place in the order in which sequences were admitted
	pending   int   // while it is in prefill, the tokens that must be handled before the next comes out
	planned   int   // how many of those the current step handles
	lastStep  int64 // while it is decoding, the step that produces its last token
	heapIndex int   // while it is decoding, its place in the heap
}

// length returns the tokens that a sequence holds in the KV cache.
func (s *Sequence) length() int64 { return int64(s.Input) + int64(s.Produced) }

// A Step is the work of one forward pass.
type Step struct {
	Decoding int // sequences that get their next token
	Prefill  int // prompt tokens that are handled
	Context  int // tokens that the decoding sequences read
}

// A Scheduler holds the running and the waiting sequences. Call Plan and then Finish or Skip, in
// turn, from one goroutine at a time. The zero value has no limits.
//
// Sequences with the same number of cached tokens are taken to share that prefix, so the KV cache
// holds it once.
type Scheduler struct {
	Limits Limits

	// Lingering is the room that is still taken by sequences that have left. The caller keeps it up to
	// date. It holds waiting sequences back, even if none is running, and a planned step is then empty.
	Lingering struct{ Sequences, KVTokens int }

	waiting    []*Sequence // first come first served
	preempted  []*Sequence // these go before the waiting ones, the last one first
	prefilling []*Sequence // in order of admission
	decoding   byLastStep

	steps, admissions int64 // how many there have been

	context  int64       // the sum of the lengths of the decoding sequences
	reserved int64       // the sum of the lengths of the sequences in prefill
	shared   int64       // the tokens that those two sums count more than once
	sharers  map[int]int // how many running sequences have a cached prefix of each length
}

// Add puts a sequence at the end of the queue.
func (s *Scheduler) Add(seq *Sequence) {
	seq.Input = max(seq.Input, 1)
	seq.Cached = min(max(seq.Cached, 0), seq.Input-1)
	s.waiting = append(s.waiting, seq)
}

// Remove takes a sequence out, wherever it is.
func (s *Scheduler) Remove(seq *Sequence) {
	if s.isDecoding(seq) || slices.Contains(s.prefilling, seq) {
		s.release(seq)
		return
	}
	same := func(other *Sequence) bool { return other == seq }
	s.waiting = slices.DeleteFunc(s.waiting, same)
	s.preempted = slices.DeleteFunc(s.preempted, same)
}

// Idle reports whether there is nothing to work on.
func (s *Scheduler) Idle() bool { return s.running()+len(s.waiting)+len(s.preempted) == 0 }

// Waiting reports whether any sequence is in the queue.
func (s *Scheduler) Waiting() bool { return len(s.waiting)+len(s.preempted) > 0 }

// Prefilling returns the sequences whose prompts are being read. It is valid until the Scheduler next changes.
func (s *Scheduler) Prefilling() []*Sequence { return s.prefilling }

// Plan picks the work of the next step: running sequences first, and then waiting ones while there is room.
func (s *Scheduler) Plan() Step {
	// One sequence that runs alone may overfill the cache, or it would never end.
	for s.free() < 0 && s.running() > 1 {
		s.preemptNewest()
	}
	step := Step{Decoding: len(s.decoding), Context: int(min(s.context, math.MaxInt32))}
	room := math.MaxInt32 - step.Decoding
	if s.Limits.StepTokens > 0 {
		room = s.Limits.StepTokens - step.Decoding
	}
	plan := func(seq *Sequence) {
		seq.planned = min(seq.pending, room)
		step.Prefill += seq.planned
		room -= seq.planned
	}
	for _, seq := range s.prefilling {
		plan(seq)
	}
	for room > 0 {
		seq := s.admit()
		if seq == nil {
			break
		}
		plan(seq)
	}
	return step
}

// Finish ends the planned step, and calls produced for each sequence that got a token. A sequence
// leaves with its last token.
func (s *Scheduler) Finish(produced func(*Sequence)) {
	got := slices.Clone(s.decoding)
	for _, seq := range s.prefilling {
		if seq.planned == seq.pending {
			got = append(got, seq)
		}
	}
	s.Skip(1, func(*Sequence) {})
	for _, seq := range got {
		if s.isDecoding(seq) {
			s.updateProduced(seq)
		}
		produced(seq)
	}
}

// Repeats returns how many steps in a row, the planned one included, do the same work if nothing is
// added. They differ only in that the context grows by one token for each decoding sequence.
func (s *Scheduler) Repeats() int {
	repeats := int64(math.MaxInt32)
	if len(s.decoding) > 0 {
		repeats = s.decoding[0].lastStep - s.steps
	}
	if len(s.decoding) > 0 && s.Limits.KVTokens > 0 && s.running() > 1 {
		repeats = min(repeats, 1+s.free()/int64(len(s.decoding)))
	}
	for _, seq := range s.prefilling {
		if seq.planned > 0 {
			repeats = min(repeats, int64(seq.pending/seq.planned))
		}
	}
	return int(repeats)
}

// Skip ends the planned step and those that repeat it, from 1 up to [Scheduler.Repeats] in all. It
// calls reached only for the sequences that got their first or their last token, so its cost does
// not grow with the batch.
func (s *Scheduler) Skip(steps int, reached func(*Sequence)) {
	s.steps += int64(steps)
	s.context += int64(steps) * int64(len(s.decoding))
	for len(s.decoding) > 0 && s.decoding[0].lastStep <= s.steps {
		seq := s.decoding[0]
		s.release(seq)
		reached(seq)
	}

	unfinished := s.prefilling[:0]
	for _, seq := range s.prefilling {
		seq.pending -= steps * seq.planned
		seq.planned = 0
		if seq.pending > 0 {
			unfinished = append(unfinished, seq)
			continue
		}
		s.reserved -= seq.length()
		seq.Produced++
		if seq.Produced < seq.Output {
			seq.lastStep = s.steps + int64(seq.Output-seq.Produced)
			s.context += seq.length()
			heap.Push(&s.decoding, seq)
		} else {
			s.share(seq, -1)
		}
		if seq.Produced == 1 || seq.Produced >= seq.Output {
			reached(seq)
		}
	}
	s.prefilling = unfinished
}

func (s *Scheduler) running() int { return len(s.decoding) + len(s.prefilling) }

func (s *Scheduler) isDecoding(seq *Sequence) bool {
	return seq.heapIndex < len(s.decoding) && s.decoding[seq.heapIndex] == seq
}

// updateProduced brings Produced up to date for a decoding sequence, which Skip does not do at each step.
func (s *Scheduler) updateProduced(seq *Sequence) {
	seq.Produced = seq.Output - int(seq.lastStep-s.steps)
}

// free returns the room in the KV cache, which is negative once the running sequences have outgrown it.
func (s *Scheduler) free() int64 {
	if s.Limits.KVTokens <= 0 {
		return math.MaxInt64
	}
	return int64(s.Limits.KVTokens) - (s.context + s.reserved - s.shared)
}

// admit starts the prefill of the next sequence in line and returns it. It returns nil if none is
// waiting, or if the limits do not let its whole prompt in.
func (s *Scheduler) admit() *Sequence {
	var seq *Sequence
	taken := s.running() + s.Lingering.Sequences
	switch {
	case s.Limits.Sequences > 0 && taken >= s.Limits.Sequences:
		return nil
	case len(s.preempted) > 0:
		seq = s.preempted[len(s.preempted)-1]
	case len(s.waiting) > 0:
		seq = s.waiting[0]
	default:
		return nil
	}
	needed := seq.length()
	if s.sharers[seq.Cached] > 0 {
		needed -= int64(seq.Cached)
	}
	if needed > s.free()-int64(s.Lingering.KVTokens) && taken > 0 {
		return nil
	}

	switch {
	case len(s.preempted) > 0:
		s.preempted = s.preempted[:len(s.preempted)-1]
	case len(s.waiting) > 1:
		s.waiting = s.waiting[1:]
	default:
		s.waiting = s.waiting[:0] // unlike [1:], this keeps the array for the next arrival
	}
	s.admissions++
	seq.Started = true
	seq.admission = s.admissions
	seq.pending = seq.Input - seq.Cached + seq.Produced
	s.reserved += seq.length()
	s.share(seq, +1)
	s.prefilling = append(s.prefilling, seq)
	return seq
}

// preemptNewest sends a sequence back to the head of the queue. Its tokens are computed again later.
func (s *Scheduler) preemptNewest() {
	var newest *Sequence
	for _, group := range [][]*Sequence{s.decoding, s.prefilling} {
		for _, seq := range group {
			if newest == nil || seq.admission > newest.admission {
				newest = seq
			}
		}
	}
	s.release(newest)
	s.preempted = append(s.preempted, newest)
}

// release takes a running sequence out of the batch and out of the KV cache.
func (s *Scheduler) release(seq *Sequence) {
	if s.isDecoding(seq) {
		s.updateProduced(seq)
		s.context -= seq.length()
		heap.Remove(&s.decoding, seq.heapIndex)
	} else {
		s.reserved -= seq.length()
		s.prefilling = slices.DeleteFunc(s.prefilling, func(other *Sequence) bool { return other == seq })
	}
	s.share(seq, -1)
}

// share adds a sequence to the holders of its cached prefix if change is +1, and removes it if change is -1.
func (s *Scheduler) share(seq *Sequence, change int) {
	if seq.Cached == 0 || s.Limits.KVTokens <= 0 {
		return
	}
	if s.sharers == nil {
		s.sharers = map[int]int{}
	}
	before := s.sharers[seq.Cached]
	after := before + change
	if min(before, after) > 0 {
		s.shared += int64(change * seq.Cached)
	}
	if after == 0 {
		delete(s.sharers, seq.Cached)
	} else {
		s.sharers[seq.Cached] = after
	}
}

// byLastStep is a heap of decoding sequences, with the one that ends soonest on top.
type byLastStep []*Sequence

func (h byLastStep) Len() int           { return len(h) }
func (h byLastStep) Less(i, j int) bool { return h[i].lastStep < h[j].lastStep }

func (h byLastStep) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *byLastStep) Push(x any) {
	seq := x.(*Sequence)
	seq.heapIndex = len(*h)
	*h = append(*h, seq)
}

func (h *byLastStep) Pop() any {
	last := len(*h) - 1
	seq := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return seq
}
