package stream

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func deflated(tb testing.TB, plain []byte, how wrapping, level int) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	var err error
	switch how {
	case gzipped:
		w, err = gzip.NewWriterLevel(&out, level)
	case zlibbed:
		w, err = zlib.NewWriterLevel(&out, level)
	default:
		w, err = flate.NewWriter(&out, level)
	}
	require.NoError(tb, err)
	_, err = w.Write(plain)
	require.NoError(tb, err)
	require.NoError(tb, w.Close())
	return out.Bytes()
}

func inflated(wire []byte, how wrapping, size int) (plain []byte, ok bool) {
	z := &inflater{emit: func(p []byte) bool { plain = append(plain, p...); return true }}
	z.start(how)
	for _, piece := range chop(wire, size) {
		if !z.feed(piece) {
			return plain, false
		}
	}
	return plain, true
}

func TestInflateUndoesTheStandardCompressor(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var plain []byte
	for len(plain) < 5*window { // skewed bytes make long codes, and copies reach across the whole window
		plain = append(plain, byte(rng.ExpFloat64()*12))
		if rng.IntN(20) == 0 {
			from := max(len(plain)-1-rng.IntN(window), 0)
			plain = append(plain, plain[from:min(from+rng.IntN(300), len(plain))]...)
		}
	}
	for _, how := range []wrapping{bare, zlibbed, gzipped} {
		for _, level := range []int{flate.HuffmanOnly, flate.NoCompression, flate.BestSpeed, flate.BestCompression} {
			wire := deflated(t, plain, how, level)
			for _, size := range []int{1, 1000, len(wire)} {
				got, ok := inflated(wire, how, size)
				require.True(t, ok && bytes.Equal(plain, got), "wrapping %d, level %d, pieces of %d", how, level, size)
			}
		}
	}
}

// FuzzInflate checks that whatever compress/flate decompresses comes out the same, however it is split.
func FuzzInflate(f *testing.F) {
	for level := range 3 {
		f.Add(deflated(f, []byte(sse(text, text, messageStart, stop)), bare, level), uint8(level))
	}
	f.Add([]byte("\x4b\x4c\x44\x02\x00"), uint8(0)) // fixed codes
	f.Fuzz(func(t *testing.T, wire []byte, size uint8) {
		got, ok := inflated(wire, bare, int(size)+1)
		want, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(wire)), freeOutput))
		if err == nil && len(want) < freeOutput {
			require.True(t, ok && bytes.Equal(want, got))
		}
		inflated(wire, gzipped, int(size)+1)
	})
}
