package latency

import (
	"fmt"
	"slices"

	"github.com/inferlat/inferlat/internal/wire"
)

// MaxSnapshotSize is the most bytes in an encoded Snapshot.
const MaxSnapshotSize = 256 << 20

func format() wire.Format { return wire.Format{Name: "snapshot", Magic: "ILsn", Version: 2} }

// MarshalBinary encodes all of s, with a version and a checksum. Every later release reads it.
// It fails rather than write what [Snapshot.UnmarshalBinary] would refuse.
func (s *Snapshot) MarshalBinary() ([]byte, error) {
	body := func(b []byte) []byte {
		e := encoder{b: b}
		e.snapshot(s)
		return e.b
	}
	sections := func(b []byte) []byte {
		e := encoder{b: b}
		writeSections(&e, snapshotSections(), s)
		return e.b
	}
	b := format().AppendSectioned(nil, body, sections)
	// The fields are exported, so they may hold anything.
	if err := new(Snapshot).UnmarshalBinary(b); err != nil {
		return nil, fmt.Errorf("%w, so it was not encoded", err)
	}
	return b, nil
}

// UnmarshalBinary replaces s with an encoded Snapshot. If b is damaged, cut short, from a newer
// release or too large, it returns an error and leaves s unchanged.
func (s *Snapshot) UnmarshalBinary(b []byte) error {
	if len(b) > MaxSnapshotSize {
		return fmt.Errorf("latency: snapshot is %d bytes, over the limit of %d", len(b), MaxSnapshotSize)
	}
	var decoded Snapshot
	var d decoder
	body := func(in *wire.Reader) {
		d.Reader = in
		d.snapshot(&decoded)
	}
	section := func(tag uint64, in *wire.Reader) { readSection(&d, snapshotSections(), tag, in, &decoded) }
	if err := format().ReadSectioned(b, body, section); err != nil {
		return fmt.Errorf("latency: %w", err)
	}
	slices.SortFunc(decoded.Series, func(a, b Series) int { return a.key().compare(b.key()) })
	*s = decoded
	return nil
}
