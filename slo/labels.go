package slo

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/internal/strictjson"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/span"
)

// Labels are the labels that a request must all have for an objective to pick it. Make them with
// [Labeled]. The zero value picks every request. Unlike maps, Labels can be compared with ==.
type Labels struct {
	// packed holds each key and then its value, sorted by key. Each of them follows its length in four bytes.
	packed string
}

// Labeled returns the Labels that pick the requests with all of these labels:
//
//	slo.Objective{Name: "acme", Labels: slo.Labeled(map[string]string{"tenant": "acme"}), ...}
func Labeled(labels map[string]string) Labels {
	var packed []byte
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		for _, s := range []string{key, labels[key]} {
			packed = binary.LittleEndian.AppendUint32(packed, uint32(len(s)))
			packed = append(packed, s...)
		}
	}
	return Labels{string(packed)}
}

// All yields each key and its value, sorted by key.
func (l Labels) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for rest := l.packed; rest != ""; {
			var key, value string
			key, rest = unpack(rest)
			value, rest = unpack(rest)
			if !yield(key, value) {
				return
			}
		}
	}
}

// unpack splits the first key or value off the packed form.
func unpack(packed string) (first, rest string) {
	end := 4 + int(binary.LittleEndian.Uint32([]byte(packed[:4])))
	return packed[4:end], packed[end:]
}

// String returns the labels as in "region=eu tenant=acme".
func (l Labels) String() string {
	var pairs []string
	for key, value := range l.All() {
		pairs = append(pairs, key+"="+value)
	}
	return text.Printable(strings.Join(pairs, " "))
}

// MarshalJSON writes an object such as {"tenant": "acme"}.
func (l Labels) MarshalJSON() ([]byte, error) { return json.Marshal(maps.Collect(l.All())) }

// UnmarshalJSON reads an object of strings, such as {"tenant": "acme"}.
func (l *Labels) UnmarshalJSON(data []byte) error {
	var labels map[string]string
	if err := strictjson.Decode(data, &labels); err != nil {
		return fmt.Errorf("labels: %w", err)
	}
	*l = Labeled(labels)
	return nil
}

// match reports whether rec has all the labels, and whether it might have had them: that is,
// whether it has no other value for any of their keys.
func (l Labels) match(rec *span.Record) (has, mightHave bool) {
	has = true
	for key, want := range l.All() {
		switch rec.Label(key) {
		case "":
			has = false
		case want:
		default:
			return false, false
		}
	}
	return has, true
}

func (l Labels) check() error {
	n := 0
	for key, value := range l.All() {
		n++
		if key == "" || value == "" || !text.IsName(key) || !text.IsName(value) {
			return fmt.Errorf("label %q is %q, want a key and a value, each valid UTF-8 of 1 to %d bytes",
				text.Name(key), text.Name(value), text.MaxName)
		}
	}
	if n > span.MaxLabels {
		return fmt.Errorf("there are %d labels, and no request has more than %d", n, span.MaxLabels)
	}
	return nil
}
