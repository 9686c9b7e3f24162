package capacity

import (
	"cmp"
	"fmt"

	"github.com/inferlat/inferlat/internal/exact"
)

// A Level says how close a load is to a known capacity.
type Level uint8

// The levels, by the share of the capacity that is in use.
const (
	Green  Level = iota // under 60%
	Yellow              // from 60%
	Orange              // from 80%
	Red                 // from 100%
)

// LevelOf returns the level of a load, such as [Rates.Offered], against a capacity in the same unit.
func LevelOf(load, capacity float64) (Level, error) {
	if err := cmp.Or(atLeast("load", load, 0), positive("capacity", capacity)); err != nil {
		return Green, err
	}
	fifths := exact.Floor(min(load/capacity, 1) * 5)
	return Level(max(fifths-2, 0)), nil
}

// String returns "green", "yellow", "orange" or "red".
func (l Level) String() string { return [...]string{"green", "yellow", "orange", "red"}[min(l, Red)] }

// MarshalText returns the level's name, as String does.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads a name that MarshalText wrote.
func (l *Level) UnmarshalText(name []byte) error {
	for known := range Red + 1 {
		if known.String() == string(name) {
			*l = known
			return nil
		}
	}
	return fmt.Errorf("capacity: level is %q, want green, yellow, orange or red", name)
}
