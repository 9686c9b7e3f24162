package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
)

// A Doubt is something that the traffic did not show about an engine, or that an answer assumes.
// Printed models and answers give each one as a note.
//
// A Model with a doubt of one of these kinds can replay requests, but gives no Headroom or Forecast:
//
//   - "few_requests": fewer than 30 streamed answers were fitted.
//   - "constant_load": the load never varied, so the cost of more load is unknown.
//   - "unknown_sizes": most requests lack a token count.
//   - "poor_fit": the model mispredicts the traffic that it was fitted on.
//
// With one of these, it answers only for prompts and answers of today's lengths:
//
//   - "constant_lengths": the lengths hardly varied.
//   - "unknown_prefill": the TTFTs did not show the cost of a prompt token.
//
// With "no_slowdown", it gives no Headroom, and no Forecast beyond the load that was seen. Requests were
// no slower when more of them ran and no limit is known, so nothing shows where the capacity ends.
//
// The others do not prevent an answer:
//
//   - "unknown_limit": one of the [Limits] was not given, and the traffic never reached it.
//   - "detected_limit": one was not given, and was inferred from requests that waited for it.
//   - "long_tail": the slowest requests were slower than the model explains.
//   - "mixed_traffic": the traffic may come from more than one engine.
//   - "assumption": the answer assumes something about its traffic or its objectives.
type Doubt struct {
	Kind string `json:"kind"` // such as "poor_fit"; later releases may add kinds
	Text string `json:"text"` // whole sentences, whose wording may change
}

// These are the values of Doubt.Kind. Saved models hold them, so they never change.
const (
	kindFewRequests     = "few_requests"
	kindConstantLoad    = "constant_load"
	kindUnknownSizes    = "unknown_sizes"
	kindPoorFit         = "poor_fit"
	kindConstantLengths = "constant_lengths"
	kindUnknownPrefill  = "unknown_prefill"
	kindNoSlowdown      = "no_slowdown"
	kindUnknownLimit    = "unknown_limit"
	kindDetectedLimit   = "detected_limit"
	kindLongTail        = "long_tail"
	kindMixedTraffic    = "mixed_traffic"
	kindAssumption      = "assumption"
)

func newDoubt(kind string, format string, args ...any) Doubt {
	return Doubt{kind, fmt.Sprintf(format, args...)}
}

// doubt adds a doubt to the model.
func (m *Model) doubt(kind string, format string, args ...any) {
	m.Doubts = append(m.Doubts, newDoubt(kind, format, args...))
}

// refusal returns [ErrTooLittle] with the text of the model's doubts of those kinds, or nil if it has none.
func (m *Model) refusal(kinds ...string) error {
	var texts []string
	for _, d := range m.Doubts {
		if slices.Contains(kinds, d.Kind) {
			texts = append(texts, text.Printable(d.Text))
		}
	}
	if len(texts) == 0 {
		return nil
	}
	return fmt.Errorf("%w. %s", ErrTooLittle, strings.Join(texts, " "))
}

// minRequests is the fewest requests behind an answer, both in the fit and in the traffic to scale.
const minRequests = 30

