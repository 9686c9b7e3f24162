package diagnose_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/dataset"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/internal/wire"
	"github.com/inferlat/inferlat/internal/wire/wiretest"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/span"
)

// wholeSample is a number of requests that a Snapshot keeps all of, so that a test has no chance in it.
const wholeSample = 500

// served returns requests that meet an idle server with fixed service times, as edit leaves them.
func served(seed uint64, n int, s setting, edit func(i int, j *job)) []job {
	random := rand.New(rand.NewPCG(seed, 5))
	jobs := arrivals(n, fixedRate, s, random)
	serveIn(1000, jobs, s, random)
	for i := range jobs {
		if edit != nil {
			edit(i, &jobs[i])
		}
	}
	return jobs
}

func changesOf(t *testing.T, before, after []job) []diagnose.Finding {
	findings := diagnose.Changes(recordJobs(t, before, staged), recordJobs(t, after, staged))
	for _, f := range findings {
		t.Log("\n" + f.String())
	}
	return findings
}

func slowDown(j *job, times float64) { j.end = j.first + times*(j.end-j.first) }

func TestEffectsAddUpToTheChange(t *testing.T) {
	before, after := served(1, wholeSample, unchanged, nil), served(2, wholeSample, setting{2, 1.7, 1, 1, 1.3}, nil)
	findings := changesOf(t, before, after)
	require.Equal(t, []diagnose.Rule{diagnose.LongerOutputs, diagnose.SlowerStage, diagnose.LongerInputs}, rules(findings))
	assert.Equal(t, span.Decode, findings[1].Stage)
	assert.InEpsilon(t, 0.48, findings[2].Effect.Seconds(), 0.15, "1,200 more tokens at 0.4 ms each")
	assert.InEpsilon(t, meanTotal(after)-meanTotal(before), (findings[0].Effect + findings[1].Effect + findings[2].Effect).Seconds(), 0.05)

	reversed := changesOf(t, after, before)
	require.Equal(t, []diagnose.Rule{diagnose.ShorterOutputs, diagnose.FasterStage, diagnose.ShorterInputs}, rules(reversed))
	for i := range findings {
		assert.InEpsilon(t, -findings[i].Effect, reversed[i].Effect, 0.1)
	}
}

func TestCausesThatCancelOutAreBothNamed(t *testing.T) {
	findings := changesOf(t, served(1, wholeSample, unchanged, nil), served(2, wholeSample, setting{1, 2, 1, 1, 0.5}, nil))
	assert.ElementsMatch(t, []diagnose.Rule{diagnose.LongerOutputs, diagnose.FasterStage}, rules(findings))
}

func TestLoadThatSlowsNothingIsNoChange(t *testing.T) {
	assert.Empty(t, changesOf(t, served(1, wholeSample, unchanged, nil), served(2, wholeSample, setting{1, 1, 3, 1, 1}, nil)))
}

func TestFewerSlotsAreNotMoreLoad(t *testing.T) {
	for _, slots := range []int{7, 5} {
		random := rand.New(rand.NewPCG(1, 2))
		after := arrivals(wholeSample, fixedRate, unchanged, random)
		serveIn(slots, after, unchanged, random)
		findings := changesOf(t, served(1, wholeSample, unchanged, nil), after)
		require.Equal(t, []diagnose.Rule{diagnose.SlowerStage}, rules(findings))
		assert.Equal(t, span.Queue, findings[0].Stage)
	}
}

func TestBurstsAtTheSameRateAreMoreLoad(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	before, after := arrivals(wholeSample, fixedRate, unchanged, random), arrivals(wholeSample, fixedRate, unchanged, random)
	for i := range after {
		after[i].arrival = float64(i/50) * 50 / fixedRate
	}
	serveInSlots(before, unchanged, random)
	serveInSlots(after, unchanged, random)
	assert.Equal(t, []diagnose.Rule{diagnose.MoreLoad}, rules(changesOf(t, before, after)))
}

