package latency

import (
	"time"

	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// While a Series takes in requests, its stages and classes stay in the order of their arrival, and
// Total and TTFT stay empty: complete makes those from Steady and Cold.

// add adds a request to the series of a batch. store is the one that the batch belongs to.
func (s *Series) add(rec *span.Record, verdicts []slo.Verdict, store *seriesStore) {
	s.Outcomes[rec.Outcome]++
	s.addMeasures(rec)
	s.addStages(rec, &store.stages)
	s.inputs.add(rec, store.objectives, verdicts)
	s.load.add(rec)
	if rec.Class != "" {
		class := s.class(rec.Class, &store.classes)
		class.Outcomes[rec.Outcome]++
		class.Queue.Add(rec.Waited(span.QueueTime))
	}
	if rec.Sampled {
		ttft, _ := rec.TTFT()
		s.addExemplar(Exemplar{rec.TraceID, rec.SpanID, rec.EndTime().Round(0), rec.Outcome, rec.Total, ttft})
	}
}

// addStages adds the time of each stage, and its part of the total and of the TTFT.
func (s *Series) addStages(rec *span.Record, known *nameSet) {
	totals := rec.StageTotals()
	if !reachedModel(rec) {
		// These did none of the work, and would crowd the typical request out of the attribution.
		for i := range totals {
			s.stage(totals[i].Name, known).Time.Add(totals[i].Time)
		}
		return
	}
	byTotal, rest := band(rec.Total), rec.Total
	for i := range totals {
		t := &totals[i]
		var stage *Stage
		if i < len(s.Stages) && s.Stages[i].Name == t.Name { // Most requests have their stages in the same order.
			stage = &s.Stages[i]
		} else {
			stage = s.stage(t.Name, known)
		}
		stage.attributed.byTotal.add(byTotal, float64(t.Attributed))
		stage.Time.Add(t.Time)
		rest -= t.Attributed
	}
	s.requests.byTotal.add(byTotal, 1)
	s.unattributed.byTotal.add(byTotal, float64(max(rest, 0)))
	if ttft, streamed := rec.TTFT(); streamed {
		s.attributeTTFT(totals, ttft, known)
	}
}

func (s *Series) attributeTTFT(totals []span.StageTotal, ttft time.Duration, known *nameSet) {
	byTTFT, rest := band(ttft), ttft
	for i := range totals {
		if t := &totals[i]; t.AttributedTTFT > 0 {
			s.stage(t.Name, known).attributed.byTTFT.add(byTTFT, float64(t.AttributedTTFT))
			rest -= t.AttributedTTFT
		}
	}
	s.requests.byTTFT.add(byTTFT, 1)
	s.unattributed.byTTFT.add(byTTFT, float64(max(rest, 0)))
}

func (s *Series) stage(name string, known *nameSet) *Stage {
	return entry(&s.Stages, name, known, func(s *Stage) string { return s.Name },
		func(name string) Stage { return Stage{Name: name, Time: new(quantile.Sketch)} })
}

func (s *Series) class(name string, known *nameSet) *Class {
	return entry(&s.Classes, name, known, func(c *Class) string { return c.Name },
		func(name string) Class { return Class{Name: name, Queue: new(quantile.Sketch)} })
}

// entry returns the item of an unsorted list that a name's figures go to. That is the item "other" if known
// has no place for the name.
func entry[T any](list *[]T, name string, known *nameSet, nameOf func(*T) string, create func(string) T) *T {
	lookUp := func(name string) *T {
		for i := range *list {
			if nameOf(&(*list)[i]) == name {
				return &(*list)[i]
			}
		}
		return nil
	}
	if item := lookUp(name); item != nil {
		return item
	}
	name = known.admit(name)
	if item := lookUp(name); item != nil {
		return item
	}
	*list = append(*list, create(name))
	return &(*list)[len(*list)-1]
}

// reset empties s, but keeps its memory for the next requests.
func (s *Series) reset() {
	for i := range measures {
		(*measures[i].field(s)).Reset()
	}
	for i := range counters {
		*counters[i].field(s) = 0
	}
	for i := range s.Stages {
		s.Stages[i].Time.Reset()
		s.Stages[i].attributed.reset()
	}
	for i := range s.Classes {
		s.Classes[i].Queue.Reset()
		s.Classes[i].Outcomes = Outcomes{}
	}
	s.requests.reset()
	s.unattributed.reset()
	s.inputs.reset()
	s.load.reset()
	s.Outcomes, s.Exemplars = Outcomes{}, s.Exemplars[:0]
}

// complete fills in Total and TTFT, once the series has all its requests.
func (s *Series) complete() {
	for _, t := range []Timings{s.Steady, s.Cold} {
		s.Total.Merge(t.Total)
		s.TTFT.Merge(t.TTFT)
	}
}
