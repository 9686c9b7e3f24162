// Package wire frames stored data with a version and a checksum, and reads it without trusting it.
//
// A frame is a four-byte magic, a version byte, the body, and the CRC-32C of all that,
// little-endian. Bodies are made of varints and length-prefixed strings.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"
)

// A Format is one kind of frame.
type Format struct {
	Name    string // for errors
	Magic   string // four bytes
	Version byte   // the one written, and the newest read
}

const headerSize, checksumSize = 5, 4

// Checksum returns the CRC-32C of b.
func Checksum(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

// Append appends a frame to b, with the body that body appends.
func (f Format) Append(b []byte, body func([]byte) []byte) []byte {
	start := len(b)
	b = body(append(append(b, f.Magic...), f.Version))
	return binary.LittleEndian.AppendUint32(b, Checksum(b[start:]))
}

// Read checks the frame b and has body read all of it.
func (f Format) Read(b []byte, body func(*Reader)) error {
	if len(b) < headerSize+checksumSize {
		return fmt.Errorf("%s is cut short: %d bytes", f.Name, len(b))
	}
	end := len(b) - checksumSize
	switch version := b[len(f.Magic)]; {
	case string(b[:len(f.Magic)]) != f.Magic:
		return fmt.Errorf("not a %s: it starts with %q, not %q", f.Name, b[:len(f.Magic)], f.Magic)
	case Checksum(b[:end]) != binary.LittleEndian.Uint32(b[end:]):
		return fmt.Errorf("%s is damaged or cut short: its checksum does not match", f.Name)
	case version < 1 || version > f.Version:
		return f.VersionError(int(version))
	}
	r := Reader{rest: b[headerSize:end]}
	body(&r)
	r.Require(len(r.rest) == 0, "bytes left over")
	if r.err != nil {
		return fmt.Errorf("%s is malformed: %w", f.Name, r.err)
	}
	return nil
}

// VersionError says that data has a version which this release cannot read.
func (f Format) VersionError(version int) error {
	return fmt.Errorf("%s has format version %d; this release reads up to version %d", f.Name, version, f.Version)
}

// AppendUint appends an unsigned number.
func AppendUint(b []byte, v uint64) []byte { return binary.AppendUvarint(b, v) }

// AppendInt appends a signed number.
func AppendInt[T ~int | ~int64](b []byte, v T) []byte { return binary.AppendVarint(b, int64(v)) }

// AppendLen appends the length of a list.
func AppendLen(b []byte, n int) []byte { return AppendUint(b, uint64(n)) }

// AppendFloat appends the eight bytes of v.
func AppendFloat(b []byte, v float64) []byte {
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(v))
}

// AppendBool appends one byte.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// AppendBytes appends s after its length.
func AppendBytes[T string | []byte](b []byte, s T) []byte { return append(AppendLen(b, len(s)), s...) }

// AppendTime appends the Unix seconds and nanoseconds of t.
func AppendTime(b []byte, t time.Time) []byte {
	return AppendUint(AppendInt(b, t.Unix()), uint64(t.Nanosecond()))
}

// A Reader reads a body. After the first error every read returns zero, so callers check once.
type Reader struct {
	rest []byte
	err  error
}

// NewReader returns a Reader of a body that has no frame.
func NewReader(body []byte) *Reader { return &Reader{rest: body} }

// OK reports whether there has been no error.
func (r *Reader) OK() bool { return r.err == nil }

// Err returns the first error, if there has been one.
func (r *Reader) Err() error { return r.err }

// Fail records err, unless it is nil or not the first.
func (r *Reader) Fail(err error) {
	if err != nil && r.err == nil {
		r.rest, r.err = nil, err
	}
}

// Require fails with problem unless ok.
func (r *Reader) Require(ok bool, problem string) {
	if !ok && r.err == nil {
		r.Fail(errors.New(problem))
	}
}

// Uint reads an unsigned number.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Require(false, "a number is missing or too long")
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Count reads an unsigned number of at most 2^53, so that sums of many cannot overflow.
func (r *Reader) Count() uint64 {
	v := r.Uint()
	r.Require(v <= 1<<53, "an impossible count")
	return v
}

// Int64 reads a signed number.
func (r *Reader) Int64() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Int reads a signed number from lo to hi.
func (r *Reader) Int(lo, hi int) int {
	v := r.Int64()
	if v < int64(lo) || v > int64(hi) {
		r.Fail(fmt.Errorf("%d is outside [%d, %d]", v, lo, hi))
		return max(lo, min(0, hi))
	}
	return int(v)
}

// Duration reads a duration that is not negative.
func (r *Reader) Duration() time.Duration {
	d := r.Int64()
	r.Require(d >= 0, "a negative duration")
	return time.Duration(max(d, 0))
}

// Len reads the length of a list whose items take at least size bytes each. It refuses a list
// that the remaining bytes cannot hold, so the result is safe to allocate.
func (r *Reader) Len(size int) int {
	n := r.Uint()
	if n > uint64(len(r.rest)/size) {
		r.Fail(fmt.Errorf("a list of %d items in %d bytes", n, len(r.rest)))
		return 0
	}
	return int(n)
}

// Bytes reads a string of bytes, which shares memory with the frame.
func (r *Reader) Bytes() []byte {
	n := r.Len(1)
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

// Bool reads one byte.
func (r *Reader) Bool() bool {
	v := r.Uint()
	r.Require(v <= 1, "a flag that is neither 0 nor 1")
	return v == 1
}

// Float reads a finite number.
func (r *Reader) Float() float64 {
	r.Require(len(r.rest) >= 8, "a number is missing")
	if !r.OK() {
		return 0
	}
	v := math.Float64frombits(binary.LittleEndian.Uint64(r.rest))
	r.rest = r.rest[8:]
	r.Require(!math.IsNaN(v) && !math.IsInf(v, 0), "a number that is not finite")
	return v
}

// Time reads a time in the years 1 to 9999, in UTC.
func (r *Reader) Time() time.Time {
	const first, last = -62135596800, 253402300799
	sec, nsec := r.Int64(), r.Uint()
	r.Require(sec >= first && sec <= last && nsec < 1e9, "a time out of range")
	if !r.OK() {
		return time.Time{}
	}
	return time.Unix(sec, int64(nsec)).UTC()
}
