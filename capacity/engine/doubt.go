package engine

import (
	"fmt"
	"slices"
	"strings"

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
		m.doubt(kindFewRequests, "It needs %d streamed answers of at least %d tokens, and has %d.", minRequests, minOutputTokens, len(spans))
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
	if m.Limits.Sequences == 0 || m.Limits.KVTokens == 0 {
		f.doubtQueue()
	}
	switch {
	case f.given.StepTokens == 0 && m.Limits.StepTokens > 0:
		m.doubt(kindDetectedLimit, "Prompts seem to be read about %d tokens at a step, so that is taken as the limit.", m.Limits.StepTokens)
	case f.given.StepTokens == 0:
		m.doubt(kindUnknownLimit, "The limit on tokens in a step was not given, so each prompt is taken to be read in one step.")
	}
}

// doubtQueue adds a doubt if some requests were held for several steps. Their wait is taken to be at
// a gate, but it may have been in the engine's own queue, at one of the limits that are unknown.
func (f *fitter) doubtQueue() {
	held := 0
	for i := range f.jobs {
		if f.jobs[i].request.Held > 4*f.model.Step.Base {
			held++
		}
	}
	share := float64(held) / float64(len(f.jobs))
	if share >= 0.01 {
		f.model.doubt(kindAssumption, "%s of the requests waited in a queue that is taken to be in front of the engine. "+
			"If it is the engine's own, a limit has bound, and only the cautious end of each range holds.", text.Percent(share))
	}
}
