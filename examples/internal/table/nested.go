package table

import (
	"encoding/json"
	"iter"
	"strings"
)

// IsObject reports whether the cell holds a JSON object, as one of a CSV file can too.
func (c Cell) IsObject() bool { return c.holds('{') }

// IsList reports whether the cell holds a JSON list.
func (c Cell) IsList() bool { return c.holds('[') }

func (c Cell) holds(bracket byte) bool {
	return c.Text != "" && c.Text[0] == bracket && (c.valid || json.Valid([]byte(c.Text)))
}

// Members returns the members of the JSON object in the cell. A cell that holds anything else has none.
func (c Cell) Members() iter.Seq[Cell] {
	return func(yield func(Cell) bool) {
		if !c.IsObject() {
			return
		}
		for rest := c.Text[1:]; rest != ""; {
			var name, value string
			name, rest = nextValue(rest)
			if name == "" {
				return
			}
			value, rest = nextValue(rest)
			name = unquote(name)
			if !yield(c.inner(name, Key(name), value)) {
				return
			}
		}
	}
}

// Member returns the cell that a path of keys leads to, or one that is missing.
func (c Cell) Member(keys ...string) Cell {
	if len(keys) == 0 {
		return c
	}
	for member := range c.Members() {
		if member.Key == keys[0] {
			return member.Member(keys[1:]...)
		}
	}
	return Cell{}
}

// Items returns the items of the JSON list in the cell, each under the list's name. A cell that
// holds anything else has none.
func (c Cell) Items() iter.Seq[Cell] {
	return func(yield func(Cell) bool) {
		if !c.IsList() {
			return
		}
		for rest := c.Text[1:]; rest != ""; {
			var value string
			value, rest = nextValue(rest)
			if value == "" || !yield(c.inner(c.Name, c.Key, value)) {
				return
			}
		}
	}
}

// inner returns the cell for a JSON value inside c.
func (c Cell) inner(name, key, value string) Cell {
	return Cell{Name: name, Key: key, Text: unquote(value), style: c.style, valid: value[0] != '"'}
}

// nextValue returns the name or value at the start of s, which is the rest of a valid list or
// object, and what follows the comma, colon or bracket that ends it.
func nextValue(s string) (value, rest string) {
	depth := 0
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			for i++; s[i] != '"'; i++ {
				if s[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth < 0 {
				return strings.TrimSpace(s[:i]), ""
			}
		case ',', ':':
			if depth == 0 {
				return strings.TrimSpace(s[:i]), s[i+1:]
			}
		}
	}
	return "", ""
}

// unquote returns the text of a valid JSON string, nothing for null, and any other value as it is.
func unquote(value string) string {
	switch {
	case value == "null":
		return ""
	case value[0] != '"':
		return value
	case !strings.Contains(value, `\`):
		return trim(value[1 : len(value)-1])
	}
	var s string
	_ = json.Unmarshal([]byte(value), &s) // it is valid
	return trim(s)
}
