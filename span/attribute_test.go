package span_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/seeded"
	"github.com/inferlat/inferlat/span"
)

// A run is a stage as given, which may reach outside its parent and the request.
type run struct {
	name       string
	parent     int
	start, end time.Duration
}

func record(runs []run, total, ttft time.Duration) *span.Record {
	tracer := newRecordingTracer(span.Config{})
	ctx, req := tracer.StartAt(context.Background(), "trace", epoch)
	contexts := []context.Context{ctx}
	for _, r := range runs {
		contexts = append(contexts, span.Add(contexts[r.parent+1], r.name, epoch.Add(r.start), r.end-r.start))
	}
	req.ChunkAt(epoch.Add(ttft))
	req.EndAt(epoch.Add(total))
	return tracer.records[0]
}

// ownerAt follows the definition literally. It returns the run that time t is attributed to, or -1,
// and whether t is queue time.
func ownerAt(runs []run, t time.Duration) (owner int, queued bool) {
	open := func(i int) bool { return runs[i].start <= t && t < runs[i].end }
	parent := func(i int) int {
		for i = runs[i].parent; i >= 0 && !open(i); {
			i = runs[i].parent
		}
		return i
	}
	owner, queued = -1, true
	for i := range runs {
		leaf := open(i)
		for j := range runs {
			leaf = leaf && (!open(j) || parent(j) != i)
		}
		if !leaf {
			continue
		}
		if owner < 0 || max(runs[i].start, 0) >= max(runs[owner].start, 0) {
			owner = i
		}
		inQueue := false
		for j := i; j >= 0; j = parent(j) {
			inQueue = inQueue || runs[j].name == span.Queue
		}
		queued = queued && inQueue
	}
	return owner, queued && owner >= 0
}

func agreesWithBruteForce(t require.TestingT, runs []run, total, ttft time.Duration) {
	edges := []time.Duration{0, ttft, total}
	for _, r := range runs {
		edges = append(edges, min(max(r.start, 0), total), min(max(r.end, 0), total))
	}
	slices.Sort(edges)
	owned, early := make([]time.Duration, len(runs)+1), make([]time.Duration, len(runs)+1)
	var queue, earlyQueue time.Duration
	for i, from := range edges[:len(edges)-1] {
		owner, queued := ownerAt(runs, from)
		d, dEarly := edges[i+1]-from, max(min(edges[i+1], ttft)-from, 0)
		owned[owner+1] += d
		early[owner+1] += dEarly
		if queued {
			queue, earlyQueue = queue+d, earlyQueue+dEarly
		}
	}

	r := record(runs, total, ttft)
	require.Equal(t, owned[0], r.Unattributed())
	for i, in := range r.Stages() {
		require.Equal(t, owned[i+1], in.Attributed, "stage %d, %s", i, in.Name)
		require.Equal(t, early[i+1], in.AttributedTTFT, "stage %d, %s", i, in.Name)
	}
	require.Equal(t, queue, queueTime(r))
	require.Equal(t, ttft-earlyQueue, orAbsent(r.Excluding(span.QueueTime).TTFT()))
}

func TestAttributionFollowsTheDefinition(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		for range 10 {
			runs := make([]run, rapid.IntRange(0, 10).Draw(t, "stages"))
			for i := range runs {
				start := time.Duration(rapid.IntRange(-3, 22).Draw(t, "start"))
				runs[i] = run{
					rapid.SampledFrom([]string{span.Queue, span.Prefill, span.Decode}).Draw(t, "name"),
					rapid.IntRange(-1, i-1).Draw(t, "parent"), start, start + time.Duration(rapid.IntRange(0, 15).Draw(t, "length")),
				}
			}
			agreesWithBruteForce(t, runs, 20, time.Duration(rapid.IntRange(0, 20).Draw(t, "ttft")))
		}
	})
}

type otlpSpan struct {
	TraceID, SpanID, ParentSpanID, Name string

	Start time.Duration `json:"startTimeUnixNano,string"`
	End   time.Duration `json:"endTimeUnixNano,string"`
}

func TestAttributionOfRealTraces(t *testing.T) {
	traces := map[string][]otlpSpan{}
	for line := range bytes.Lines(dataset.Read(t, "data/traces/otel_demo.otlp.jsonl")) {
		var batch struct {
			ResourceSpans []struct{ ScopeSpans []struct{ Spans []otlpSpan } }
		}
		require.NoError(t, json.Unmarshal(line, &batch))
		for _, resource := range batch.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				for _, s := range scope.Spans {
					traces[s.TraceID] = append(traces[s.TraceID], s)
				}
			}
		}
	}

	strays := 0
	for _, spans := range traces {
		// The request is the earliest span without a parent, and what reaches outside it is clipped.
		slices.SortStableFunc(spans, func(a, b otlpSpan) int { return cmp.Compare(a.Start, b.Start) })
		roots := slices.DeleteFunc(slices.Clone(spans), func(s otlpSpan) bool {
			return slices.ContainsFunc(spans, func(p otlpSpan) bool { return p.SpanID == s.ParentSpanID })
		})
		var runs []run
		var stray bool
		var visit func(s otlpSpan, parent int)
		visit = func(s otlpSpan, parent int) {
			runs = append(runs, run{s.Name, parent, s.Start - roots[0].Start, s.End - roots[0].Start})
			index := len(runs) - 1
			for _, child := range spans {
				if child.ParentSpanID == s.SpanID {
					stray = stray || child.Start < s.Start || child.End > s.End
					visit(child, index)
				}
			}
		}
		for _, root := range roots {
			visit(root, -1)
		}
		require.Len(t, runs, len(spans))
		if stray {
			strays++
		}
		total := roots[0].End - roots[0].Start
		agreesWithBruteForce(t, runs, total, total/2)
	}
	assert.Len(t, traces, 141)
	assert.Equal(t, 52, strays)
}
