package abuse

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/latency/latencyprom"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/span"
)

func replayStart(i int) time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(i) * 2 * time.Millisecond)
}

// askAs records the ith request of a replay at 500 QPS.
func askAs(rec *latency.Recorder, op, tenant string, i int) {
	_, req := rec.StartAt(context.Background(), op, replayStart(i))
	req.SetLabel("tenant", tenant)
	req.EndAt(replayStart(i).Add(time.Duration(50+i%50) * time.Millisecond))
}

// requireGroupsAddUp requires that each request is in one group of its series. It returns how many
// groups there are besides "other".
func requireGroupsAddUp(t *testing.T, snap *latency.Snapshot, requests int) (named int) {
	var sum uint64
	for i := range snap.Series {
		var inSeries uint64
		for _, g := range snap.Series[i].By("tenant") {
			inSeries += g.Outcomes.Total()
			if g.Value != span.Other {
				named++
			}
		}
		require.Equal(t, snap.Series[i].Outcomes.Total(), inSeries)
		sum += inSeries
	}
	require.EqualValues(t, requests, sum)
	return named
}

func TestAMillionTenantsLeaveTheHeapFlat(t *testing.T) {
	const requests, settled = 1_000_000, 300_000
	for name, send := range map[string]func(rec *latency.Recorder, i int){
		"each comes once": func(rec *latency.Recorder, i int) { askAs(rec, "chat", strconv.Itoa(i), i) },
		// Each is busy for long enough to take a place, and the busy series changes too.
		"each is busy for a while": func(rec *latency.Recorder, i int) { askAs(rec, strconv.Itoa(i/5000%40), strconv.Itoa(i/100), i) },
	} {
		empty := liveHeap()
		rec := recorder(t, latency.Config{GroupBy: []string{"tenant"}})
		var early uint64
		for i := range requests {
			send(rec, i)
			if i == settled {
				early = liveHeap()
			}
		}
		late := liveHeap()
		t.Logf("%s: %d KiB after %d requests, %d KiB after %d", name, (early-empty)>>10, settled, (late-empty)>>10, requests)
		assert.Less(t, late, early+1<<20, name)
		assert.LessOrEqual(t, requireGroupsAddUp(t, rec.Snapshot(), requests), 256, name)
	}
}

func TestAValueDoesNotPinTheStringThatItIsPartOf(t *testing.T) {
	rec, before := recorder(t, latency.Config{GroupBy: []string{"tenant"}, MaxGroups: 50}), liveHeap()
	for i := range 400 {
		body := strconv.Itoa(1000+i/2) + strings.Repeat(" ", 1<<18)
		askAs(rec, "chat", body[:4], i)
	}
	assert.Less(t, liveHeap(), before+4<<20, "the bodies were 100 MiB")
	runtime.KeepAlive(rec)
}

func TestEveryPlaceBusy(t *testing.T) {
	const groups, requests = 256, 200_000
	before, r := liveHeap(), rand.New(rand.NewPCG(1, 2))
	rec := recorder(t, latency.Config{GroupBy: []string{"tenant"}})
	around := func(median, sigma float64) time.Duration {
		return nanos.Round(median * math.Exp(sigma*r.NormFloat64()))
	}
	for i := range requests {
		queue, prefill, decode := around(5e6, 2), around(8e7, 0.8), around(4e8, 1)
		start := replayStart(i).Add(-queue - prefill - decode)
		ctx, req := rec.StartAt(context.Background(), "chat", start)
		req.SetLabel("tenant", strconv.Itoa(i%groups))
		span.Add(ctx, span.Queue, start, queue)
		req.ChunkAt(start.Add(queue + prefill))
		req.ChunkAt(replayStart(i))
		req.EndAt(replayStart(i))
	}
	each := (liveHeap() - before) / groups
	t.Logf("%d KiB for each busy group", each>>10)
	assert.Less(t, each, uint64(100<<10))
	assert.Equal(t, groups, requireGroupsAddUp(t, rec.Snapshot(), requests))
}

