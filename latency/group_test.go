package latency_test

import (
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func byTenant(tb testing.TB, maxGroups int) *latency.Recorder {
	return recorder(tb, latency.Config{GroupBy: []string{"tenant"}, MaxGroups: maxGroups})
}

// tenantCall records an unstreamed request of a tenant. The ith one starts i milliseconds after the epoch.
func tenantCall(rec *latency.Recorder, op, tenant string, i int) {
	rec.Observe(&span.Record{
		Op: op, Labels: []span.Label{{Key: "tenant", Value: tenant}},
		Start: epoch.Add(time.Duration(i) * ms), Total: time.Duration(1+i%97) * ms, InputTokens: 1 + i%13,
	})
}

// tenantStream records a request that queues, prefills and then streams 11 tokens in 100 ms.
func tenantStream(rec *latency.Recorder, tenant string, start time.Time, queue, prefill time.Duration, outcome span.Outcome) {
	inTurn(rec, "chat", start, func(req *span.Request) {
		req.SetLabel("tenant", tenant)
		req.SetInputTokens(1000)
		req.SetOutputTokens(11)
		req.ChunkAt(start.Add(queue + prefill))
		req.ChunkAt(start.Add(queue + prefill + 100*ms))
		req.SetOutcome(outcome)
	}, stage{span.Queue, queue}, stage{span.Prefill, prefill}, stage{span.Decode, 100 * ms}, stage{span.Postprocess, 7 * ms})
}

func groupsByValue(s *latency.Series, key string) map[string]latency.Group {
	groups := map[string]latency.Group{}
	for _, g := range s.By(key) {
		groups[g.Value] = g
	}
	return groups
}

func sketchBytes(tb testing.TB, s *quantile.Sketch) []byte {
	b, err := s.MarshalBinary()
	require.NoError(tb, err)
	return b
}

// requireGroupsAddUp compares every count and bucket of each series with the sum of its groups.
func requireGroupsAddUp(tb testing.TB, key string, series ...latency.Series) {
	tb.Helper()
	for _, s := range series {
		var outcomes latency.Outcomes
		var total, ttft, tpot quantile.Sketch
		var input, output uint64
		for _, g := range s.By(key) {
			for outcome, n := range g.Outcomes {
				outcomes[outcome] += n
			}
			total.Merge(g.Total)
			ttft.Merge(g.TTFT)
			tpot.Merge(g.TPOT)
			input += g.InputTokens
			output += g.OutputTokens
		}
		require.Equal(tb, s.Outcomes, outcomes)
		require.Equal(tb, [2]uint64{s.InputTokens, s.OutputTokens}, [2]uint64{input, output})
		require.Equal(tb, sketchBytes(tb, s.Total), sketchBytes(tb, &total))
		require.Equal(tb, sketchBytes(tb, s.TTFT), sketchBytes(tb, &ttft))
		require.Equal(tb, sketchBytes(tb, s.TPOT), sketchBytes(tb, &tpot))
	}
}

func TestAGroupHasItsOwnFigures(t *testing.T) {
	rec := byTenant(t, 0)
	tenantStream(rec, "acme", epoch, 900*ms, 100*ms, span.OK)
	tenantStream(rec, "acme", epoch.Add(time.Minute), 0, 400*ms, span.OK) // late, and in another slot
	tenantStream(rec, "acme", epoch.Add(time.Minute), 0, 100*ms, span.Timeout)
	tenantStream(rec, "", epoch.Add(time.Minute), 0, 50*ms, span.OK)
	tenantStream(rec, span.Other, epoch.Add(time.Minute), 0, 50*ms, span.OK)
	snap := rec.Snapshot()
	chat := snap.Select("chat", "")
	requireGroupsAddUp(t, "tenant", *chat)
	assert.Equal(t, []string{"tenant"}, chat.GroupKeys())
	assert.Nil(t, chat.By("replica"))

	groups := chat.By("tenant")
	require.Len(t, groups, 3)
	assert.Equal(t, []string{"acme", "", "other"}, []string{groups[0].Value, groups[1].Value, groups[2].Value})
	acme := groups[0]
	assert.Equal(t, latency.Outcomes{span.OK: 2, span.Timeout: 1}, acme.Outcomes)
	assert.Equal(t, (1107+507)*ms/2, acme.Total.Mean())
	assert.Equal(t, 500*ms, acme.TTFT.Mean())
	assert.Equal(t, 10*ms, acme.TPOT.Mean())
	assert.Equal(t, 300*ms, acme.Queue.Mean())
	assert.EqualValues(t, 3000, acme.InputTokens)
	assert.EqualValues(t, 33, acme.OutputTokens)
	assert.InDelta(t, 0.9, acme.ModelSeconds, 1e-9)
	assert.Equal(t, slo.Tally{Good: 1, Bad: 2}, acme.Objectives.Of("latency"))
	assert.Equal(t, slo.Tally{Good: 2, Bad: 1}, acme.Objectives.Of("availability"))
	assert.False(t, acme.Partial)

	recent := rec.RecentAt(epoch.Add(5*time.Minute + 40*time.Second))
	requireGroupsAddUp(t, "tenant", recent.Series...)
	assert.EqualValues(t, 2, recent.Series[0].By("tenant")[0].Outcomes.Total())
}

func TestModelTimeIsWhatARequestOccupied(t *testing.T) {
	for name, c := range map[string]struct {
		stages  []stage
		outcome span.Outcome
		want    float64
	}{
		"the model's stages": {[]stage{{span.Queue, time.Second}, {"retrieval", time.Second}, {span.Inference, 300 * ms}}, span.OK, 0.3},
		"an upstream":        {[]stage{{span.Preprocess, time.Second}, {span.Upstream, 200 * ms}}, span.OK, 0.2},
		"all but waiting":    {[]stage{{span.Queue, time.Second}, {span.Network, time.Second}, {"work", 100 * ms}}, span.Error, 0.1},
		"a rejection":        {[]stage{{"work", 100 * ms}}, span.Rejected, 0},
	} {
		rec := byTenant(t, 0)
		inTurn(rec, "chat", epoch, func(req *span.Request) { req.SetOutcome(c.outcome) }, c.stages...)
		assert.InDelta(t, c.want, rec.Snapshot().Series[0].By("tenant")[0].ModelSeconds, 1e-9, name)
	}
}

func TestEstimatedInputIsInNoCounter(t *testing.T) {
	rec := byTenant(t, 0)
	rec.Observe(&span.Record{InputTokens: 1000, CachedTokens: 600, OutputTokens: 5})
	rec.Observe(&span.Record{InputTokens: 70, InputEstimated: true, OutputTokens: 5})
	s := rec.Snapshot().Series[0]
	assert.Equal(t, []uint64{1000, 600, 10}, []uint64{s.InputTokens, s.CachedTokens, s.OutputTokens})
	requireGroupsAddUp(t, "tenant", s)
}

func TestTheBusiestValuesAreKeptHoweverLateTheyCome(t *testing.T) {
	rec := byTenant(t, 0)
	i := 0
	call := func(tenant string) {
		tenantCall(rec, "embed", tenant, i)
		i++
	}
	for range 500 {
		call("early")
	}
	for n := range 100_000 {
		call("once-" + strconv.Itoa(n))
		if n >= 90_000 && n%20 == 0 {
			call("late")
		}
		if n >= 50_000 && n%500 == 0 {
			call("rare")
		}
	}
	snap := rec.Snapshot()
	requireGroupsAddUp(t, "tenant", snap.Series...)
	requireGroupsAddUp(t, "tenant", rec.RecentAt(epoch.Add(6*time.Minute)).Series...)
	groups := snap.Series[0].By("tenant")
	require.Len(t, groups, 257)
	for rank, want := range []struct {
		value    string
		requests float64
		partial  bool
	}{{"early", 500, false}, {"late", 500, true}, {"rare", 100, true}} {
		assert.Equal(t, want.value, groups[rank].Value)
		assert.InDelta(t, want.requests, groups[rank].Outcomes.Total(), 5, want.value)
		assert.Equal(t, want.partial, groups[rank].Partial, want.value)
	}
}

func TestYesterdaysValuesGiveWayButTheBusiestEverStays(t *testing.T) {
	rec := byTenant(t, 8)
	i := 0
	for range 5000 {
		tenantCall(rec, "embed", "once-the-busiest", i)
		i++
	}
	for day := range 5 {
		for n := range 7 * 300 {
			tenantCall(rec, "embed", "day"+strconv.Itoa(day)+"-"+strconv.Itoa(n%7), i)
			i++
		}
	}
	snap := rec.Snapshot()
	requireGroupsAddUp(t, "tenant", snap.Series...)
	groups := groupsByValue(&snap.Series[0], "tenant")
	assert.EqualValues(t, 5000, groups["once-the-busiest"].Outcomes.Total())
	for n := range 7 {
		assert.Contains(t, groups, "day4-"+strconv.Itoa(n))
	}
}

func TestTheLimitIsForAllSeriesTogetherAndForEachKey(t *testing.T) {
	rec := recorder(t, latency.Config{GroupBy: []string{"tenant", "replica"}, MaxGroups: 20})
	for i := range 5000 {
		labels := []span.Label{{Key: "tenant", Value: strconv.Itoa(i)}, {Key: "replica", Value: strconv.Itoa(i / 10 % 2)}}
		rec.Observe(&span.Record{Op: strconv.Itoa(i % 10), Labels: labels, Start: epoch, Total: ms})
	}
	snap, tenants := rec.Snapshot(), 0
	requireGroupsAddUp(t, "tenant", snap.Series...)
	requireGroupsAddUp(t, "replica", snap.Series...)
	for _, s := range snap.Series {
		tenants += len(s.By("tenant")) - 1 // not "other"
		assert.NotContains(t, groupsByValue(&s, "replica"), span.Other, "the flood of tenants took no replica's place")
	}
	assert.Equal(t, 20, tenants)
}

// Values come and go all the time here, in series that evict each other's, while snapshots are taken.
func TestGroupsAddUpWhileRequestsEnd(t *testing.T) {
	const writers, each = 4, 5000
	rec := byTenant(t, 4)
	var wg sync.WaitGroup
	for w := range uint64(writers) {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(w, 1))
			for i := range each {
				tenantCall(rec, strconv.Itoa(r.IntN(2)), strconv.Itoa(i/100+r.IntN(3)), 20*i)
			}
		})
	}
	for range 30 {
		requireGroupsAddUp(t, "tenant", rec.Snapshot().Series...)
		requireGroupsAddUp(t, "tenant", rec.RecentAt(epoch.Add(time.Minute)).Series...)
	}
	wg.Wait()
	snap := rec.Snapshot()
	requireGroupsAddUp(t, "tenant", snap.Series...)
	assert.EqualValues(t, writers*each, snap.Select("", "").Outcomes.Total())
	assert.LessOrEqual(t, len(snap.Select("", "").By("tenant")), 4+1)
}

