package strictjson

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
)

// A Duration is written as Go writes one, such as "200ms", or in whole days, such as "30d".
// A bare number is refused, since its unit would be a guess.
type Duration time.Duration

const day = Duration(24 * time.Hour)

// MarshalJSON writes d exactly.
func (d Duration) MarshalJSON() ([]byte, error) {
	if d > 0 && d%day == 0 {
		return json.Marshal(strconv.FormatInt(int64(d/day), 10) + "d")
	}
	return json.Marshal(time.Duration(d).String())
}

// UnmarshalJSON reads a duration. null leaves d unchanged.
func (d *Duration) UnmarshalJSON(b []byte) error {
	if string(b) == "null" {
		return nil
	}
	var s string
	if json.Unmarshal(b, &s) == nil {
		// One space may stand between a number and its unit, as in "200 ms".
		number, unit, spaced := strings.Cut(strings.TrimSpace(s), " ")
		if !spaced || !strings.ContainsAny(unit, "0123456789") {
			s = number + unit
		}
		if days, ok := strings.CutSuffix(s, "d"); ok {
			if n, err := strconv.ParseUint(days, 10, 16); err == nil {
				*d = Duration(n) * day
				return nil
			}
		}
		if parsed, err := time.ParseDuration(s); err == nil {
			*d = Duration(parsed)
			return nil
		}
	}
	// encoding/json adds the field's name to this type of error alone.
	return &json.UnmarshalTypeError{Value: text.Fit(string(b), 40), Type: reflect.TypeFor[Duration]()}
}
