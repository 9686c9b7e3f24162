// Package strictjson reads JSON files that people write by hand, and says what is wrong with them.
package strictjson

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/inferlat/inferlat/internal/text"
)

// Decode is json.Unmarshal, but an unknown, repeated or null field is an error. Errors name the field or
// the line. It accepts a byte order mark, and UTF-16 that has one.
func Decode[T any](b []byte, v *T) error {
	b, err := io.ReadAll(text.UTF8(bufio.NewReader(bytes.NewReader(b))))
	if err != nil {
		return err
	}
	if !utf8.Valid(b) {
		return errors.New("the text is not UTF-8")
	}
	if len(bytes.TrimSpace(b)) == 0 {
		return errors.New("there is no JSON in it")
	}
	var syntax *json.SyntaxError
	if err := json.Unmarshal(b, new(json.RawMessage)); errors.As(err, &syntax) {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(b[:max(syntax.Offset-1, 0)], []byte("\n")), err)
	}
	tokens := json.NewDecoder(bytes.NewReader(b))
	tokens.UseNumber()
	if err := checkFields(tokens, ""); err != nil {
		return err
	}
	d := json.NewDecoder(bytes.NewReader(b))
	d.DisallowUnknownFields()
	return plain(d.Decode(v))
}

// checkFields reads one value, and refuses null and repeated fields in it. field is the value's name, or
// "" if it has none. Like encoding/json, it treats names that differ only in case as the same.
func checkFields(d *json.Decoder, field string) error {
	open, err := d.Token()
	if open == nil && err == nil && field != "" {
		return fmt.Errorf("field %q is null, want a value or no such field", field)
	}
	if open != json.Delim('{') && open != json.Delim('[') {
		return err
	}
	seen := map[string]bool{}
	for d.More() {
		name := ""
		if open == json.Delim('{') {
			token, err := d.Token()
			if err != nil {
				return err
			}
			name, _ = token.(string)
			if seen[strings.ToLower(name)] {
				return fmt.Errorf("field %q is given twice", name)
			}
			seen[strings.ToLower(name)] = true
		}
		if err := checkFields(d, name); err != nil {
			return err
		}
	}
	_, err = d.Token()
	return err
}

// plain rewords encoding/json's errors without Go's type names.
func plain(err error) error {
	var wrong *json.UnmarshalTypeError
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return err
	case !errors.As(err, &wrong):
		if rest, ok := strings.CutPrefix(err.Error(), "json: "); ok {
			return errors.New(rest)
		}
		return err
	case wrong.Field == "":
		return fmt.Errorf("found %s, want %s", wrong.Value, expected(wrong.Type))
	}
	return fmt.Errorf("field %q has %s, want %s", wrong.Field, wrong.Value, expected(wrong.Type))
}

// expected describes a type as the writer of a JSON file would.
func expected(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Duration]():
		return `a duration such as "200ms" or "30d"`
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Float32 || kind == reflect.Float64:
		return "a number"
	case kind == reflect.Struct || kind == reflect.Map:
		return "an object"
	case kind == reflect.Slice || kind == reflect.Array:
		return "a list"
	case kind == reflect.String || kind == reflect.Pointer || t.PkgPath() != "":
		return "a string"
	}
	return "a whole number in range"
}
