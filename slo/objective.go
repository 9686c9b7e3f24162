package slo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
)

// A Measure is what an objective looks at in a request. Package span defines each.
type Measure uint8

// The measures.
const (
	ResponseTime Measure = iota // the TTFT of a streamed request, the total of any other
	Total
	TTFT
	TPOT
	LongestGap
	StageTime    // of the stage that the objective names
	Availability // ending without an error, timeout, truncation or rejection; it takes no budget
)

func measureNames() []string {
	return []string{"response_time", "total", "ttft", "tpot", "longest_gap", "stage", "availability"}
}

// String returns the name that JSON uses, such as "response_time" or "ttft".
func (m Measure) String() string {
	if m > Availability {
		return "measure(" + strconv.Itoa(int(m)) + ")"
	}
	return measureNames()[m]
}

// MarshalText returns the name.
func (m Measure) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads a name, in either case.
func (m *Measure) UnmarshalText(name []byte) error {
	i := slices.Index(measureNames(), strings.ToLower(string(name)))
	if i < 0 {
		return fmt.Errorf("measure is %q, want one of %s", name, strings.Join(measureNames(), ", "))
	}
	*m = Measure(i)
	return nil
}

// An Objective says what share of some requests must be good. Name, Target and, for any measure
// but Availability, Budget are required. Objectives are plain values.
type Objective struct {
	Name string

	// Op, Model and Class pick the requests; an empty one picks all. Class "P1" also picks
	// "P1/degraded". A failure that lacks one of them counts against every objective that it
	// could have matched.
	Op, Model, Class string

	// Labels picks the requests that have all of these labels. As above, a failure that lacks one of
	// the keys counts against the objective, so give every request a value for them.
	Labels Labels

	// Calls picks the requests that this process sends. Otherwise the objective is about those
	// that it serves, and calls made outside any of them.
	Calls bool

	Measure Measure
	Stage   string // for StageTime
	Budget  Budget
	Target  float64 // a fraction below 1: 0.99 makes the budget a p99

	// ExcludeQueue makes the queue-excluded tally binding rather than the end-to-end one.
	ExcludeQueue bool

	// These three make an objective easier to meet, so [Status.Unfiltered] has the tally without them.
	ExcludeNetwork    bool          // takes network time out of the binding measure
	ExcludeColdStarts bool          // leaves cold starts out
	CutOff            time.Duration // leaves out requests that succeed but take longer than this

	// Confidence, such as 0.95, withholds a verdict until the counts support it. It assumes
	// independent requests; queueing makes them dependent, so near saturation it is optimistic.
	Confidence float64

	// Period is the length of the rolling error budget, from 2 hours to 366 days. 0 means 30 days.
	Period time.Duration
}

// DefaultObjectives returns "latency", that 99% of requests have a queue-excluded response time
// within [DefaultBudget], and "availability", at 99.9%.
func DefaultObjectives() []Objective {
	return []Objective{
		{Name: "latency", Budget: DefaultBudget(), Target: 0.99, ExcludeQueue: true},
		{Name: "availability", Measure: Availability, Target: 0.999},
	}
}

const day = 24 * time.Hour

func (o *Objective) period() time.Duration { return cmp.Or(o.Period, 30*day) }

// Validate returns an error that names the first impossible field, if there is one.
func (o Objective) Validate() error {
	if err := cmp.Or(o.checkNames(), o.Labels.check(), o.checkRanges(), o.checkBudget()); err != nil {
		return fmt.Errorf("slo: objective %q: %w", text.Name(o.Name), err)
	}
	return nil
}

func (o *Objective) checkNames() error {
	if o.Name == "" {
		return errors.New("name is empty")
	}
	fields := []struct{ name, value string }{
		{"name", o.Name}, {"op", o.Op}, {"model", o.Model}, {"class", o.Class}, {"stage", o.Stage},
	}
	for _, f := range fields {
		if !text.IsName(f.value) {
			return fmt.Errorf("%s is not valid UTF-8 of at most %d bytes", f.name, text.MaxName)
		}
	}
	return nil
}