func TestShiftToASlowerOp(t *testing.T) {
	withReasoning := func(every int) func(int, *job) {
		return func(i int, j *job) {
			if i%every == 0 {
				j.op = "reason"
				slowDown(j, 4)
			}
		}
	}
	before, after := served(1, wholeSample, unchanged, withReasoning(8)), served(2, wholeSample, unchanged, withReasoning(2))
	findings := changesOf(t, before, after)
	require.Equal(t, []diagnose.Rule{diagnose.TrafficShift}, rules(findings))
	assert.Equal(t, "reason", findings[0].Op)
	assert.InEpsilon(t, (0.5-0.125)*6, findings[0].Effect.Seconds(), 0.2)
}

func TestShiftAmongGroupsIsNotASlowerStage(t *testing.T) {
	toOldReplica := func(every int, times float64) func(int, *job) {
		return func(i int, j *job) {
			j.replica = "new"
			if i%every == 0 {
				j.replica = "old\x1b[2J"
				slowDown(j, times)
			}
		}
	}
	findings := changesOf(t, served(1, wholeSample, unchanged, toOldReplica(10, 2)), served(2, wholeSample, unchanged, toOldReplica(2, 2)))
	require.Equal(t, []diagnose.Rule{diagnose.TrafficShift}, rules(findings))
	assert.Contains(t, findings[0].Evidence, `"old`)
	assert.NotContains(t, findings[0].Evidence, "\x1b")

	findings = changesOf(t, served(1, wholeSample, unchanged, toOldReplica(4, 1)), served(2, wholeSample, unchanged, toOldReplica(4, 2)))
	require.Equal(t, []diagnose.Rule{diagnose.SlowerStage}, rules(findings))
	assert.Contains(t, findings[0].Evidence, `"old`, "the one replica that became slow")
}

func TestARareOpIsComparedByItsSums(t *testing.T) {
	rare := func(times float64) func(int, *job) {
		return func(i int, j *job) {
			if i%100 == 0 {
				j.op, j.input, j.output, j.first, j.end = "rerank", 100, 2, j.start+0.1, j.start+0.1+times
			}
		}
	}
	findings := changesOf(t, served(1, 3000, unchanged, rare(1)), served(1, 3000, unchanged, rare(3)))
	require.Equal(t, []diagnose.Rule{diagnose.SlowerStage}, rules(findings))
	assert.Equal(t, []string{"rerank", span.Decode}, []string{findings[0].Op, findings[0].Stage})
}

func TestStallsOfAFewRequestsShowInTheTail(t *testing.T) {
	stall := func(i int, j *job) {
		if i%50 == 0 {
			j.first, j.end = j.first+5, j.end+5
		}
	}
	findings := changesOf(t, served(1, 3000, unchanged, nil), served(1, 3000, unchanged, stall))
	require.NotEmpty(t, findings)
	assert.Equal(t, span.Prefill, findings[0].Stage)
	assert.Positive(t, findings[0].Effect)
}

func TestFailuresAreNotAnImprovement(t *testing.T) {
	for _, every := range []int{1, 4} {
		fail := func(i int, j *job) {
			if i%every == 0 {
				j.outcome = span.Timeout
			}
		}
		findings := changesOf(t, served(1, wholeSample, unchanged, nil), served(2, wholeSample, unchanged, fail))
		assert.Equal(t, []diagnose.Rule{diagnose.MoreFailures}, rules(findings))
	}
}

func TestChangesOfTooLittle(t *testing.T) {
	enough, few := recordJobs(t, served(1, 100, unchanged, nil), staged), recordJobs(t, served(1, 19, setting{9, 9, 9, 9, 9}, nil), staged)
	for _, other := range []*latency.Snapshot{nil, {}, few, enough} {
		assert.Empty(t, diagnose.Changes(enough, other))
		assert.Empty(t, diagnose.Changes(other, enough))
	}
}

