package wire_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/wire"
)

var sample = wire.Format{Name: "sample", Magic: "test", Version: 2}

func numbers(values ...uint64) func([]byte) []byte {
	return func(b []byte) []byte {
		for _, v := range values {
			b = wire.AppendUint(b, v)
		}
		return b
	}
}

func readFixed(in *wire.Reader) { in.Uint() }

func TestAFrameWithoutSectionsIsVersion1(t *testing.T) {
	frame := sample.AppendSectioned(nil, numbers(7), func(b []byte) []byte { return wire.AppendSection(b, 1, numbers()) })
	older := wire.Format{Name: "sample", Magic: "test", Version: 1}
	assert.Equal(t, older.Append(nil, numbers(7)), frame)
}

func TestUnknownSectionsAndFieldsAreSkipped(t *testing.T) {
	frame := sample.AppendSectioned(nil, numbers(7), func(b []byte) []byte {
		b = wire.AppendSection(b, 1, numbers(10, 11))
		b = wire.AppendSection(b, 2, numbers(20))
		return wire.AppendSection(b, 300, numbers(30))
	})
	var got []uint64
	require.NoError(t, sample.ReadSectioned(frame, readFixed, func(tag uint64, in *wire.Reader) {
		if tag != 2 {
			got = append(got, in.Uint())
		}
	}))
	assert.Equal(t, []uint64{10, 30}, got)
}

func TestBadSectionsAreRefused(t *testing.T) {
	for name, sections := range map[string]func([]byte) []byte{
		"repeated":        numbers(1, 2, 5, 5, 1, 2, 5, 5),
		"tag zero":        numbers(0, 2, 5, 5),
		"past the end":    numbers(1, 9, 5, 5),
		"a missing field": numbers(1, 1, 5),
	} {
		frame := sample.AppendSectioned(nil, numbers(7), sections)
		assert.Error(t, sample.ReadSectioned(frame, readFixed, func(_ uint64, in *wire.Reader) { in.Uint(); in.Uint() }), name)
	}
}
