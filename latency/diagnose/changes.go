package diagnose

import (
	"math"
	"slices"

	"github.com/inferlat/inferlat/latency"
)

// The rules of [Changes]. The first four explain a rise in latency, and the next four a fall.
const (
	LongerInputs  Rule = "longer_inputs"  // prompts are longer, or less of them is cached
	LongerOutputs Rule = "longer_outputs" // answers are longer
	MoreLoad      Rule = "more_load"      // more requests arrive, or they come in bursts
	SlowerStage   Rule = "slower_stage"   // a stage takes longer for like requests under like load

	ShorterInputs  Rule = "shorter_inputs"  // prompts are shorter, or more of them is cached
	ShorterOutputs Rule = "shorter_outputs" // answers are shorter
	LessLoad       Rule = "less_load"       // fewer requests arrive, or they come more evenly
	FasterStage    Rule = "faster_stage"    // a stage takes less time for like requests under like load

	TrafficShift      Rule = "traffic_shift"      // requests moved among ops, models or groups that differ in speed
	UnexplainedChange Rule = "unexplained_change" // the time changed, and the Snapshots do not say why
	MoreFailures      Rule = "more_failures"      // more requests do not end ok, and so are missing from the times
)

// Changes says why the requests of after are slower or faster than those of before. The cause with
// the largest [Finding.Effect] comes first. There are none if nothing changed beyond noise, or if
// either Snapshot is nil. Times are compared only if each has 20 ok requests. With fewer, the only
// possible finding is [MoreFailures], and having none does not mean that nothing changed.
//
// It compares the mean total and the mean TTFT of the requests that ended ok. A cause is charged
// with the waiting that it brings about: if longer answers fill the slots, the added queue time counts
// as [LongerOutputs], and not as [MoreLoad]. Calls made inside other requests are left out.
//
// The two Snapshots must not share requests. [latency.Recorder.Periods] gives such a pair from one
// running service.
func Changes(before, after *latency.Snapshot) []Finding {
	if before == nil || after == nil {
		return nil
	}
	c := &comparison{before: newPeriod(before), after: newPeriod(after)}
	_, stuck := after.Stuck() // in a total hang, no request ends
	if c.before.whole.Outcomes.Total() < minRequests || c.after.whole.Outcomes.Total() < minRequests && !stuck {
		return nil
	}
	if min(c.before.succeeded(), c.after.succeeded()) >= minRequests {
		c.pairSeries()
		for _, p := range c.pairs {
			c.compareSeries(p)
		}
		c.compareShares()
		for _, p := range c.pairs {
			c.chargeContention(p)
			c.compareTails(p)
		}
	}
	return slices.Concat(c.findings(), c.tails, c.moreFailures())
}

// Two figures differ beyond noise if they lie this many standard errors apart. The bar is high because a
// comparison makes a dozen such tests, and higher for waits because their errors are themselves uncertain.
const (
	meanSigmas = 3
	waitSigmas = 4.5
)

// A comparison holds the state of one call of Changes.
type comparison struct {
	before, after *period
	pairs         []*seriesPair
	causes        []*cause
	tails         []Finding // on a p99 that moved while the mean did not
}

// A seriesPair is one series in both periods. In one of them it may be empty.
type seriesPair struct {
	before, after *periodSeries
	contention    []contention
	fromLengths   float64 // the change in its mean total that its lengths explain, proven or not

	slowerPrefill   *cause // nil unless prefill has changed its speed
	prefillSlowdown float64
}

// An effect is a change in a mean total and in a mean TTFT, in seconds.
type effect struct{ total, ttft float64 }

func (e effect) plus(o effect, times float64) effect {
	return effect{e.total + times*o.total, e.ttft + times*o.ttft}
}

// effectOn returns the effect of so many more seconds in a part. Only time before the first chunk adds to the
// TTFT.
func effectOn(p stagePart, seconds float64) effect {
	if p.phase == beforeChunk {
		return effect{seconds, seconds}
	}
	return effect{total: seconds}
}

// matters reports whether an effect is worth a finding: 5% of the series' mean total or 10% of its mean TTFT, and
// at least half a millisecond.
func (e effect) matters(before, after *latency.Series) bool {
	const least = 0.0005
	total := min(before.Total.Mean(), after.Total.Mean()).Seconds()
	ttft := min(before.TTFT.Mean(), after.TTFT.Mean()).Seconds()
	return math.Abs(e.total) > max(0.05*total, least) || ttft > 0 && math.Abs(e.ttft) > max(0.1*ttft, least)
}

// A cause is something that changed, and what it did.
type cause struct {
	rule      Rule        // the rule for a rise, even if this is a fall
	about     *seriesPair // nil if it is about the whole service
	toward    *seriesPair // for a shift among series, the one that gained
	stage     string
	evidence  string
	ambiguous float64 // the part of its effect on all requests that a change of speed would explain as well

	// direct is its effect on the time that requests work, and indirect its effect on the time that they
	// wait for or share the model. Both are by series. The direct effect of a shift among series is on
	// all requests, and has the key nil.
	direct, indirect map[*seriesPair]effect
}

// addCause returns the cause with that rule, series and stage. It adds one, with the evidence, if there is none
// yet.
func (c *comparison) addCause(rule Rule, about *seriesPair, stage, evidence string) *cause {
	for _, known := range c.causes {
		if known.rule == rule && known.about == about && known.stage == stage {
			return known
		}
	}
	added := &cause{rule: rule, about: about, stage: stage, evidence: evidence, direct: map[*seriesPair]effect{}, indirect: map[*seriesPair]effect{}}
	c.causes = append(c.causes, added)
	return added
}

// on returns all of the cause's effect on one series.
func (c *cause) on(p *seriesPair) effect { return c.direct[p].plus(c.indirect[p], 1) }

func (c *cause) addDirect(p *seriesPair, e effect) { c.direct[p] = c.direct[p].plus(e, 1) }

// pairSeries makes a seriesPair for each op and model that either period has.
func (c *comparison) pairSeries() {
	var keys []seriesKey
	for _, p := range []*period{c.before, c.after} {
		for i := range p.snap.Series {
			s := &p.snap.Series[i]
			key := seriesKey{op: s.Op, model: s.Model}
			if s.Kind == p.whole.Kind && !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	for _, key := range keys {
		c.pairs = append(c.pairs, &seriesPair{before: c.before.readSeries(c.before.series(key)), after: c.after.readSeries(c.after.series(key))})
	}
}

// series returns the period's series with that op and model, or an empty one.
func (p *period) series(key seriesKey) *latency.Series {
	for i := range p.snap.Series {
		s := &p.snap.Series[i]
		if s.Op == key.op && s.Model == key.model && s.Kind == p.whole.Kind {
			return s
		}
	}
	return &latency.Series{Op: key.op, Model: key.model, Kind: p.whole.Kind} // its nil sketches read as empty
}