// doubtTraffic adds the doubts that come from what the traffic lacks.
func (f *fitter) doubtTraffic() {
	m, spans := f.model, f.regression.spans
	if len(spans) < minRequests {
		m.doubt(kindFewRequests, "%s", f.describeShortage(len(spans)))
	}
	if loadIsConstant(spans) {
		low, high := extremes(spans, decodeSpan.batch)
		m.doubt(kindConstantLoad, "About %s ran at once all the time, which does not show what more would cost. "+
			"It needs both quieter and busier moments.", text.Number((low+high)/2))
	}

	unknown := 0
	var models []string
	for i := range f.jobs {
		r := f.jobs[i].request
		if r.InputTokens == 0 || r.OutputTokens == 0 {
			unknown++
		}
		if r.names.model != "" && len(models) < 2 && !slices.Contains(models, r.names.model) {
			models = append(models, r.names.model)
		}
	}
	share := float64(unknown) / float64(len(f.jobs))
	switch {
	case share > 0.5:
		m.doubt(kindUnknownSizes, "%s of the requests lack a token count. It needs the server's usage, or an estimate.", text.Percent(share))
	case share > 0.05:
		m.doubt(kindAssumption, "%s of the requests lack a token count, and are taken to be like the others.", text.Percent(share))
	}
	if len(models) > 1 {
		m.doubt(kindMixedTraffic, "The traffic names more than one model, such as %q and %q. They are taken to share one engine.", models[0], models[1])
	}

	short, long := extremes(spans, func(s decodeSpan) float64 { return s.context / s.decoded })
	if long < 1.2*short {
		m.doubt(kindConstantLengths, "The lengths hardly vary, so the cost of a token cannot be told from that of its context. "+
			"To answer for other lengths, it needs both short and long prompts.")
	}
	if m.precision.PrefillCeiling > 0 {
		m.doubt(kindUnknownPrefill, "The cost of a prompt token is only a rough estimate. "+
			"It needs prompts of different lengths, some of them long, that arrive while no other is being read.")
	}
}

// describeShortage says that too few requests could be fitted, and why the others could not.
func (f *fitter) describeShortage(fitted int) string {
	var shed, unstreamed, untimed, short int
	for i := range f.requests {
		r := &f.requests[i]
		switch {
		case r.Shed:
			shed++
		case r.Unstreamed:
			unstreamed++
		case r.firstTokenUnknown || r.OutputTokens > 1 && r.FirstToken == r.LastToken:
			untimed++
		case r.OutputTokens < minOutputTokens:
			short++
		}
	}
	return fmt.Sprintf("It needs %d streamed answers of at least %d tokens, and has %d.", minRequests, minOutputTokens, fitted) +
		unusable(unstreamed, "had no chunks: "+chunkHint) +
		unusable(shed, "got no first token, as happens on a rejection or a failure") +
		unusable(untimed, "did not show the engine's pace, as happens with a single chunk, buffering, hidden reasoning, several choices or a cold start") +
		unusable(short, "had too few tokens")
}

const chunkHint = "send a model's stream, or call Request.Chunk for each token"

// unusable returns a sentence, with a space before it, that says why some requests were of no use. It
// is empty if there were none.
func unusable(requests int, why string) string {
	if requests == 0 {
		return ""
	}
	return " " + text.Count(requests, "request") + " " + why + "."
}

// doubtSlowdown adds a doubt if neither a limit nor a slowdown shows where the engine's capacity ends.
// It compares the times per token as they were measured, since the fitted cost of a prompt comes from
// the TTFTs and need not have slowed any other request.
func (f *fitter) doubtSlowdown() {
	const leastSlowdown = 1.02
	m := f.model
	cacheIsNear := m.Limits.KVTokens > 0 && m.Limits.KVTokens/2 <= m.seen.KVTokens
	if m.Limits.Sequences > 0 || cacheIsNear || loadIsConstant(f.regression.spans) {
		return
	}
	spans := slices.SortedStableFunc(slices.Values(f.regression.spans), func(a, b decodeSpan) int { return cmp.Compare(a.batch(), b.batch()) })
	medianStep := func(spans []decodeSpan) float64 {
		steps := make([]float64, len(spans))
		for i, s := range spans {
			steps[i] = s.seconds / s.steps
		}
		return stats.Median(steps)
	}
	few := max(len(spans)/10, minSpans/2)
	if medianStep(spans[len(spans)-few:]) < leastSlowdown*medianStep(spans[:few]) {
		m.doubt(kindNoSlowdown, "Tokens came no slower with up to %d requests at once, so nothing shows where the capacity ends. "+
			"It needs the limit on sequences, or busier traffic.", m.seen.Sequences)
	}
}

// loadIsConstant reports whether about as many sequences ran in the quietest spans as in the busiest.
func loadIsConstant(spans []decodeSpan) bool {
	low, high := extremes(spans, decodeSpan.batch)
	return high < 1.3*low
}

