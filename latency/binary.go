package latency

import (
	"fmt"

	"github.com/inferlat/inferlat/internal/wire"
)

// MaxSnapshotSize is the most bytes in an encoded Snapshot.
const MaxSnapshotSize = 256 << 20

func format() wire.Format { return wire.Format{Name: "snapshot", Magic: "ILsn", Version: 1} }

// MarshalBinary encodes all of s, with a version and a checksum. Every later release reads it.
// It fails rather than write what [Snapshot.UnmarshalBinary] would refuse.
func (s *Snapshot) MarshalBinary() ([]byte, error) {
	b := format().Append(nil, func(b []byte) []byte {
		e := encoder{b: b}
		e.snapshot(s)
		return e.b
	})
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
	if err := format().Read(b, func(r *wire.Reader) { (&decoder{Reader: r}).snapshot(&decoded) }); err != nil {
		return fmt.Errorf("latency: %w", err)
	}
	*s = decoded
	return nil
}
