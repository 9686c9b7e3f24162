package latency_test

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/wire"
	"github.com/inferlat/inferlat/internal/wire/wiretest"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// everySection returns a small snapshot with something in each section of version 2.
func everySection(t *testing.T) (snap *latency.Snapshot) {
	synctest.Test(t, func(t *testing.T) {
		acme := slo.Objective{Name: "acme", Labels: slo.Labeled(map[string]string{"tenant": "acme"}), Measure: slo.Availability, Target: 0.9}
		rec := recorder(t, latency.Config{Objectives: append(slo.DefaultObjectives(), acme), GroupBy: []string{"tenant", "replica"}, MaxGroups: 2})
		_, stuck := rec.Start(context.Background(), "chat")
		stuck.MarkStreamed()
		defer stuck.End()
		time.Sleep(time.Hour)
		for i, tenant := range []string{"acme", "acme", "once", "late", "late", "late", "late", ""} {
			start := epoch.Add(time.Duration(i) * time.Second)
			inTurn(rec, "chat", start, func(req *span.Request) {
				req.SetLabel("tenant", tenant)
				req.SetLabel("replica", strconv.Itoa(i%2))
				req.Infer(span.Inferred{Model: "llama", InputTokens: 1000, CachedTokens: 600, OutputTokens: 5})
				req.ChunkRange(start.Add(250*ms), start.Add(290*ms), 5)
			}, stage{span.Queue, 150 * ms}, stage{span.Prefill, 100 * ms}, stage{span.Decode, 40 * ms})
		}
		snap = rec.Snapshot()
	})
	return snap
}

func decode(tb testing.TB, b []byte) *latency.Snapshot {
	var s latency.Snapshot
	require.NoError(tb, s.UnmarshalBinary(b))
	return &s
}

func storedVersion2(t *testing.T) []byte {
	return wiretest.Stored(t, "snapshot-v2.bin", encoded(t, everySection(t)))
}

func TestVersion2Opens(t *testing.T) {
	snap := decode(t, storedVersion2(t))
	chat := snap.Select("chat", "")
	assert.Equal(t, []uint64{8000, 4800}, []uint64{chat.InputTokens, chat.CachedTokens})
	requireGroupsAddUp(t, "tenant", *chat)
	requireGroupsAddUp(t, "replica", *chat)
	tenants := groupsByValue(chat, "tenant")
	assert.Len(t, tenants, 4)
	assert.True(t, tenants["late"].Partial)
	assert.Equal(t, slo.Tally{Good: 2}, tenants["acme"].Objectives.Of("acme"))
	assert.Equal(t, 150*ms, tenants["acme"].Queue.Mean())
	assert.InDelta(t, 0.28, tenants["acme"].ModelSeconds, 1e-9)
	assert.Equal(t, "tenant=acme", snap.Objectives[2].Objective.Labels.String())
	assert.NotEmpty(t, snap.Slowest()[0].Label("replica"))
	require.Len(t, snap.Overdue, 1)
	assert.Equal(t, time.Hour, snap.Overdue[0].Oldest)
	require.Len(t, chat.ByInput(), 1)
	assert.EqualValues(t, 8, chat.ByInput()[0].Requests)
	assert.Equal(t, report(t, snap), report(t, decode(t, encoded(t, snap))))
}

// The stored file is what the first release wrote, so that release can read these bytes.
func TestASnapshotWithNothingNewIsStillWrittenAsVersion1(t *testing.T) {
	old := wiretest.Stored(t, "snapshot-v1.bin", nil)
	assert.Equal(t, old, encoded(t, decode(t, old)))
	assert.EqualValues(t, 1, encoded(t, recorder(t, latency.Config{GroupBy: []string{"tenant"}}).Snapshot())[4])
}

func TestVersion1MergesWithVersion2InEitherOrder(t *testing.T) {
	old, current := decode(t, wiretest.Stored(t, "snapshot-v1.bin", nil)), decode(t, storedVersion2(t))
	merged := sum(t, []*latency.Snapshot{old, current})
	chat := merged.Select("chat", "")
	assert.Equal(t, latency.Outcomes{span.OK: 10, span.Timeout: 1}, chat.Outcomes)
	requireGroupsAddUp(t, "tenant", *chat)
	assert.True(t, groupsByValue(chat, "tenant")["acme"].Partial, "the old instance may have served it too")
	reversed := sum(t, []*latency.Snapshot{current, old})
	assert.Equal(t, encoded(t, &latency.Snapshot{Series: merged.Series}), encoded(t, &latency.Snapshot{Series: reversed.Series}))
}

func TestWhatALaterReleaseAddsIsPassedOver(t *testing.T) {
	series := latency.Series{Op: "chat", InputTokens: 7}
	fixed := encoded(t, &latency.Snapshot{Series: []latency.Series{series}})
	section := func(tag uint64, body ...[]byte) []byte {
		return wire.AppendSection(nil, tag, func([]byte) []byte { return slices.Concat(body...) })
	}
	text := func(s string) []byte { return wire.AppendBytes(nil, s) }
	ofSeries := slices.Concat(
		section(1, text("a_later_measure"), text("its sketch")),
		section(2, text("a_later_counter"), []byte{9}, text("cached_tokens"), []byte{5}),
		section(99, []byte("a later section of a series")),
	)
	later := slices.Concat(fixed[:len(fixed)-4], section(1, text(string(ofSeries)), []byte("a later field")), section(99, []byte("?")), make([]byte, 4))
	later[4] = 2
	got := decode(t, wiretest.Seal(later)).Series[0]
	assert.Equal(t, []uint64{7, 5}, []uint64{got.InputTokens, got.CachedTokens})
}

func TestMalformedGroupsAreRefused(t *testing.T) {
	valid := storedVersion2(t)
	at := bytes.LastIndex(valid, []byte("\x04late"))
	for want, change := range map[string]string{"occurs twice": "\x04acme", "not UTF-8": "\x04\xffate", "a flag": "\x04late\x02"} {
		b := slices.Clone(valid)
		copy(b[at:], change)
		assert.ErrorContains(t, new(latency.Snapshot).UnmarshalBinary(wiretest.Seal(b)), want)
	}
}

// FuzzSections keeps the fixed part of a snapshot whole, so that all its changes fall on the sections.
func FuzzSections(f *testing.F) {
	stored := wiretest.Stored(f, "snapshot-v2.bin", nil)
	other := decode(f, stored)
	fixed := latency.FixedPart(other)
	f.Add(stored[len(fixed):])
	f.Fuzz(func(t *testing.T, sections []byte) {
		var s latency.Snapshot
		if s.UnmarshalBinary(wiretest.Seal(slices.Concat(stored[:len(fixed)], sections))) != nil {
			return
		}
		require.Equal(t, report(t, &s), report(t, decode(t, encoded(t, &s))))
		require.NoError(t, s.Merge(other))
		report(t, &s)
	})
}