// extremes returns the lowest and the highest values that more than a few spans reach.
func extremes(spans []decodeSpan, value func(decodeSpan) float64) (low, high float64) {
	values := make([]float64, len(spans))
	for i, s := range spans {
		values[i] = value(s)
	}
	slices.Sort(values)
	few := max(min(len(values)/8, 4), len(values)/100)
	return values[few], values[len(values)-1-few]
}

// doubtLimits adds the doubts about the limits that were not given, or that the traffic went past.
func (f *fitter) doubtLimits() {
	m := f.model
	switch {
	case f.given.Sequences == 0 && m.Limits.Sequences > 0:
		m.doubt(kindDetectedLimit, "Requests waited whenever %d were running, so that is taken as the limit on sequences.", m.Limits.Sequences)
	case f.given.Sequences == 0:
		m.doubt(kindUnknownLimit, "The limit on sequences was not given. It is at least %d, which the cautious end of each range assumes.", m.seen.Sequences)
	case m.seen.Sequences > f.given.Sequences+f.given.Sequences/10+1:
		m.doubt(kindMixedTraffic, "%d sequences ran at once, though the limit is %d. Either that is wrong, or this is the traffic of several engines.",
			m.seen.Sequences, f.given.Sequences)
	}
	switch {
	case f.given.KVTokens == 0 && m.Limits.KVTokens > 0:
		m.doubt(kindDetectedLimit, "Requests waited whenever about %d tokens were held, so that is taken as the size of the KV cache.", m.Limits.KVTokens)
	case f.given.KVTokens == 0:
		m.doubt(kindUnknownLimit, "The size of the KV cache was not given. It is at least %d tokens, which the cautious end of each range assumes.", m.seen.KVTokens)
	}
	f.doubtQueue()
	f.doubtOverhead()
	switch {
	case f.given.StepTokens == 0 && m.Limits.StepTokens > 0:
		m.doubt(kindDetectedLimit, "Prompts seem to be read about %d tokens at a step, so that is taken as the limit.", m.Limits.StepTokens)
	case f.given.StepTokens == 0:
		m.doubt(kindUnknownLimit, "The limit on tokens in a step was not given, so each prompt is taken to be read in one step.")
	}
}

// doubtQueue adds a doubt if requests were held for several steps while the engine had room under its
// limit on sequences. Something else limits them then, and the answers leave it out.
func (f *fitter) doubtQueue() {
	arrivals, ends := make([]float64, len(f.jobs)), make([]float64, len(f.jobs))
	for i := range f.jobs {
		arrivals[i], ends[i] = f.jobs[i].arrival, f.jobs[i].last
	}
	slices.Sort(ends)
	var running []float64 // for each held job, how many were in the engine just after it was let in
	for i := range f.jobs {
		j := &f.jobs[i]
		if j.request.Held > 4*f.model.Step.Base {
			after := j.arrival + f.model.Step.Base.Seconds()/2
			arrived, _ := slices.BinarySearch(arrivals, after)
			ended, _ := slices.BinarySearch(ends, after)
			running = append(running, float64(arrived-ended))
		}
	}
	share := float64(len(running)) / float64(len(f.jobs))
	if len(running) < 3 && share < 0.01 {
		return
	}
	slots := max(int(math.Ceil(stats.Median(running))), 1)
	limit := f.model.Limits.Sequences
	if limit == 0 || slots < limit {
		f.model.doubt(kindAssumption, "The figures are for the engine with the limit of its queue removed, and the service may take far less. "+
			"%s of the requests waited in that queue, while about %d ran at once. "+
			"To include the queue, give its number of slots as the limit on sequences (Limits.Sequences).", text.Percent(share), slots)
	}
}

// doubtOverhead adds a doubt if the overhead is taken to fill a tenth or more of a request's time in its slot.
func (f *fitter) doubtOverhead() {
	m := f.model
	limited := m.Limits.Sequences > 0 || m.Limits.KVTokens > 0
	if limited && m.simulator().linger() > 0 && m.Overhead >= m.Backtest.Total.Measured/10 {
		m.doubt(kindAssumption, "Each first token takes %s that the engine's steps do not explain, and a request is taken to hold its slot in that time. "+
			"The hopeful end of each range assumes that it does not, as on a slow network.", text.Duration(m.Overhead))
	}
}
