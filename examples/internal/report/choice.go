package report

import (
	"errors"
	"slices"
	"strings"
)

// OneOf returns the function of a flag that takes one of some words, in either case and with
// dashes for underscores.
func OneOf(choice *string, words ...string) func(string) error {
	return func(s string) error {
		word := strings.ReplaceAll(strings.ToLower(s), "-", "_")
		if !slices.Contains(words, word) {
			return errors.New("want " + strings.Join(words, " or "))
		}
		*choice = word
		return nil
	}
}
