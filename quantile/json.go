package quantile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/wire"
)

// jsonSketch holds the fields of the binary form, and that form's checksum. Nanoseconds are
// strings, since many JSON tools round numbers past 2^53.
type jsonSketch struct {
	Version   int           `json:"version"`
	Scale     int           `json:"scale"`
	Zeros     uint64        `json:"zeros"`
	Negatives uint64        `json:"negatives"`
	Low       time.Duration `json:"min_positive_ns,string"`
	High      time.Duration `json:"max_ns,string"`
	Sum       string        `json:"sum_ns"`
	Offset    int           `json:"offset"`
	Counts    []uint64      `json:"counts"`
	Checksum  uint32        `json:"crc32c"`
}

// MarshalJSON encodes all that [Sketch.MarshalBinary] does, as an object.
func (s Sketch) MarshalJSON() ([]byte, error) { return json.Marshal(s.toJSON()) }

func (s *Sketch) toJSON() jsonSketch {
	sum := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, s.sumHi), s.sumLo)
	frame := format().Append(nil, s.appendBody)
	j := jsonSketch{
		Version: int(format().Version), Scale: s.Scale(), Zeros: s.zeros, Negatives: s.negatives,
		Low: s.low, High: s.high, Sum: new(big.Int).SetBytes(sum).String(), Counts: []uint64{},
		Checksum: binary.LittleEndian.Uint32(frame[len(frame)-4:]),
	}
	for b := range s.Buckets() {
		if len(j.Counts) == 0 {
			j.Offset = b.Index
		}
		j.Counts = append(j.Counts, make([]uint64, b.Index-j.Offset-len(j.Counts))...)
		j.Counts = append(j.Counts, b.Count)
	}
	return j
}

// UnmarshalJSON is [Sketch.UnmarshalBinary] for the JSON form. Spacing and the order of the
// fields do not matter. As is the custom, null leaves s unchanged.
func (s *Sketch) UnmarshalJSON(b []byte) error {
	if string(b) == "null" {
		return nil
	}
	j, err := parseJSON(b)
	if err != nil {
		return fmt.Errorf("quantile: %w", err)
	}
	// The binary decoder does the validation, and encoding again shows that nothing was ignored.
	var decoded Sketch
	if err := decoded.UnmarshalBinary(format().Append(nil, j.appendBody)); err != nil {
		return err
	}
	again := decoded.toJSON()
	if again.Checksum != j.Checksum || again.Low != j.Low || again.Sum != j.Sum || again.Offset != j.Offset ||
		!slices.Equal(again.Counts, j.Counts) {
		return errors.New("quantile: sketch is damaged: its checksum does not match")
	}
	*s = decoded
	return nil
}

func parseJSON(b []byte) (j jsonSketch, err error) {
	var fields map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(b, &fields), json.Unmarshal(fields["version"], &j.Version)); err != nil {
		return j, fmt.Errorf("sketch is not a JSON object with a version: %w", err)
	}
	if j.Version != int(format().Version) {
		return j, format().VersionError(j.Version)
	}
	for _, name := range []string{"scale", "zeros", "negatives", "min_positive_ns", "max_ns", "sum_ns", "offset", "counts", "crc32c"} {
		if fields[name] == nil {
			return j, fmt.Errorf("sketch has no %q field", name)
		}
	}
	if err := json.Unmarshal(b, &j); err != nil {
		return j, fmt.Errorf("sketch is malformed: %w", err)
	}
	return j, nil
}

// appendBody writes what [Sketch.appendBody] would for the sketch that j claims to be.
func (j *jsonSketch) appendBody(b []byte) []byte {
	b = wire.AppendInt(b, j.Scale)
	b = wire.AppendUint(wire.AppendUint(b, j.Zeros), j.Negatives)
	b = wire.AppendInt(b, j.High)
	if j.High == 0 {
		return b
	}
	var sum [16]byte
	const maxDigits = 39
	if n, ok := new(big.Int).SetString(j.Sum[:min(len(j.Sum), maxDigits)], 10); ok && n.BitLen() <= 8*len(sum) {
		n.FillBytes(sum[:])
	}
	b = wire.AppendInt(b, j.Low)
	b = wire.AppendUint(wire.AppendUint(b, binary.BigEndian.Uint64(sum[:8])), binary.BigEndian.Uint64(sum[8:]))
	b = wire.AppendInt(wire.AppendInt(b, j.Offset), j.Offset+len(j.Counts)-1)
	next := 0
	for i, n := range j.Counts {
		if n > 0 {
			b, next = appendCount(b, i-next, n), i+1
		}
	}
	return b
}
