package slo

import (
	"fmt"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/inferlat/inferlat/internal/rolling"
	"github.com/inferlat/inferlat/span"
)

// Config sets up an [Evaluator].
type Config struct {
	// Objectives are what to judge by. Nil means [DefaultObjectives], and empty means none.
	Objectives []Objective

	// Window is the length of [Evaluator.Recent], in whole seconds up to 24 hours. 0 means 5 minutes.
	Window time.Duration

	// OverdueAfter is how long any request in flight may go without output before it is overdue.
	// 0 means a limit that suits each request; see [Evaluator.Overdue].
	OverdueAfter time.Duration
}

// An Evaluator is a span.Sink that judges each request against its objectives, in fixed memory.
// Make one with [NewEvaluator]. Any number of goroutines may use it.
type Evaluator struct {
	objectives []Objective
	fastLimit  time.Duration // an ordinary request that responds within this meets every objective
	created    time.Time

	overdueAfter time.Duration
	usualWaits   usualWaits

	batches *rolling.Batcher[totals] // its lock guards the fields below

	all       totals                      // since the Evaluator was made
	traffic   rolling.Stretches[struct{}] // when there were requests, which gives Results.Period
	recent    rolling.Ring[totals]
	histories []history // by objective
	restored  bool      // RestoreBudgets has succeeded
}

// totals are the counts of all the objectives over some stretch of time. The zero value is empty.
type totals struct {
	counts []counts // by objective
	good   uint64   // requests that ended ok and missed no objective

	// Only a batch uses these.
	start time.Duration        // the offset of the earliest start
	fast  [allKnown + 1]uint64 // requests within fastLimit, by their knownTokens; flush adds them to counts
}

func (t *totals) add(o *totals) {
	if t.counts == nil {
		t.counts = make([]counts, len(o.counts))
	}
	for i := range o.counts {
		t.counts[i].add(&o.counts[i])
	}
	t.good += o.good
}

// NewEvaluator returns an Evaluator, or an error that names what is wrong with cfg.
func NewEvaluator(cfg Config) (*Evaluator, error) {
	if cfg.Objectives == nil {
		cfg.Objectives = DefaultObjectives()
	}
	if err := validate(cfg.Objectives); err != nil {
		return nil, err
	}
	window, err := rolling.WindowLength(cfg.Window)
	if err != nil {
		return nil, fmt.Errorf("slo: %w", err)
	}
	if cfg.OverdueAfter < 0 {
		return nil, fmt.Errorf("slo: OverdueAfter is %v, want 0 or more", cfg.OverdueAfter)
	}
	now := time.Now()
	e := &Evaluator{objectives: slices.Clone(cfg.Objectives), created: now, overdueAfter: cfg.OverdueAfter}
	e.recent = rolling.NewRing[totals](rolling.GridAround(now, window/rolling.WindowSlots), rolling.WindowSlots)
	e.batches = rolling.NewBatcher(rolling.GridAround(now, rolling.Finest(e.recent.Width(), historyStep)), 8, e.flush)
	e.fastLimit = fastLimitOf(e.objectives)
	e.all.counts = make([]counts, len(e.objectives))
	for _, o := range e.objectives {
		e.histories = append(e.histories, newHistory(now, o.period()))
	}
	return e, nil
}

// Objectives returns a copy of the objectives.
func (e *Evaluator) Objectives() []Objective { return slices.Clone(e.objectives) }

// Observe judges a request, and counts it at the time that it ended. If the request is traced and over
// budget, its span gets the attributes inferlat.slo.objective, .budget_seconds and .overrun_seconds,
// for the first objective whose budget it ran over.
func (e *Evaluator) Observe(rec *span.Record) {
	var buf [32]Verdict
	e.ObserveVerdicts(rec, buf[:])
}

// ObserveVerdicts is [Evaluator.Observe] for a sink that keeps tallies of its own. It returns the Verdict
// of [Objective.Judge] for each objective, in the memory of buf if they fit there. If the request met
// every objective, as most do, or if rec is nil, it returns nil.
//
// It is for adapters; most programs do not need it.
func (e *Evaluator) ObserveVerdicts(rec *span.Record, buf []Verdict) []Verdict {
	if rec == nil {
		return nil
	}
	if rec.Total >= shortestLearned && rec.Outcome == span.OK {
		e.usualWaits.learn(rec)
	}
	start, end := e.batches.Offsets(&rec.Start, rec.Total)
	cell := e.batches.Lock(end)
	batch := &cell.Value.Data
	if batch.counts == nil {
		*batch = totals{counts: make([]counts, len(e.objectives)), start: math.MaxInt64}
	}
	batch.start = min(batch.start, start)
	if respondsWithin(rec, e.fastLimit) && isOrdinary(rec) {
		batch.fast[knownTokensOf(rec, !rec.Streamed)]++
		cell.Unlock()
		return nil
	}
	verdicts, overran, overrun := e.judge(batch, rec, buf[:0])
	cell.Unlock()
	if overran != nil {
		annotate(rec, overran, overrun)
	}
	if !slices.ContainsFunc(verdicts, func(v Verdict) bool { return v != Met }) {
		return nil
	}
	return verdicts
}

