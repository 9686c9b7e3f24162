package span

import (
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/wire"
)

func format() wire.Format { return wire.Format{Name: "record", Magic: "ILrc", Version: 2} }

// The tags of a Record's sections.
const (
	responseSection = iota + 1
	labelSection
)

// MarshalBinary encodes r with a version and a checksum, in about 200 bytes. It leaves out Err,
// whose text may quote a prompt, and all gaps between chunks but the longest.
func (r *Record) MarshalBinary() ([]byte, error) { return r.AppendBinary(nil) }

// AppendBinary appends what [Record.MarshalBinary] returns to b. The error is always nil.
func (r *Record) AppendBinary(b []byte) ([]byte, error) {
	c := *r
	(*Tracer)(nil).clean(&c)
	return format().AppendSectioned(b, c.appendBody, c.appendSections), nil
}

// UnmarshalBinary replaces r with an encoded Record. If b is damaged, cut short or from a newer
// release, it returns an error and leaves r unchanged.
func (r *Record) UnmarshalBinary(b []byte) error {
	var decoded Record
	if err := format().ReadSectioned(b, decoded.readBody, decoded.readSection); err != nil {
		return fmt.Errorf("span: %w", err)
	}
	*r = decoded
	return nil
}

// flags lists the fields that are stored as booleans, in the order of the encoding.
func (r *Record) flags() [6]*bool {
	return [...]*bool{&r.Nested, &r.Streamed, &r.Cold, &r.Sampled, &r.chunks.begun, &r.chunks.answered}
}

// counts lists the counts of version 1, in the order of the encoding.
func (r *Record) counts() [7]*int {
	return [...]*int{&r.InputTokens, &r.OutputTokens, &r.HiddenTokens, &r.Chunks, &r.Code, &r.Retransmits, &r.DroppedStages}
}

func (r *Record) appendBody(b []byte) []byte {
	b = wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(b, r.Op), r.Model), r.Class)
	b = wire.AppendInt(wire.AppendInt(b, int(r.Kind)), int(r.Outcome))
	for _, flag := range r.flags() {
		b = wire.AppendBool(b, *flag)
	}
	for _, n := range r.counts() {
		b = wire.AppendInt(b, *n)
	}
	b = wire.AppendInt(wire.AppendInt(wire.AppendTime(b, r.Start), r.Total), r.RTT)
	b = wire.AppendBool(b, r.TraceID.IsValid())
	if r.TraceID.IsValid() {
		b = wire.AppendBytes(wire.AppendBytes(b, r.TraceID[:]), r.SpanID[:])
	}
	if c := &r.chunks; c.begun {
		b = wire.AppendInt(appendRange(b, c.first, c.last), c.firstAnswer)
		b = wire.AppendInt(wire.AppendInt(b, min(c.inBursts, maxCount)), c.kept)
		for _, g := range c.longest[:c.kept] {
			b = appendRange(b, g.from, g.from+g.length)
		}
	}
	b = wire.AppendLen(b, len(r.stages))
	for i := range r.stages {
		run := &r.stages[i]
		b = wire.AppendBool(wire.AppendInt(wire.AppendBytes(b, run.Name), run.Parent), run.Open)
		b = appendRange(b, run.Start, run.End)
		b = wire.AppendInt(wire.AppendInt(b, run.End-run.Start-run.Attributed), run.AttributedTTFT)
	}
	b = wire.AppendLen(b, len(r.waits))
	for _, w := range r.waits {
		b = wire.AppendInt(appendRange(b, w.from, w.to), int(w.kinds))
	}
	return b
}

func appendRange(b []byte, from, to time.Duration) []byte {
	return wire.AppendInt(wire.AppendInt(b, from), to-from)
}

func readRange(in *wire.Reader) (from, to time.Duration) {
	from = in.Duration()
	to = from + in.Duration()
	in.Require(to >= from, "a time past 292 years")
	return from, to
}

func (r *Record) readBody(in *wire.Reader) {
	r.Op, r.Model, r.Class = in.Name(), in.Name(), in.Name()
	r.Kind, r.Outcome = Kind(in.Int(0, int(Called))), Outcome(in.Int(0, int(Invalid)))
	for _, flag := range r.flags() {
		*flag = in.Bool()
	}
	for _, n := range r.counts() {
		*n = in.Int(0, maxCount)
	}
	r.Start, r.Total, r.RTT = in.Time(), in.Duration(), in.Duration()
	if in.Bool() {
		traceID, spanID := in.Bytes(), in.Bytes()
		in.Require(copy(r.TraceID[:], traceID) == len(traceID) && copy(r.SpanID[:], spanID) == len(spanID), "an id that is too long")
	}
	if c := &r.chunks; c.begun {
		c.first, c.last = readRange(in)
		c.firstAnswer, c.inBursts, c.kept = in.Duration(), in.Int(0, maxCount), in.Int(0, len(c.longest))
		for i := range c.kept {
			from, to := readRange(in)
			c.longest[i] = gap{from, to - from}
		}
	}
	r.readStages(in)
}

func (r *Record) readStages(in *wire.Reader) {
	n := in.Len(7)
	in.Require(n <= maxStages, "too many stages")
	for i := 0; i < n && in.OK(); i++ {
		s := StageRun{Name: in.Name(), Parent: in.Int(noStage, i-1), Open: in.Bool()}
		s.Start, s.End = readRange(in)
		s.Attributed = s.End - s.Start - in.Duration()
		s.AttributedTTFT = in.Duration()
		in.Require(s.AttributedTTFT <= s.Attributed, "more attributed time than a stage took")
		r.stages = append(r.stages, s)
	}
	n = in.Len(3)
	in.Require(n <= 2*len(r.stages), "more waits than the stages can make")
	for i := 0; i < n && in.OK(); i++ {
		var w wait
		w.from, w.to = readRange(in)
		w.kinds = Wait(in.Int(int(QueueTime), int(anyWait)))
		in.Require(len(r.waits) == 0 || r.waits[len(r.waits)-1].to <= w.from, "waits out of order")
		r.addWait(w)
	}
	var w sweep
	w.sort(r.stages)
	r.sumByName(&w)
}

func (r *Record) appendSections(b []byte) []byte {
	b = wire.AppendSection(b, responseSection, r.appendResponse)
	return wire.AppendSection(b, labelSection, r.appendLabels)
}

func (r *Record) readSection(tag uint64, in *wire.Reader) {
	switch tag {
	case responseSection:
		r.CachedTokens, r.Choices = in.Int(0, maxCount), in.Int(0, maxCount)
		r.InputEstimated, r.Empty, r.Unread = in.Bool(), in.Bool(), in.Bool()
	case labelSection:
		r.readLabels(in)
	}
}

// appendResponse appends nothing for a Record that has none of these fields.
func (r *Record) appendResponse(b []byte) []byte {
	if r.CachedTokens == 0 && r.Choices == 0 && !r.InputEstimated && !r.Empty && !r.Unread {
		return b
	}
	b = wire.AppendInt(wire.AppendInt(b, r.CachedTokens), r.Choices)
	return wire.AppendBool(wire.AppendBool(wire.AppendBool(b, r.InputEstimated), r.Empty), r.Unread)
}