func TestChangesOfRecordsWithNothingButATotal(t *testing.T) {
	taking := func(total time.Duration) *latency.Snapshot {
		rec := newRecorder(t, nil)
		for range 100 {
			rec.Observe(&span.Record{Op: "embed", Start: epoch, Total: total})
		}
		return rec.Snapshot()
	}
	findings := diagnose.Changes(taking(5*time.Millisecond), taking(8*time.Millisecond))
	require.Equal(t, []diagnose.Rule{diagnose.SlowerStage}, rules(findings))
	t.Log(findings[0])
	assert.InEpsilon(t, 3*time.Millisecond, findings[0].Effect, 0.02)
	assert.Len(t, diagnose.Changes(taking(0), taking(time.Second)), 1)
}

// version1 returns the Snapshot as the first release stored it: the same body, with no sections.
func version1(t *testing.T, snap *latency.Snapshot) *latency.Snapshot {
	b, err := snap.MarshalBinary()
	require.NoError(t, err)
	// The sections come last and begin with tag 1, so the body is the first such prefix that decodes.
	format, body := wire.Format{Magic: "ILsn", Version: 1}, b[5:len(b)-4]
	for end := len(body) - 1; end > 0; end-- {
		if body[end] != 1 {
			continue
		}
		length := wire.NewReader(body[end+1:])
		length.Bytes()
		if !length.OK() || length.More() {
			continue
		}
		var old latency.Snapshot
		if old.UnmarshalBinary(format.Append(nil, func(b []byte) []byte { return append(b, body[:end]...) })) == nil {
			require.Empty(t, old.Series[0].ByInput())
			return &old
		}
	}
	t.Fatal("no version 1 body was found")
	return nil
}

func TestChangesOfVersion1Snapshots(t *testing.T) {
	slow.Test(t)
	engine := engineKinds()[2]
	for _, c := range []struct {
		requests int
		change   setting
		want     diagnose.Rule
	}{
		{400, setting{1, 1, 2.1, 1, 1}, diagnose.MoreLoad}, // every request is kept, so the load can be worked out
		{1000, setting{1, 1, 2.1, 1, 1}, diagnose.UnexplainedChange},
		{1000, setting{1, 1, 1, 1, 1.6}, diagnose.SlowerStage},
		{1000, setting{1, 2, 1, 1, 1}, diagnose.LongerOutputs},
		{1000, unchanged, "none"},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		before, after := engine.snapshot(t, c.requests, unchanged, random), engine.snapshot(t, c.requests, c.change, random)
		findings := diagnose.Changes(version1(t, before), version1(t, after))
		t.Log(findings)
		assert.Equal(t, c.want, firstRule(findings), c)
		if c.want != diagnose.SlowerStage {
			assert.NotContains(t, rules(findings), diagnose.SlowerStage, c)
		}
	}
}

// The run of inference-sim (Apache-2.0) sends 40 requests one after another, and then 40 at once.
func TestARealBurstIsLoad(t *testing.T) {
	rows, err := csv.NewReader(bytes.NewReader(dataset.Read(t, "data/engines/codellama34b-chunk64.csv"))).ReadAll()
	require.NoError(t, err)
	var jobs []job
	for _, row := range rows[1:] {
		var v [7]float64
		for i := range v {
			v[i], err = strconv.ParseFloat(row[i], 64)
			require.NoError(t, err)
		}
		jobs = append(jobs, job{op: "chat", arrival: v[0], first: v[0] + v[1], end: v[0] + v[2], start: v[0] + v[3], input: int(v[4]), output: int(v[6])})
	}
	for _, shown := range []detail{staged, unstaged} {
		serial, burst := recordJobs(t, jobs[:40], shown), recordJobs(t, jobs[40:80], shown)
		for _, findings := range [][]diagnose.Finding{diagnose.Changes(serial, burst), diagnose.Changes(version1(t, serial), version1(t, burst))} {
			t.Log(findings)
			require.Equal(t, []diagnose.Rule{diagnose.MoreLoad}, rules(findings))
			assert.InEpsilon(t, meanTotal(jobs[40:80])-meanTotal(jobs[:40]), findings[0].Effect.Seconds(), 0.05)
		}
		withLaterOnes := recordJobs(t, jobs[40:84], shown) // the next four come one after another again
		assert.Equal(t, []diagnose.Rule{diagnose.MoreLoad}, rules(diagnose.Changes(serial, withLaterOnes)))
		assert.Equal(t, []diagnose.Rule{diagnose.LessLoad}, rules(diagnose.Changes(burst, serial)))
		assert.Empty(t, diagnose.Changes(recordJobs(t, jobs[:20], shown), recordJobs(t, jobs[20:40], shown)))
	}
}

