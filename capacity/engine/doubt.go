package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/inferlat/inferlat/internal/text"
)

// A Doubt is something that could not be identified, or that an answer assumes.
type Doubt struct {
	Kind DoubtKind `json:"kind"`
	Text string    `json:"text"` // whole sentences, whose wording may change
}

// A DoubtKind names a Doubt, for a program to act on.
type DoubtKind string

// A Model with one of these doubts can replay, but its answers are [ErrTooLittle].
const (
	FewRequests  DoubtKind = "few_requests"  // under 30 answers were fitted
	ConstantLoad DoubtKind = "constant_load" // the cost of a step cannot be told from that of its tokens
	UnknownSizes DoubtKind = "unknown_sizes" // most requests lack a token count
	PoorFit      DoubtKind = "poor_fit"      // the model misses the traffic that it was fitted on
)

// With these doubts, a Model still answers.
const (
	ConstantLengths DoubtKind = "constant_lengths" // it cannot answer for other lengths
	UnknownPrefill  DoubtKind = "unknown_prefill"  // the TTFTs did not show the cost of a prompt token
	UnknownLimit    DoubtKind = "unknown_limit"    // a limit was not given, and has not bound
	DetectedLimit   DoubtKind = "detected_limit"   // a limit was not given, but has bound
	LongTail        DoubtKind = "long_tail"        // the slowest requests were slower than the model explains
	MixedTraffic    DoubtKind = "mixed_traffic"    // it may come from more than one engine
	Assumption      DoubtKind = "assumption"       // about the traffic or the objectives of an answer
)

func newDoubt(kind DoubtKind, format string, args ...any) Doubt {
	return Doubt{kind, fmt.Sprintf(format, args...)}
}

func (m *Model) doubt(kind DoubtKind, format string, args ...any) {
	m.Doubts = append(m.Doubts, newDoubt(kind, format, args...))
}

// refusal returns an error that gives the model's doubts of those kinds, if it has any.
func (m *Model) refusal(kinds ...DoubtKind) error {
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
		m.doubt(FewRequests, "It needs %d streamed answers of at least %d tokens, and has %d.", minRequests, minOutput, len(spans))
	}
	if loadIsConstant(spans) {
		low, high := extremes(spans, decodeSpan.batch)
		m.doubt(ConstantLoad, "About %s ran at once all the time, which does not show what more would cost. "+
			"It needs both quieter and busier moments.", text.Number((low+high)/2))
	}

	unknown := 0
	var models []string
	for i := range f.jobs {
		r := f.jobs[i].request
		if r.InputTokens == 0 || r.OutputTokens == 0 {
			unknown++
		}
		if r.Model != "" && len(models) < 2 && !slices.Contains(models, r.Model) {
			models = append(models, r.Model)
		}
	}
	share := float64(unknown) / float64(len(f.jobs))
	switch {
	case share > 0.5:
		m.doubt(UnknownSizes, "%s of the requests lack a token count. It needs the server's usage, or an estimate.", text.Percent(share))
	case share > 0.05:
		m.doubt(Assumption, "%s of the requests lack a token count, and are taken to be like the others.", text.Percent(share))
	}
	if len(models) > 1 {
		m.doubt(MixedTraffic, "The traffic names more than one model, such as %q and %q. They are taken to share one engine.", models[0], models[1])
	}

	short, long := extremes(spans, func(s decodeSpan) float64 { return s.context / s.decoded })
	if long < 1.2*short {
		m.doubt(ConstantLengths, "The lengths hardly vary, so the cost of a token cannot be told from that of its context. "+
			"To answer for other lengths, it needs both short and long prompts.")
	}
	if m.precision.PrefillCeiling > 0 {
		m.doubt(UnknownPrefill, "The cost of a prompt token is only a rough estimate. "+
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
		m.doubt(DetectedLimit, "Requests waited whenever %d were running, so that is taken as the limit on sequences.", m.Limits.Sequences)
	case f.given.Sequences == 0:
		m.doubt(UnknownLimit, "The limit on sequences was not given. It is at least %d, which the cautious end of each range assumes.", m.Seen.Sequences)
	case m.Seen.Sequences > f.given.Sequences+f.given.Sequences/10+1:
		m.doubt(MixedTraffic, "%d sequences ran at once, though the limit is %d. Either that is wrong, or this is the traffic of several engines.",
			m.Seen.Sequences, f.given.Sequences)
	}
	switch {
	case f.given.KVTokens == 0 && m.Limits.KVTokens > 0:
		m.doubt(DetectedLimit, "Requests waited whenever about %d tokens were held, so that is taken as the size of the KV cache.", m.Limits.KVTokens)
	case f.given.KVTokens == 0:
		m.doubt(UnknownLimit, "The size of the KV cache was not given. It is at least %d tokens, which the cautious end of each range assumes.", m.Seen.KVTokens)
	}
	if m.Limits.Sequences == 0 || m.Limits.KVTokens == 0 {
		f.doubtQueue()
	}
	switch {
	case f.given.StepTokens == 0 && m.Limits.StepTokens > 0:
		m.doubt(DetectedLimit, "Prompts seem to be read about %d tokens at a step, so that is taken as the limit.", m.Limits.StepTokens)
	case f.given.StepTokens == 0:
		m.doubt(UnknownLimit, "The limit on tokens in a step was not given, so each prompt is taken to be read in one step.")
	}
}

// doubtQueue adds a doubt if requests were held for long, since the queue that was taken for a gate's
// may have been the engine's own, at one of its unknown limits.
func (f *fitter) doubtQueue() {
	held := 0
	for i := range f.jobs {
		if f.jobs[i].request.Held > 4*f.model.Step.Base {
			held++
		}
	}
	if share := float64(held) / float64(len(f.jobs)); share >= 0.01 {
		f.model.doubt(Assumption, "%s of the requests waited in a queue that is taken to be in front of the engine. "+
			"If it is the engine's own, a limit has bound, and only the cautious end of each range holds.", text.Percent(share))
	}
}
