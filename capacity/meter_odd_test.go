package capacity_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/span"
)

var logStart = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// replaySteady gives m a log of 10 requests a second that take a second each.
func replaySteady(m *capacity.Meter, from time.Time, length time.Duration) (end time.Time) {
	for at := time.Duration(0); at < length; at += 100 * ms {
		m.Observe(&span.Record{Start: from.Add(at), Total: time.Second})
	}
	return from.Add(length)
}

func TestOneWildDateLeavesTheRatesOfAReplay(t *testing.T) {
	for name, stray := range map[string]span.Record{
		"1970":           {Start: time.Unix(0, 0), Total: time.Second},
		"year 1200":      {Start: time.Date(1200, 1, 1, 0, 0, 0, 0, time.UTC)},
		"last week":      {Start: logStart.AddDate(0, 0, -7)},
		"next year":      {Start: logStart.AddDate(1, 0, 0).Add(10 * time.Second)},
		"year 2090":      {Start: logStart.AddDate(70, 0, 0)},
		"no date":        {Total: time.Second},
		"began in 1970":  {Start: time.Unix(0, 0), Total: logStart.Add(9 * time.Minute).Sub(time.Unix(0, 0))},
		"takes 50 years": {Start: logStart, Total: 50 * 365 * 24 * time.Hour},
	} {
		for _, after := range []time.Duration{0, 5 * time.Minute} {
			m, _ := metered()
			middle := replaySteady(m, logStart, after)
			m.Observe(&stray)
			end := replaySteady(m, middle, 10*time.Minute-after)
			readings := []capacity.Rates{m.Rates(), m.RecentAt(end.Add(900 * ms))}
			if stray.Start.IsZero() {
				readings = readings[:1] // the present keeps its slot of the window against any replay
			}
			for _, r := range readings {
				assert.InDelta(t, 10, r.Offered(), 0.1, name)
				assert.InDelta(t, 10.5, r.MeanInFlight(), 0.7, name)
				assert.InDelta(t, 10.5, r.Peak, 0.5, name)
			}
			assert.EqualValues(t, 6001, m.Rates().Arrivals, name)
			assert.EqualValues(t, 1, m.Misdated(), name)
		}
	}
}

func TestQuietSpellsOfALogStayInItsPeriod(t *testing.T) {
	m, _ := metered()
	m.Observe(&span.Record{Start: logStart.Add(-30 * time.Minute)})
	for day := range 20 {
		replaySteady(m, logStart.AddDate(0, 0, day), 10*time.Second)
	}
	assert.Equal(t, 30*time.Minute+19*24*time.Hour+10900*ms, m.Rates().Period())
	assert.Zero(t, m.Misdated())
}

func TestLongRequestsInALogOrderedByEndLeaveThePeak(t *testing.T) {
	for _, total := range []time.Duration{16 * time.Minute, 100 * time.Minute, 3 * time.Hour} {
		m, _ := metered()
		for second := range time.Duration(4 * 3600) {
			m.Observe(&span.Record{Start: logStart.Add(second * time.Second)})
		}
		end := replaySteady(m, logStart.Add(4*time.Hour), time.Minute)
		m.Observe(&span.Record{Start: end.Add(-total), Total: total})
		assert.InDelta(t, 10, m.Rates().Peak, 0, total)
	}
}

func TestWindowSeesTheLoadOfRequestsThatOutlastIt(t *testing.T) {
	const total = 10 * time.Minute
	for name, record := range map[string]func(*span.Tracer){
		"observed":            func(to *span.Tracer) { to.Observe(&span.Record{Total: total}) },
		"observed with dates": func(to *span.Tracer) { to.Observe(&span.Record{Start: time.Now().Add(-total), Total: total}) },
		"replayed": func(to *span.Tracer) {
			_, req := to.StartAt(t.Context(), "chat", time.Now().Add(-total))
			req.EndAt(time.Now())
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			m, tracer := metered()
			for range 4 {
				for range 300 {
					time.Sleep(100 * ms)
					record(tracer)
				}
				r := m.Recent()
				assert.InDelta(t, 10, r.Offered(), 0.1, name)
				assert.InEpsilon(t, 6000, r.MeanInFlight(), 0.01, name)
				assert.Zero(t, r.Peak, "%s: no second of the window is known in full", name)
			}
			assert.Zero(t, m.Misdated(), name)
		})
	}
}

func TestDrainingABacklogIsNotLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, tracer := metered()
		var backlog []*span.Request
		for range 100 {
			_, req := tracer.Start(t.Context(), "chat")
			backlog = append(backlog, req)
		}
		time.Sleep(10 * time.Minute)
		for _, req := range backlog {
			req.End()
		}
		assert.Equal(t, []uint64{0, 100}, []uint64{m.Recent().Arrivals, m.Recent().Ended})
	})
}

func TestTenThousandRequestsInFlightForDays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, tracer := metered()
		for range 10_000 {
			tracer.Start(t.Context(), "chat")
		}
		for _, days := range []time.Duration{11, 11, 3000} {
			time.Sleep(days * 24 * time.Hour)
			assert.InDelta(t, 10_000, m.Rates().MeanInFlight(), 1e-6)
			assert.InDelta(t, 10_000, m.Recent().MeanInFlight(), 1e-6)
		}
	})
}

func TestRatesDoNotDependOnTheOrderOfALog(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	log := make([]span.Record, 500)
	var busy time.Duration
	for i := range log {
		log[i] = span.Record{Start: logStart.Add(time.Duration(random.IntN(7000)) * time.Second), Total: time.Duration(random.IntN(9000)) * ms}
		busy += log[i].Total
	}
	var first capacity.Rates
	for try := range 10 {
		random.Shuffle(len(log), func(i, j int) { log[i], log[j] = log[j], log[i] })
		m, _ := metered()
		for i := range log {
			m.Observe(&log[i])
		}
		if try == 0 {
			first = m.Rates()
		}
		assert.Equal(t, first, m.Rates())
	}
	assert.InDelta(t, busy.Seconds(), first.BusySeconds, 1e-6)
}
