// Package wiretest damages encoded data, and keeps stored files, for the tests of its decoders.
package wiretest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/inferlat/inferlat/internal/wire"
)

// Damaged yields every truncation of b and every copy with one bit flipped, with what was done.
func Damaged(b []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for n := range b {
			if !yield(fmt.Sprintf("cut to %d bytes", n), b[:n:n]) {
				return
			}
		}
		flipped := slices.Clone(b)
		for bit := range 8 * len(b) {
			flipped[bit/8] ^= 1 << (bit % 8)
			if !yield(fmt.Sprintf("bit %d of byte %d flipped", bit%8, bit/8), flipped) {
				return
			}
			flipped[bit/8] = b[bit/8]
		}
	}
}

// Seal returns a copy of a frame with its checksum made right, so that a fuzzer gets past it.
func Seal(frame []byte) []byte {
	body := slices.Clone(frame[:max(len(frame)-4, 0)])
	return binary.LittleEndian.AppendUint32(body, wire.Checksum(body))
}

// Newer returns a frame as a later release would write it: the same, but with version 99.
func Newer(frame []byte) []byte {
	frame = slices.Clone(frame)
	frame[4] = 99
	return Seal(frame)
}

// Stored returns a file of testdata that a release wrote. If there is none yet, it writes current
// there and fails, so that the file gets committed. It never replaces one.
func Stored(tb testing.TB, name string, current []byte) []byte {
	tb.Helper()
	path := filepath.Join("testdata", name)
	b, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(fmt.Errorf("%s was missing and has been written; commit it", path),
			os.MkdirAll("testdata", 0o755), os.WriteFile(path, current, 0o644))
	}
	if err != nil {
		tb.Fatal(err)
	}
	return b
}
