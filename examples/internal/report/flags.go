package report

import (
	"errors"
	"flag"
	"fmt"
	"io"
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
	flags.Func("decimal", "the decimal `mark`, . or , for "+file+" that does not show which it uses", func(s string) error {
		if s != "." && s != "," {
			return errors.New("want a point or a comma")
		}
		*mark = s[0]
		return nil
	})
}
