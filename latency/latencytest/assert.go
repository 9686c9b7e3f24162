package latencytest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// TestingT is the part of *testing.T that an assertion needs. It also calls Helper if there is one.
type TestingT interface {
	Errorf(format string, args ...any)
}

type helper interface{ Helper() }

// A FatalT is the part of *testing.T that [Require] needs.
type FatalT interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Require returns a TestingT with which a failed assertion stops the test:
//
//	latencytest.Within(latencytest.Require(t), time.Second, f)
func Require(t FatalT) TestingT { return fatal{t} }

type fatal struct{ FatalT }

func (t fatal) Errorf(format string, args ...any) {
	t.Helper()
	t.Fatalf(format, args...)
}

// Within calls f as one request, as [Run] does, and asserts that it ends ok within the budget.
// It does not interrupt f at the budget. Taking no time passes, even a budget of 0; under
// testing/synctest that is what pure CPU work takes.
func Within(t TestingT, budget time.Duration, f func(ctx context.Context)) bool {
	if h, ok := t.(helper); ok {
		h.Helper()
	}
	if f == nil {
		return report(t, errors.New("latencytest: the function is nil"))
	}
	return TotalWithin(t, budget, Run(f))
}

// TotalWithin asserts that each request ended ok within the budget.
func TotalWithin(t TestingT, budget time.Duration, requests ...*span.Record) bool {
	if h, ok := t.(helper); ok {
		h.Helper()
	}
	return report(t, Check(perRequest(slo.Total, budget), requests...))
}

// TTFTWithin asserts that each stream's first chunk came within the budget, and that no request failed.
func TTFTWithin(t TestingT, budget time.Duration, requests ...*span.Record) bool {
	if h, ok := t.(helper); ok {
		h.Helper()
	}
	return report(t, Check(perRequest(slo.TTFT, budget), requests...))
}

// TPOTWithin is [TTFTWithin] for the time per output token.
func TPOTWithin(t TestingT, budget time.Duration, requests ...*span.Record) bool {
	if h, ok := t.(helper); ok {
		h.Helper()
	}
	return report(t, Check(perRequest(slo.TPOT, budget), requests...))
}

// GapWithin is [TTFTWithin] for the longest gap between two chunks.
func GapWithin(t TestingT, budget time.Duration, requests ...*span.Record) bool {
	if h, ok := t.(helper); ok {
		h.Helper()
	}
	return report(t, Check(perRequest(slo.LongestGap, budget), requests...))
}

// StageWithin asserts that a stage was within the budget in each request that had it, that some
// request did, and that none failed.
func StageWithin(t TestingT, stage string, budget time.Duration, requests ...*span.Record) bool {
	if h, ok := t.(helper); ok {
		h.Helper()
	}
	o := perRequest(slo.StageTime, budget)
	o.Stage = stage
	return report(t, Check(o, requests...))
}

// PercentileWithin asserts that quantile q of a measure, such as 0.99 of slo.TTFT, is within the
// budget. A request that failed counts as over it. For a percentile of a stage, use [Meets].
func PercentileWithin(t TestingT, measure slo.Measure, q float64, budget time.Duration, requests ...*span.Record) bool {
	if h, ok := t.(helper); ok {
		h.Helper()
	}
	if !(q > 0 && q <= 1) {
		return report(t, fmt.Errorf("latencytest: quantile is %v, want a fraction above 0 and up to 1, such as 0.99", q))
	}
	o := perRequest(measure, budget)
	o.Name, o.Target = subject(&o)+" "+text.Quantile(q), q
	return report(t, Check(o, requests...))
}

// Meets asserts that the requests meet an objective; see [Check].
func Meets(t TestingT, o slo.Objective, requests ...*span.Record) bool {
	if h, ok := t.(helper); ok {
		h.Helper()
	}
	return report(t, Check(o, requests...))
}

// perRequest returns an objective with no Target, which [Check] takes as a budget for each request.
func perRequest(measure slo.Measure, budget time.Duration) slo.Objective {
	return slo.Objective{Measure: measure, Budget: slo.Budget{Base: budget}}
}

// report fails the test with err, unless that is nil, and returns whether it was.
func report(t TestingT, err error) bool {
	if h, ok := t.(helper); ok {
		h.Helper()
	}
	if err != nil {
		t.Errorf("%v", err)
	}
	return err == nil
}
