package latencyui

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/internal/text"
)

// A headroom is the section on how much more load fits.
type headroom struct {
	Note          string
	Ask, AskLabel string // a link that starts or stops predicting
	Answer, Tone  string
	Unknown       string // why there is no answer
	Facts         []fact
	Charts        []*chart
	Doubts        []string
	Engine        string
}

// addHeadroom adds the section with the engine's prediction. A page that is made from a Recorder predicts anew
// only if the query asks for it, and otherwise shows the last prediction.
func (p *page) addHeadroom(src source, predictor *predictor) {
	if predictor == nil {
		return
	}
	asked := src.rec == nil || src.query.Get("headroom") == "on"
	made := predictor.lastWithin(shownFor)
	if asked {
		made = predictor.predict(src.snap)
	}
	switch {
	case made != nil:
		p.Headroom = newHeadroom(made)
		p.Headroom.Note = when(src.live, "predicted at "+src.clock().format(made.at))
	case src.live:
		p.Headroom = &headroom{Note: "how much more load fits, learned from the traffic so far"}
	default:
		return
	}
	switch {
	case asked:
		p.Headroom.Ask, p.Headroom.AskLabel = p.View.With("headroom", ""), "Stop updating"
	case made != nil:
		p.Headroom.Ask, p.Headroom.AskLabel = p.View.With("headroom", "on"), "Update"
	default:
		p.Headroom.Ask, p.Headroom.AskLabel = p.View.With("headroom", "on"), "Predict it"
	}
}

func newHeadroom(made *prediction) *headroom {
	if made.err != nil {
		return &headroom{Unknown: text.Printable(capitalized(strings.TrimPrefix(made.err.Error(), "engine: ")))}
	}
	h := made.headroom
	section := &headroom{Charts: forecastCharts(h, made.curve)}
	section.Tone, section.Answer = describeHeadroom(h)
	if h.MaxQPS.Likely > 0 {
		section.Facts = headroomFacts(h)
	}
	if h.Model != nil {
		section.Facts = append(section.Facts, fact{"Backtest", h.Model.Backtest.String()})
		section.Engine = printableLines(h.Model.String())
	}
	for _, doubt := range h.Doubts {
		section.Doubts = append(section.Doubts, text.Printable(doubt.Text))
	}
	return section
}

// describeHeadroom gives the answer in a sentence. It is never green, since it is only a prediction.
func describeHeadroom(h *engine.Headroom) (tone, answer string) {
	if h.MaxQPS.Likely == 0 {
		return toneBad, "No headroom: objective “" + shortened(h.EndedBy, 40) + "” is missed even at the lightest load."
	}
	switch {
	case h.MaxQPS.Likely < h.QPS:
		tone = toneBad
	case h.MaxQPS.Low < h.QPS:
		tone = toneWarn
	}
	multiple := func(qps float64) string { return twoDigits(qps / h.QPS) }
	return tone, "One engine takes " + spellRange(h.MaxQPS, " QPS", text.Number) + ", which is " +
		spellRange(h.MaxQPS, " times", multiple) + " the present " + text.Number(h.QPS) + " QPS."
}

func headroomFacts(h *engine.Headroom) []fact {
	ending := "saturation"
	if h.EndedBy != "" {
		ending = "objective “" + shortened(h.EndedBy, 40) + "”"
	}
	extrapolated := "no, a load this high was seen"
	if h.Beyond > 1.05 {
		extrapolated = "to " + twoDigits(h.Beyond) + " times the busiest load seen"
	}
	facts := []fact{{"Ended by", ending + when(h.Limit != "", ", at the limit on "+limitName(h.Limit))}}
	if h.Slots.Likely > 0 {
		facts = append(facts, fact{"Concurrency limit to set", spellRange(h.Slots, "", strconv.Itoa)})
	}
	return append(facts, fact{"Extrapolated", extrapolated})
}

// limitName spells a field of engine.Limits.
func limitName(field string) string {
	names := map[string]string{"Sequences": "sequences", "KVTokens": "KV tokens", "StepTokens": "tokens in a step"}
	return cmp.Or(names[field], text.Printable(field))
}

// spellRange returns a text such as "7.9 QPS (6.1 to 8.6)".
func spellRange[T int | float64 | time.Duration](r engine.Range[T], unit string, spell func(T) string) string {
	low, high := spell(r.Low), spell(r.High)
	return spell(r.Likely) + unit + when(low != high, " ("+low+" to "+high+")")
}

