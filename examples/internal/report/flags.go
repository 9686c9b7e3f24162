package report

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
)

// ParseFlags parses args. For -h it prints the usage and every flag, and returns flag.ErrHelp.
// It prints nothing for a mistake, since that list would push the error off the screen.
func ParseFlags(flags *flag.FlagSet, args []string, usage string, help io.Writer) error {
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		PrintUsage(flags, usage, help)
	} else if err != nil {
		return fmt.Errorf("%w (-h lists the flags)", err)
	}
	return err
}

// PrintUsage prints the usage and every flag.
func PrintUsage(flags *flag.FlagSet, usage string, w io.Writer) {
	fmt.Fprint(w, usage)
	flags.SetOutput(w)
	flags.PrintDefaults()
}

// DecimalFlag defines -decimal, which the errors of package table tell the user to give.
func DecimalFlag(flags *flag.FlagSet, mark *byte, file string) {
	flags.Func("decimal", "the decimal `mark` (a point or a comma) of "+file+" whose numbers, such as 1.234, could be read either way", func(s string) error {
		if s != "." && s != "," {
			return errors.New("want a point or a comma")
		}
		*mark = s[0]
		return nil
	})
}

// OneOf returns a parser, for [flag.FlagSet.Func], that stores one of the words in choice. It accepts
// upper case, and dashes in place of underscores.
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
