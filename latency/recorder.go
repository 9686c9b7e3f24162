package latency

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// Config sets up a [Recorder]. The zero value is a good start.
type Config struct {
	// Objectives judge each request. Nil means slo.DefaultObjectives, and empty means none.
	Objectives []slo.Objective

	// Sinks see each finished request, after the Recorder has.
	Sinks []span.Sink

	// TracerProvider makes an OpenTelemetry span of each request and stage. If it is nil, a
	// request is traced when its context has a recording span, by that span's provider.
	TracerProvider trace.TracerProvider

	// Provider is the gen_ai.provider.name of the spans of a model's requests, such as "openai".
	// If it is empty, the spans say "_OTHER", which is the conventions' word for unknown.
	Provider string

	// Window is the length of [Recorder.Recent], in whole seconds up to 24 hours. 0 means 5 minutes.
	Window time.Duration

	// MaxSeries is the most series to keep apart, up to 4,096. 0 means 128. Past the limit, a request is
	// counted under its op and the model "other". If there are too many ops as well, its op is "other" too.
	// A series that comes late and proves busy takes the place of the least busy one.
	MaxSeries int

	// GroupBy lists the label keys, such as "tenant" and "replica", by which each series is also
	// split into groups. See span.Request.SetLabel and [Series.By].
	GroupBy []string

	// MaxGroups is the most groups to keep apart for each key, in all series together, up to 16,384.
	// 0 means 256. The busiest values are kept, whenever they come, and the rest are "other".
	MaxGroups int

	// OverdueAfter is how long any request in flight may go without output before it is [Overdue].
	// 0 means a limit that suits each request, of at least 30 seconds; see slo.Evaluator.Overdue.
	OverdueAfter time.Duration
}

// A Recorder sums up requests in bounded memory, and runs no goroutine. Make one with [New].
// Any number of goroutines may use it. A nil Recorder records nothing, and its Snapshots are empty.
type Recorder struct {
	grid      rolling.Grid // the slots of the recent window; series and samples take their times as offsets on it
	series    *seriesTable
	samples   *samples
	tracer    *span.Tracer
	evaluator *slo.Evaluator
	meter     *capacity.Meter
	gauges    gauges
	alerts    alertSinks
}

// New returns a Recorder, or an error that names what is wrong with cfg.
func New(cfg Config) (*Recorder, error) {
	window, err := rolling.WindowLength(cfg.Window)
	if err != nil {
		return nil, fmt.Errorf("latency: %w", err)
	}
	if cfg.MaxSeries < 0 || cfg.MaxSeries > maxMaxSeries {
		return nil, fmt.Errorf("latency: MaxSeries is %d, want 0 to %d", cfg.MaxSeries, maxMaxSeries)
	}
	grid := rolling.NewGrid(window / rolling.WindowSlots)
	r := &Recorder{
		grid:    grid,
		series:  newSeriesTable(grid, cmp.Or(cfg.MaxSeries, defaultMaxSeries)),
		samples: newSamples(grid),
	}
	r.series.groups, err = newGrouper(&cfg)
	if err != nil {
		return nil, err
	}
	r.evaluator, err = slo.NewEvaluator(slo.Config{Objectives: cfg.Objectives, Window: window, OverdueAfter: cfg.OverdueAfter})
	if err != nil {
		return nil, err
	}
	for _, o := range r.evaluator.Objectives() {
		r.series.objectives = append(r.series.objectives, o.Name)
	}
	r.meter, err = capacity.NewMeter(capacity.MeterConfig{Window: window})
	if err != nil {
		return nil, err
	}
	sinks := append([]span.Sink{(*recorderSink)(r)}, cfg.Sinks...)
	r.tracer = span.NewTracer(span.Config{Sinks: sinks, TracerProvider: cfg.TracerProvider, Provider: cfg.Provider})
	return r, nil
}

// A recorderSink is the Recorder in its role as the first sink of its own Tracer. It is a type of its
// own so that these methods stay out of the Recorder's API.
type recorderSink Recorder

func (r *recorderSink) Started(rec *span.Record) {
	r.meter.Started(rec)
	r.alerts.Started(rec)
}

func (r *recorderSink) Ended(rec *span.Record) {
	r.meter.Ended(rec)
	r.add(rec)
	r.alerts.Ended(rec)
}

func (r *recorderSink) Observe(rec *span.Record) {
	r.meter.Observe(rec)
	r.add(rec)
	r.alerts.Observe(rec)
}

// add judges a finished request, and adds it to its series and perhaps to the samples.
func (r *recorderSink) add(rec *span.Record) {
	var buf [32]slo.Verdict // This keeps the verdicts on the stack.
	verdicts := r.evaluator.ObserveVerdicts(rec, buf[:])
	_, end := r.grid.Offsets(&rec.Start, rec.Total)
	r.series.add(rec, verdicts, end)
	if !rec.Nested {
		r.samples.add(rec, end)
	}
}