func TestALabelStaysTextInEveryOutput(t *testing.T) {
	const hostile = "<script>alert(1)</script>\x1b[2J\"} 1\nforged_total{a=\""
	rec := recorder(t, latency.Config{GroupBy: []string{hostile}})
	for i := range 400 {
		value, total := "quick", 50*time.Millisecond
		if i%2 == 0 {
			value, total = hostile+"\xff", time.Second
		}
		rec.Observe(&span.Record{Op: "chat", Labels: []span.Label{{Key: hostile, Value: value}}, Start: replayStart(i), Total: total})
	}
	encoded, err := rec.Snapshot().MarshalBinary()
	require.NoError(t, err)
	var snap latency.Snapshot
	require.NoError(t, snap.UnmarshalBinary(encoded))

	report := diagnose.NewReport(&snap).String() + snap.Slowest()[0].String()
	assert.True(t, slices.ContainsFunc(diagnose.Findings(&snap), func(f diagnose.Finding) bool { return f.Rule == diagnose.SlowGroup }),
		"the report must have a finding that names the label")
	assert.NotContains(t, report, "\x1b")
	assert.NotContains(t, report, "\nforged")

	var page, metrics bytes.Buffer
	require.NoError(t, latencyui.Write(&page, &snap))
	assert.Contains(t, page.String(), "alert(1)")
	assert.NotContains(t, page.String(), "<script>alert")
	require.NoError(t, latencyprom.WriteText(&metrics, &snap, latencyprom.Config{MaxGroups: 10}))
	assert.Contains(t, metrics.String(), `\nforged_total`)
	assert.NotContains(t, metrics.String(), "\nforged_total")
}

func TestHugeAndInvalidLabelsAreCut(t *testing.T) {
	const requests = 2000
	before, rec := liveHeap(), recorder(t, latency.Config{GroupBy: []string{"tenant"}})
	func() {
		huge := strings.Repeat("€", 16<<20) // byte 128 is inside a character
		for i := range requests {
			value := [...]string{huge, huge[i%3:], "\xff\xfe" + strconv.Itoa(i), "\x00\r\n", span.Other, ""}[i%6]
			_, req := rec.StartAt(context.Background(), "chat", replayStart(i))
			req.SetLabel("tenant", value)
			req.SetLabel(huge, huge)
			req.SetLabel("", "no key")
			req.EndAt(replayStart(i + 50))
		}
	}()
	assert.Less(t, liveHeap(), before+4<<20, "a label keeps the 48 MiB string alive")

	snap := rec.Snapshot()
	requireGroupsAddUp(t, snap, requests)
	for _, g := range snap.Series[0].By("tenant") {
		assert.True(t, len(g.Value) <= 128 && utf8.ValidString(g.Value), "%q", g.Value)
	}
	assert.Positive(t, snap.Anomalies[span.BadName])
	assert.EqualValues(t, requests, snap.Anomalies[span.BadLabel])
	requireEveryOutputWorks(t, rec)
}

func TestLabelsOfARequestLimit(t *testing.T) {
	bothSides(t, span.MaxLabels, span.BadLabel, func(rec *latency.Recorder, n int) {
		_, req := rec.Start(context.Background(), "chat")
		for i := range n {
			req.SetLabel(strconv.Itoa(i), "value")
		}
		req.End()
	}, func(t *testing.T, snap *latency.Snapshot, _ int) {
		assert.Len(t, snap.Slowest()[0].Labels, span.MaxLabels)
	})
}

func TestManyGoroutinesFloodTheGroupsAmidReaders(t *testing.T) {
	const writers, each, places = 64, 3000, 16
	before, rec := liveHeap(), recorder(t, latency.Config{GroupBy: []string{"tenant", "replica"}, MaxGroups: places})
	scrape := metrics(rec)
	stopReading := keepReading(func() { get(t, scrape, "/metrics") }, func() {
		for _, series := range rec.Snapshot().Series {
			var inGroups uint64
			for _, g := range series.By("tenant") {
				inGroups += g.Outcomes.Total()
			}
			assert.Equal(t, series.Outcomes.Total(), inGroups)
		}
	})
	var writing sync.WaitGroup
	for w := range writers {
		writing.Go(func() {
			for i := range each {
				_, req := rec.Start(context.Background(), strconv.Itoa(i%3))
				req.SetLabel("tenant", strconv.Itoa((w*each+i)/100)) // busy for long enough to take a place
				req.SetLabel("replica", strconv.Itoa(w*each+i))
				if i%100 == 0 { // this one races with the end
					writing.Go(func() { req.SetLabel("tenant", "late") })
				}
				req.End()
			}
		})
	}
	writing.Wait()
	stopReading()

	assert.Less(t, liveHeap(), before+8<<20)
	assert.LessOrEqual(t, requireGroupsAddUp(t, rec.Snapshot(), writers*each), places)
}
