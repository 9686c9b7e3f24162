package capacity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/internal/text"
)

// A Step is the result of holding one load in a load test.
type Step struct {
	Load        float64 `json:"load"`        // what the generator was set to, in QPS or workers; optional
	QPS         float64 `json:"qps"`         // ok requests per second, as measured
	Concurrency float64 `json:"concurrency"` // the mean number of requests in flight
	Met         bool    `json:"met"`         // whether the objectives were met
}

// String gives the measured figures.
func (s Step) String() string {
	return fmt.Sprintf("%s QPS at concurrency %s", text.Number(s.QPS), text.Number(s.Concurrency))
}

// A Sweep reads a load test that tried several loads. The zero value has no steps.
// It is safe for concurrent use.
type Sweep struct {
	steps  []Step // by rising load
	byLoad bool
}

// NewSweep copies the steps, which may be in any order. They are ordered by Load if all have one,
// and otherwise by Concurrency.
func NewSweep(steps []Step) (*Sweep, error) {
	if len(steps) == 0 {
		return nil, errors.New("capacity: the sweep has no steps")
	}
	for i, s := range steps {
		err := cmp.Or(atLeast("load", s.Load, 0), atLeast("QPS", s.QPS, 0), atLeast("concurrency", s.Concurrency, 0))
		if err != nil {
			return nil, fmt.Errorf("%w (step %d)", err, i)
		}
	}
	s := &Sweep{steps: slices.Clone(steps), byLoad: !slices.ContainsFunc(steps, func(s Step) bool { return s.Load == 0 })}
	if len(steps) > 1 && !slices.ContainsFunc(steps, func(step Step) bool { return s.load(step) > 0 }) {
		return nil, errors.New("capacity: the steps of the sweep have no order, want a Load or a Concurrency in each")
	}
	slices.SortStableFunc(s.steps, func(a, b Step) int { return cmp.Compare(s.load(a), s.load(b)) })
	return s, nil
}

// load returns the figure that the steps are ordered by.
func (s *Sweep) load(step Step) float64 {
	if s.byLoad {
		return step.Load
	}
	return step.Concurrency
}

// Limit returns the highest load that met the objectives. Once they have been met, the first miss
// ends the search, since a pass above a miss may be luck. It reports false if no step met them.
func (s *Sweep) Limit() (Step, bool) {
	i := s.limit()
	if i < 0 {
		return Step{}, false
	}
	return s.steps[i], true
}

// limit returns the index of the step that Limit returns, or -1.
func (s *Sweep) limit() int {
	i := slices.IndexFunc(s.steps, func(s Step) bool { return s.Met })
	for i >= 0 && i+1 < len(s.steps) && s.steps[i+1].Met {
		i++
	}
	return i
}

// Knee returns where throughput stops growing: the lowest load that gets within 5% of the most
// measured. It reports false if throughput was still growing, which is to say that the load added
// after that step raised it at least half in proportion.
func (s *Sweep) Knee() (Step, bool) {
	var most float64
	for _, step := range s.steps {
		most = max(most, step.QPS)
	}
	if most == 0 {
		return Step{}, false
	}
	knee := s.steps[slices.IndexFunc(s.steps, func(s Step) bool { return s.QPS >= 0.95*most })]
	addedLoad := s.load(s.steps[len(s.steps)-1])/s.load(knee) - 1
	addedQPS := most/knee.QPS - 1
	if addedQPS < addedLoad/2 {
		return knee, true
	}
	return Step{}, false
}

// String gives the limit, the knee and, if there are steps enough, the fit.
func (s *Sweep) String() string {
	var b strings.Builder
	i := s.limit()
	switch i {
	case -1:
		b.WriteString("limit: no load met the objectives")
	case len(s.steps) - 1:
		fmt.Fprintf(&b, "limit: not reached; the objectives were still met at %v", s.steps[i])
	default:
		fmt.Fprintf(&b, "limit: %v is the highest load that met the objectives", s.steps[i])
	}
	if knee, ok := s.Knee(); ok {
		fmt.Fprintf(&b, "\nknee:  throughput stops growing at %v", knee)
	} else {
		b.WriteString("\nknee:  not reached")
	}
	if fit, ok := s.USL(); ok {
		fmt.Fprintf(&b, "\nUSL:   %v", fit)
	}
	return b.String()
}