func TestRecentAgainstEarlier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec, random := newRecorder(t, nil), rand.New(rand.NewPCG(1, 2))
		serve := func(length time.Duration, tokens float64) {
			for range length / time.Second {
				time.Sleep(time.Second)
				input := int(logNormal(random, tokens, 0.5))
				rec.Observe(&span.Record{Op: "embed", InputTokens: input, Total: time.Duration(input) * 50 * time.Microsecond})
			}
		}
		serve(15*time.Minute, 500)
		assert.Empty(t, diagnose.Changes(rec.Periods()))
		serve(5*time.Minute, 1000)
		assert.Equal(t, []diagnose.Rule{diagnose.LongerInputs}, rules(diagnose.Changes(rec.Periods())))
	})
}

func ExampleChanges() {
	// period records 200 requests whose prompts have so many tokens on average.
	period := func(tokens int, perToken time.Duration) *latency.Snapshot {
		rec, _ := latency.New(latency.Config{})
		for i := range 200 {
			input := tokens/2 + tokens*(i%11)/10
			rec.Observe(&span.Record{
				Op: "embed", InputTokens: input, Start: epoch.Add(time.Duration(i) * time.Second), Total: time.Duration(input) * perToken,
			})
		}
		return rec.Snapshot()
	}
	before, after := period(1000, 50*time.Microsecond), period(2000, 60*time.Microsecond)

	for _, change := range diagnose.Changes(before, after) {
		fmt.Println(change.Rule, change.Effect.Round(time.Millisecond))
	}
	// Output:
	// longer_inputs 55ms
	// slower_stage 15ms
}

func BenchmarkChanges(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	engine := engineKinds()[2]
	before, after := engine.snapshot(b, 5000, unchanged, random), engine.snapshot(b, 5000, setting{1.5, 1, 1.5, 1, 1}, random)
	for b.Loop() {
		diagnose.Changes(before, after)
	}
}

// Stored snapshots may hold anything that decodes.
func FuzzChanges(f *testing.F) {
	other := recordJobs(f, served(1, 25, unchanged, nil), staged)
	seed, err := recordJobs(f, served(2, 25, setting{3, 3, 3, 3, 3}, nil), staged).MarshalBinary()
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, b []byte) {
		var snap latency.Snapshot
		if snap.UnmarshalBinary(wiretest.Seal(b)) != nil {
			return
		}
		for _, finding := range append(diagnose.Changes(other, &snap), diagnose.Changes(&snap, other)...) {
			assert.NotContains(t, finding.String(), "\x1b")
		}
	})
}

func TestATotalHangIsAChange(t *testing.T) {
	for _, hung := range []int{8, 50} {
		synctest.Test(t, func(t *testing.T) {
			rec, err := latency.New(latency.Config{})
			require.NoError(t, err)
			for range 200 {
				_, req := rec.Start(t.Context(), "chat")
				time.Sleep(100 * time.Millisecond)
				req.End()
			}
			for range hung {
				_, req := rec.Start(t.Context(), "chat")
				defer req.End()
			}
			time.Sleep(10 * time.Minute)
			assert.Equal(t, []diagnose.Rule{diagnose.MoreFailures}, rules(diagnose.Changes(rec.Periods())), "%d hung", hung)
		})
	}
}