// judge counts rec in batch, and appends its verdict on each objective. It also returns the first
// objective whose budget rec ran over, if there is one, and that objective's Judgment.
func (e *Evaluator) judge(batch *totals, rec *span.Record, verdicts []Verdict) (_ []Verdict, overran *Objective, overrun Judgment) {
	allGood := rec.Outcome == span.OK
	for i := range e.objectives {
		o := &e.objectives[i]
		if o.surelyMeets(rec) {
			batch.counts[i].countGood(1, o.hasTokenCounts(knownTokensOf(rec, o.isTotal(rec))))
			verdicts = append(verdicts, Met)
			continue
		}
		j := o.count(&batch.counts[i], rec)
		verdicts = append(verdicts, j.Verdict)
		if j.Verdict != Missed {
			continue
		}
		allGood = false
		if overran == nil && j.Measured > j.Budget {
			overran, overrun = o, j
		}
	}
	if allGood && !rec.Nested {
		batch.good++
	}
	return verdicts, overran, overrun
}

// annotate tells a traced request's span which objective it missed, and by how much.
func annotate(rec *span.Record, missed *Objective, j Judgment) {
	if s := rec.Span(); s.IsRecording() {
		s.SetAttributes(
			attribute.String("inferlat.slo.objective", missed.Name),
			attribute.Float64("inferlat.slo.budget_seconds", j.Budget.Seconds()),
			attribute.Float64("inferlat.slo.overrun_seconds", (j.Measured-j.Budget).Seconds()),
		)
	}
}

// flush moves a batch into the totals, the recent window and the error budgets.
func (e *Evaluator) flush(when rolling.When, batch *totals) {
	for known, n := range batch.fast {
		batch.good += n
		for i := range e.objectives {
			batch.counts[i].countGood(n, e.objectives[i].hasTokenCounts(knownTokens(known)))
		}
	}
	at := when.Middle
	firstStart := e.batches.Time(batch.start)
	e.traffic.Add(rolling.Extent{First: firstStart, Last: firstStart}, when.Events)
	e.traffic.Add(when.Extent, when.Events)
	e.all.add(batch)
	if slot := e.recent.At(at); slot != nil {
		slot.add(batch)
	}
	for i := range batch.counts {
		binding := &batch.counts[i].binding
		e.histories[i].add(at, Tally{Good: binding[good], Bad: binding[late] + binding[failed]})
	}
	clear(batch.counts)
	*batch = totals{counts: batch.counts, start: math.MaxInt64}
}

// Results are the objectives' standings over some period.
type Results struct {
	Objectives []Status      `json:"objectives"` // in the order given
	Good       uint64        `json:"good"`       // requests that ended ok and missed none of their objectives
	Period     time.Duration `json:"period_ns"`  // the time watched, or that replayed requests span
}

// Goodput returns the good requests per second, or 0 if no time has passed.
func (r Results) Goodput() float64 {
	if r.Period <= 0 {
		return 0
	}
	return float64(r.Good) / r.Period.Seconds()
}

// Results returns the standings since the Evaluator was made.
func (e *Evaluator) Results() (r Results) {
	e.batches.Flushed(func() { r = e.results(&e.all, e.traffic.Period(e.created, time.Now())) })
	return r
}

// Recent returns the standings over the window that ends now. Requests leave it a tenth of the
// window at a time. Error budgets still span their whole period.
func (e *Evaluator) Recent() Results { return e.RecentAt(time.Now()) }

// RecentAt is [Evaluator.Recent] for a replay that has reached t.
func (e *Evaluator) RecentAt(t time.Time) (r Results) {
	e.batches.Flushed(func() {
		sum := totals{counts: make([]counts, len(e.objectives))}
		for _, slot := range e.recent.Last(e.recent.Length(), t) {
			sum.add(slot)
		}
		r = e.results(&sum, e.traffic.Period(e.created, time.Now()).Window(&e.recent.Grid, e.recent.Length(), t))
	})
	return r
}

func (e *Evaluator) results(sum *totals, period rolling.Extent) Results {
	r := Results{Objectives: make([]Status, len(e.objectives)), Good: sum.good, Period: period.Length()}
	for i, o := range e.objectives {
		r.Objectives[i] = sum.counts[i].status(o, e.histories[i].budget(&o, period.Last))
	}
	return r
}

// TallyAt returns an objective's binding tally over the window that ends at t, or false if there
// is no such objective. Windows move in steps: of 10 s up to an hour, of a minute up to six hours,
// and of a 720th of the objective's period beyond. No window reaches back further than the period, or
// six hours if that is longer.
//
// It is for alerts and exporters; most programs do not need it.
func (e *Evaluator) TallyAt(objective string, window time.Duration, t time.Time) (tally Tally, ok bool) {
	i := e.index(objective)
	if i < 0 {
		return Tally{}, false
	}
	e.batches.Flushed(func() { tally = e.histories[i].sum(window, t) })
	return tally, true
}

// index returns the position of the objective with that name, or -1.
func (e *Evaluator) index(objective string) int {
	return slices.IndexFunc(e.objectives, func(o Objective) bool { return o.Name == objective })
}
