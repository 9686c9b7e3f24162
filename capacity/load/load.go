package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// Config describes a run. The zero value is a closed loop of one request at a time, for 10 s.
type Config struct {
	// Schedule makes the loop open, and Burst speeds up a part of it.
	Schedule Schedule
	Burst    Burst

	// Concurrency is the number of requests in flight in a closed loop, 1 by default,
	// and the most in flight in an open one, 10,000 by default.
	Concurrency int

	// Warmup is how long to send before measuring. Those requests reach no sink or objective,
	// unless they get stuck: see [Result.Stuck].
	Warmup time.Duration

	// Settle lets a [Sweep] or a [Search] lengthen Warmup and Duration to suit the requests, and
	// repeat a run that was [Result.TooShort]. It does not go with Requests or a [Trace].
	Settle bool

	// Sending stops after Duration or after Requests, whichever is set and comes first; neither
	// counts the warm-up. With neither, it stops after 10 s, or at the end of a trace.
	Duration time.Duration
	Requests int

	// Timeout is each request's deadline, from its planned send: 5 minutes by default.
	Timeout time.Duration

	// Op names the requests, "load" by default.
	Op string

	// Objectives judge the run. Nil means slo.DefaultObjectives, and empty means none.
	Objectives []slo.Objective

	// Sinks see each measured request. Add a latency.Recorder for its full report.
	Sinks []span.Sink

	// Progress is called with the result of each run of a [Sweep] or a [Search], before the next.
	// That includes a run that Settle goes on to repeat, which is not among the Results.
	Progress func(*Result)
}

const (
	maxRate        = 10_000_000
	maxConcurrency = 1_000_000
	maxTime        = 365 * 24 * time.Hour
)

// Run calls f as cfg describes, from many goroutines, and returns when the last call has. Each
// call is a request: f can record stages, tokens and chunks through its context, and its error
// is the outcome. If ctx ends first, the calls that it cuts short count as canceled, and Run
// returns what it has measured along with ctx's error. A panic in f is not recovered.
//
// A latencyhttp.Transport inside f records a request of its own, whose chunks and outcome the run
// does not see. To time a stream, f calls Chunk itself; and a Recorder that is in Sinks must not be
// that Transport's too, or each request counts twice.
func Run(ctx context.Context, cfg Config, f func(context.Context) error) (*Result, error) {
	if f == nil {
		return nil, errors.New("load: the function to call is nil")
	}
	cfg = cfg.withDefaults()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	r, err := newRunner(cfg, f)
	if err != nil {
		return nil, err
	}
	if cfg.open() {
		r.openLoop(ctx)
	} else {
		r.closedLoop(ctx)
	}
	return r.result(), ctx.Err()
}

type indexKey struct{}

// Index returns the number of the request in ctx within its run, from 0 and counting the warm-up.
// With a [Trace] it is the index of the arrival. Outside a run it is 0.
func Index(ctx context.Context) int {
	i, _ := ctx.Value(indexKey{}).(int)
	return i
}

func (c Config) open() bool { return c.Schedule.arrivals != nil }

// load is what the generator is set to: QPS in an open loop, and workers in a closed one.
func (c Config) load() float64 {
	if c.open() {
		return c.Schedule.qps
	}
	return float64(c.Concurrency)
}

func (c Config) withDefaults() Config {
	if c.open() {
		c.Concurrency = cmp.Or(c.Concurrency, 10_000)
	}
	if c.Requests == 0 && !c.Schedule.finite {
		c.Duration = cmp.Or(c.Duration, 10*time.Second)
	}
	c.Concurrency = cmp.Or(c.Concurrency, 1)
	c.Burst.Factor = cmp.Or(c.Burst.Factor, 2)
	c.Timeout = cmp.Or(c.Timeout, 5*time.Minute)
	c.Op = cmp.Or(c.Op, "load")
	return c
}

func (c Config) check() error {
	switch {
	case c.Schedule.err != nil:
		return c.Schedule.err
	case c.Concurrency < 1 || c.Concurrency > maxConcurrency:
		return fmt.Errorf("load: Concurrency is %d, want 1 to %d", c.Concurrency, maxConcurrency)
	case c.Requests < 0:
		return fmt.Errorf("load: Requests is %d, want 0 or more", c.Requests)
	case !(c.Burst.Factor >= 1 && c.Burst.Factor <= 1000):
		return fmt.Errorf("load: Burst.Factor is %v, want 1 to 1000", c.Burst.Factor)
	case c.Burst.Length != 0 && !c.open():
		return errors.New("load: a Burst needs a Schedule")
	case c.Settle && (c.Requests > 0 || c.Schedule.finite):
		return errors.New("load: Settle lengthens the Duration, so it does not go with Requests or a Trace")
	}
	return cmp.Or(
		checkTime("Warmup", c.Warmup), checkTime("Duration", c.Duration), checkTime("Timeout", c.Timeout),
		checkTime("Burst.Start", c.Burst.Start), checkTime("Burst.Length", c.Burst.Length),
	)
}

func checkTime(name string, d time.Duration) error {
	if d < 0 || d > maxTime {
		return fmt.Errorf("load: %s is %v, want 0 to a year", name, d)
	}
	return nil
}