// Start begins a request that this process serves, and returns a context that carries it.
// The caller must end it:
//
//	ctx, req := rec.Start(ctx, "chat")
//	defer req.End()
//
// Each op makes a series, so it is a name from the code or a route pattern, never a raw path.
func (r *Recorder) Start(ctx context.Context, op string) (context.Context, *span.Request) {
	return r.tracerOrNil().Start(ctx, op)
}

// StartAt is [Recorder.Start] for a request that began at a known time, such as one from a log.
func (r *Recorder) StartAt(ctx context.Context, op string, t time.Time) (context.Context, *span.Request) {
	return r.tracerOrNil().StartAt(ctx, op, t)
}

// StartCall is [Recorder.Start] for a request that this process sends. Made inside another request,
// it has a series of its own but stays out of the rates and of objectives that do not ask for calls.
func (r *Recorder) StartCall(ctx context.Context, op string) (context.Context, *span.Request) {
	return r.tracerOrNil().StartCall(ctx, op)
}

// StartCallAt is [Recorder.StartCall] for a request that began at a known time.
func (r *Recorder) StartCallAt(ctx context.Context, op string, t time.Time) (context.Context, *span.Request) {
	return r.tracerOrNil().StartCallAt(ctx, op, t)
}

// Observe records a finished request from a log, a replay or another span.Tracer. Windows and rates
// follow the Record's own time; one with no Start is taken to end now. It was never in flight here.
func (r *Recorder) Observe(rec *span.Record) { r.tracerOrNil().Observe(rec) }

// InFlight returns copies of the n oldest requests that have not ended, oldest first.
// Their open stages are marked as such, and their Total is their age. Of more than about 18,000 at
// once, only a random sample is listed.
func (r *Recorder) InFlight(n int) []*span.Record { return r.tracerOrNil().InFlight(n) }

func (r *Recorder) tracerOrNil() *span.Tracer {
	if r == nil {
		return nil
	}
	return r.tracer
}

// Evaluator returns what judges the Recorder's objectives, so that you can alert on it, or save and
// restore its error budgets.
func (r *Recorder) Evaluator() *slo.Evaluator {
	if r == nil {
		return nil
	}
	return r.evaluator
}

// Meter returns the Recorder's meter, for rates without the cost of a Snapshot.
func (r *Recorder) Meter() *capacity.Meter {
	if r == nil {
		return nil
	}
	return r.meter
}

// Snapshot returns everything since [New]. Recording goes on meanwhile, so a request that ends
// during the call may be in one part of the Snapshot and not yet in another.
func (r *Recorder) Snapshot() *Snapshot {
	if r == nil {
		return new(Snapshot)
	}
	s := r.snapshot(r.evaluator.Results(), r.meter.Rates())
	s.Series = r.series.all()
	s.Timeline = r.series.timeline.all(s.Rates)
	s.kept = r.samples.all()
	s.followClock(r.grid.Start(0), time.Now())
	r.addInFlight(s, time.Now())
	return s
}

// Recent returns the window that ends now. Requests leave it a tenth of the window at a time, so it
// covers 90% to 100% of its length. Error budgets and anomalies still count from further back.
func (r *Recorder) Recent() *Snapshot { return r.RecentAt(time.Now()) }

// RecentAt is [Recorder.Recent] for a replay that has reached t.
func (r *Recorder) RecentAt(t time.Time) *Snapshot {
	if r == nil {
		return new(Snapshot)
	}
	s := r.snapshot(r.evaluator.RecentAt(t), r.meter.RecentAt(t))
	s.Series = r.series.recent(t)
	s.Timeline = r.series.timeline.recent(s.Rates)
	s.kept = r.samples.recent(t)
	s.followClock(r.grid.Start(0), t)
	r.addInFlight(s, t)
	return s
}

// snapshot returns the parts that a Snapshot of all time and one of the window fill in alike.
func (r *Recorder) snapshot(results slo.Results, rates capacity.Rates) *Snapshot {
	s := &Snapshot{Objectives: results.Objectives, Good: results.Good, Rates: rates, Gauges: r.gauges.read()}
	s.Anomalies = r.tracer.Anomalies()
	s.note(span.BadTime, r.meter.Misdated())
	s.note(BadGauge, r.gauges.bad.Load())
	s.note(span.BadName, r.gauges.badNames.Load())
	s.note(TooManySeries, r.series.foldedSeries.Load())
	s.note(TooManyNames, r.series.foldedNames.Load())
	return s
}

// The anomalies that a Recorder counts, on top of those of package span.
const (
	TooManySeries span.Anomaly = "too_many_series" // a request went to an "other" series
	TooManyNames  span.Anomaly = "too_many_names"  // a stage or class past a series' 32nd went to "other"
	BadGauge      span.Anomaly = "bad_gauge"       // a gauge panicked or was not finite, or there were over 128

	// UnevenPeriods is counted by [Snapshot.Merge] when the two cover different times. The counts of
	// their sum are right, but its rates are too low.
	UnevenPeriods span.Anomaly = "uneven_periods"
)