func (o *Objective) checkRanges() error {
	const maxFraction = 0.999999999
	switch {
	case o.Measure > Availability:
		return fmt.Errorf("measure is %d, want one of %s", o.Measure, strings.Join(measureNames(), ", "))
	case (o.Measure == StageTime) != (o.Stage != ""):
		return fmt.Errorf("stage is %q and measure is %s; a stage goes with the measure stage, and only with it", o.Stage, o.Measure)
	case !(o.Target > 0 && o.Target <= maxFraction):
		return fmt.Errorf("target is %v, want a fraction above 0 and below 1, such as 0.99", o.Target)
	case o.Confidence != 0 && !(o.Confidence >= 0.5 && o.Confidence <= maxFraction):
		return fmt.Errorf("confidence is %v, want 0 for none, or from 0.5 to below 1", o.Confidence)
	case o.period() < 2*time.Hour || o.period() > 366*day:
		return fmt.Errorf("period is %v, want 2h to 366 days", o.Period)
	}
	return nil
}

func (o *Objective) checkBudget() error {
	switch b := o.Budget; {
	case o.Measure == Availability && (b != Budget{} || o.CutOff != 0 || o.ExcludeNetwork):
		return errors.New("availability takes no budget, cut-off or network exclusion")
	case o.Measure == Availability:
		return nil
	case min(b.Base, b.Per1kInput, b.PerOutputToken) < 0 || b == Budget{}:
		return fmt.Errorf("budget is %v, want more than 0 and no part negative", b)
	case b.PerOutputToken != 0 && o.Measure != Total && o.Measure != ResponseTime:
		return fmt.Errorf("budget has %v per output token, which applies to totals, not to %s", b.PerOutputToken, o.Measure)
	case o.CutOff != 0 && o.CutOff <= b.Base:
		return fmt.Errorf("cut-off is %v, want more than the budget of %v, or no request could be late", o.CutOff, b.Base)
	}
	return nil
}

// validate checks each objective, and that their names differ.
func validate(objectives []Objective) error {
	seen := map[string]bool{}
	for _, o := range objectives {
		if err := o.Validate(); err != nil {
			return err
		}
		if seen[o.Name] {
			return fmt.Errorf("slo: two objectives are named %q", o.Name)
		}
		seen[o.Name] = true
	}
	return nil
}

// String states the objective without its name, as in
// "99% of chat requests: TTFT within 200ms, queue excluded".
func (o Objective) String() string {
	noun := "requests"
	if o.Calls {
		noun = "calls"
	}
	picked := slices.DeleteFunc([]string{o.Class, o.Op, o.Model, o.Labels.String(), noun}, func(s string) bool { return s == "" })
	s := text.Target(o.Target) + " of " + strings.Join(picked, " ")
	if o.Measure == Availability {
		s += " succeed"
	} else {
		s += ": " + o.measureText() + " within " + o.Budget.String()
	}
	parts := []string{s}
	for _, part := range []struct {
		on   bool
		text string
	}{
		{o.ExcludeQueue, "queue excluded"}, {o.ExcludeNetwork, "network excluded"}, {o.ExcludeColdStarts, "cold starts left out"},
		{o.CutOff != 0, "cut off at " + o.CutOff.String()}, {o.Confidence != 0, text.Target(o.Confidence) + " confidence"},
	} {
		if part.on {
			parts = append(parts, part.text)
		}
	}
	return text.Printable(strings.Join(parts, ", "))
}

// measureText names the measure as a sentence does, such as "TTFT" or "longest gap".
func (o *Objective) measureText() string {
	switch o.Measure {
	case TTFT, TPOT:
		return strings.ToUpper(o.Measure.String())
	case StageTime:
		return o.Stage
	}
	return strings.ReplaceAll(o.Measure.String(), "_", " ")
}