func twoDigits(v float64) string {
	if v >= 10 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 2, 64)
}

// A forecastLine is one latency at each load of a curve.
type forecastLine struct {
	id, title string
	budget    time.Duration // 0 if it has none
	at        func(*engine.Forecast) engine.Range[time.Duration]
}

// forecastCharts draws a chart for each objective that can be predicted, starting with the one that limits the
// headroom. With no such objective, it draws the p99 of TTFT.
func forecastCharts(h *engine.Headroom, curve []*engine.Forecast) (charts []*chart) {
	const most = 4
	if len(curve) < 2 {
		return nil
	}
	var lines []forecastLine
	for i, standing := range curve[0].Objectives {
		o := standing.Objective
		line := forecastLine{
			id: anchor("forecast", o.Name), title: "Predicted " + text.Quantile(o.Target) + " of “" + shortened(o.Name, 40) + "”", budget: standing.Budget,
			at: func(f *engine.Forecast) engine.Range[time.Duration] { return f.Objectives[i].Latency },
		}
		place := len(lines)
		if o.Name == h.EndedBy {
			place = 0
		}
		lines = slices.Insert(lines, place, line)
	}
	if len(lines) == 0 {
		lines = []forecastLine{{
			id: "forecast-ttft", title: "Predicted p99 of TTFT",
			at: func(f *engine.Forecast) engine.Range[time.Duration] { return f.TTFT.P99 },
		}}
	}
	for _, line := range lines[:min(len(lines), most)] {
		charts = append(charts, line.draw(h, curve))
	}
	return charts
}

// axis returns an axis that spans the latencies and the budget. It ends at ten times the larger of the budget and
// the lightest load's latency, since the rise of a queue would flatten the rest of the curve.
func (l forecastLine) axis(curve []*engine.Forecast) logAxis {
	lo, hi := time.Duration(math.MaxInt64), l.budget
	for _, f := range curve {
		lo, hi = min(lo, l.at(f).Low), max(hi, l.at(f).High)
	}
	ceiling := 10 * min(max(l.budget, l.at(curve[0]).Likely), time.Hour)
	hi = min(hi, ceiling)
	if l.budget > 0 {
		lo = min(lo, l.budget)
	}
	return newLogAxis(min(lo, hi), hi)
}

func (l forecastLine) draw(h *engine.Headroom, curve []*engine.Forecast) *chart {
	topQPS := curve[len(curve)-1].QPS * 1.03
	y := l.axis(curve)
	c := &chart{ID: l.id, Title: l.title, Note: "against QPS, queue included", X: linearMarks(topQPS), Y: upward(y.marks())}

	likely, band := path{Class: "line p90", Label: "likely"}, path{Class: "area band", Label: "range"}
	offChart := false
	for i, f := range curve {
		x, latency := fractionOf(f.QPS, topQPS), l.at(f)
		band.point(x, 1-y.at(latency.High), i > 0)
		if !offChart { // it leaves through the top, and must not seem to level off there
			likely.point(x, 1-y.at(latency.Likely), i > 0)
		}
		offChart = y.at(latency.Likely) == 1
		if !offChart {
			c.Dots = append(c.Dots, dot{X: x, Y: 1 - y.at(latency.Likely), Class: "p90", Tip: text.Number(f.QPS) + " QPS\n" + spellRange(latency, "", spellLatency)})
		}
	}
	for _, f := range slices.Backward(curve) {
		band.point(fractionOf(f.QPS, topQPS), 1-y.at(l.at(f).Low), true)
	}
	c.Paths = []path{band, likely}

	if l.budget > 0 {
		c.Rules = []mark{{At: 1 - y.at(l.budget), Label: "budget " + text.Duration(l.budget), Class: "red"}}
	}
	c.Markers = []mark{newMarker(fractionOf(h.QPS, topQPS), "now "+text.Number(h.QPS))}
	if h.MaxQPS.Likely > 0 {
		limit := newMarker(fractionOf(h.MaxQPS.Likely, topQPS), "limit "+text.Number(h.MaxQPS.Likely))
		limit.Class += " lower"
		c.Markers = append(c.Markers, limit)
	}
	return c
}

func spellLatency(d time.Duration) string {
	if d == engine.Unbounded {
		return "unbounded"
	}
	return text.Duration(d)
}