// A group that is not marked as partial must have every request of its value, also after merging.
func TestMergingInAnyOrderKeepsTheSumsAndSaysWhatIsPartial(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	popularity := rand.NewZipf(r, 1.3, 1, 500)
	var snaps []*latency.Snapshot
	truth := map[string]uint64{}
	for range 8 {
		rec := byTenant(t, 10)
		tenantStream(rec, "0", epoch, 0, ms, span.OK) // so that every instance keeps it from the start
		truth["0"]++
		for i := range 400 {
			tenant := strconv.FormatUint(popularity.Uint64(), 10)
			truth[tenant]++
			tenantStream(rec, tenant, epoch.Add(time.Duration(i)*time.Second), time.Duration(r.IntN(50))*ms, time.Duration(r.IntN(300))*ms, span.Outcome(r.IntN(3)))
		}
		snaps = append(snaps, rec.Snapshot())
	}
	first := sum(t, snaps)
	var tally slo.Tally
	for _, g := range first.Series[0].By("tenant") {
		if !g.Partial && g.Value != span.Other {
			assert.Equal(t, truth[g.Value], g.Outcomes.Total(), g.Value)
		}
		tally.Good += g.Objectives.Of("latency").Good
		tally.Bad += g.Objectives.Of("latency").Bad
	}
	assert.Equal(t, first.Objectives[0].Binding(), tally)
	assert.False(t, first.Series[0].By("tenant")[0].Partial)

	ungrouped := recorder(t, latency.Config{})
	tenantStream(ungrouped, "0", epoch, 0, ms, span.OK)
	snaps = append(snaps, ungrouped.Snapshot())
	want := sum(t, snaps).Series[0].By("tenant")
	assert.True(t, want[0].Partial, "one instance did not group")
	for range 10 {
		r.Shuffle(len(snaps), func(i, j int) { snaps[i], snaps[j] = snaps[j], snaps[i] })
		merged := sum(t, []*latency.Snapshot{sum(t, snaps[:1]), sum(t, snaps[1:4]), sum(t, snaps[4:])})
		requireGroupsAddUp(t, "tenant", merged.Series...)
		got := merged.Series[0].By("tenant")
		require.Len(t, got, len(want))
		for i, w := range want {
			g := got[i]
			assert.Equal(t, []any{w.Value, w.Partial, w.Outcomes, w.Objectives}, []any{g.Value, g.Partial, g.Outcomes, g.Objectives})
			assert.Equal(t, sketchBytes(t, w.Queue), sketchBytes(t, g.Queue))
			assert.InDelta(t, w.ModelSeconds, g.ModelSeconds, 1e-9)
		}
	}
}

func TestMergingASnapshotWithItselfDoublesItsGroups(t *testing.T) {
	rec := byTenant(t, 0)
	tenantCall(rec, "embed", "acme", 0)
	snap := rec.Snapshot()
	require.NoError(t, snap.Merge(snap))
	requireGroupsAddUp(t, "tenant", snap.Series...)
	assert.EqualValues(t, 2, snap.Series[0].By("tenant")[0].Total.Count())
}

func TestTheReportSaysWhenAGroupsTallyLeavesOutItsQueueTime(t *testing.T) {
	for queue, noted := range map[time.Duration]bool{0: false, time.Second: true} {
		rec := byTenant(t, 0)
		tenantStream(rec, "acme", epoch, queue, 100*ms, span.OK)
		snap := rec.Snapshot()
		assert.Equal(t, noted, strings.Contains(snap.String(), `"SLO bad"`), snap)
		assert.Regexp(t, `availability\D+0 of 1 .*latency\D+0 of 1 `, snap.Series[0].By("tenant")[0].Objectives.String())
	}
}

func TestReportsShowGroupsAndKeepTheirValuesText(t *testing.T) {
	hostile := "\x1b[2J\n</script>\"" + strings.Repeat("long", 20)
	rec := recorder(t, latency.Config{GroupBy: []string{"tenant", hostile}})
	for i := range 30 {
		tenantStream(rec, "t"+strconv.Itoa(i), epoch, 0, 100*ms, span.OK)
	}
	tenantStream(rec, hostile, epoch, 0, 13900*ms, span.OK)
	snap := rec.Snapshot()
	text := snap.String()
	for line := range strings.Lines(text) {
		assert.LessOrEqual(t, utf8.RuneCountInString(line), 101, line)
	}
	assert.NotContains(t, text, "\x1b")
	assert.Regexp(t, `\\x1b\[2J\\n</script>\S+ +1 +0% +70% +13.9\d*s`, text, "the one that takes the most time")
	assert.Regexp(t, `21 more groups\) +21 `, text)

	var decoded struct {
		Series []struct {
			Groups map[string][]struct {
				Value      string
				Objectives map[string]slo.Tally
			}
		}
	}
	b, err := json.Marshal(snap)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(b, &decoded))
	tenants := decoded.Series[0].Groups["tenant"]
	require.Len(t, tenants, 31)
	assert.Equal(t, hostile, tenants[0].Value)
	assert.Equal(t, slo.Tally{Bad: 1}, tenants[0].Objectives["latency"])
}

func TestBadGroupingIsRefused(t *testing.T) {
	for want, cfg := range map[string]latency.Config{
		"GroupBy[1]": {GroupBy: []string{"tenant", ""}},
		"GroupBy[0]": {GroupBy: []string{"\xff"}},
		"twice":      {GroupBy: []string{"tenant", "tenant"}},
		"9 keys":     {GroupBy: strings.Split("abcdefghi", "")},
		"is -1":      {MaxGroups: -1},
		"is 16385":   {MaxGroups: 16385},
	} {
		_, err := latency.New(cfg)
		assert.ErrorContains(t, err, want)
	}
}
