package diagnose_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/internal/nanos"
	"github.com/inferlat/inferlat/internal/slow"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/span"
)

// A labeledCall is one request to a labeledFleet, which a test can change before it is served.
type labeledCall struct {
	op, model, tenant, replica string
	input, cached, output      int
	prefillFactor, gapFactor   float64
	unstreamed, uncounted      bool
}

// A labeledFleet serves Poisson traffic from 10 tenants on 8 replicas, first come first served.
// A request takes about a second, and its times vary by a third around what its size asks for.
type labeledFleet struct {
	requests int
	slots    int     // 0 means that nothing waits
	qps      float64 // 0 means 10
	longest  time.Duration
	nested   bool // the labeled requests are calls inside others, which are never sampled
	change   func(i int, c *labeledCall, r *rand.Rand)
}

func (f labeledFleet) snapshot(tb testing.TB, seed uint64) *latency.Snapshot {
	rec, err := latency.New(latency.Config{GroupBy: []string{"tenant", "replica"}})
	require.NoError(tb, err)
	r := rand.New(rand.NewPCG(seed, 14))
	around := func(median, sigma float64) float64 { return median * math.Exp(sigma*r.NormFloat64()) }
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	freeAt := make([]time.Time, f.slots)
	for i := range f.requests {
		now = now.Add(nanos.FromSeconds(r.ExpFloat64() / max(f.qps, 10)))
		c := labeledCall{
			op: "chat", model: "llama", tenant: "t" + strconv.Itoa(r.IntN(10)), replica: "r" + strconv.Itoa(r.IntN(8)),
			input: 1 + int(around(1000, 0.8)), output: 2 + int(around(40, 0.6)), prefillFactor: 1, gapFactor: 1,
		}
		if f.change != nil {
			f.change(i, &c, r)
		}
		prefill := time.Duration(c.prefillFactor * around(20e6+1e5*float64(c.input-c.cached), 0.3))
		decode := time.Duration(c.gapFactor * around(18e6, 0.3) * float64(c.output-1))

		ctx, start, outer := context.Background(), rec.StartAt, (*span.Request)(nil)
		if f.nested {
			ctx, outer = rec.StartAt(ctx, "route", now)
			start = rec.StartCallAt
		}
		ctx, req := start(ctx, c.op, now)
		req.SetLabel("tenant", c.tenant)
		req.SetLabel("replica", c.replica)
		begin := now
		if f.slots > 0 {
			slices.SortFunc(freeAt, time.Time.Compare)
			if freeAt[0].After(now) {
				begin = freeAt[0]
			}
			if f.longest > 0 && begin.Sub(now) > f.longest {
				req.SetOutcome(span.Rejected)
				req.EndAt(now)
				continue
			}
			freeAt[0] = begin.Add(prefill + decode)
		}
		req.SetModel(c.model)
		if !c.uncounted {
			req.Infer(span.Inferred{InputTokens: c.input, CachedTokens: c.cached, OutputTokens: c.output})
		}
		span.Add(ctx, span.Queue, now, begin.Sub(now))
		span.Add(ctx, span.Inference, begin, prefill+decode)
		if !c.unstreamed {
			req.ChunkAt(begin.Add(prefill))
			req.ChunkAt(begin.Add(prefill + decode))
		}
		req.EndAt(begin.Add(prefill + decode))
		outer.EndAt(begin.Add(prefill + decode))
	}
	return rec.Snapshot()
}

// groupsNamed returns the findings on groups, each as "rule key=value".
func groupsNamed(snap *latency.Snapshot) (named []string) {
	for _, f := range diagnose.Findings(snap) {
		if f.Rule == diagnose.SlowGroup || f.Rule == diagnose.DominantGroup {
			named = append(named, string(f.Rule)+" "+f.Label.Key+"="+f.Label.Value)
		}
	}
	return named
}

// on applies a change to the requests of one tenant or replica.
func on(value string, change func(*labeledCall)) func(int, *labeledCall, *rand.Rand) {
	return func(_ int, c *labeledCall, _ *rand.Rand) {
		if c.tenant == value || c.replica == value {
			change(c)
		}
	}
}

// hog gives 60% of the requests, with answers twice as long, to one tenant.
func hog(op string) func(int, *labeledCall, *rand.Rand) {
	return func(_ int, c *labeledCall, r *rand.Rand) {
		if r.Float64() < 0.6 {
			c.tenant, c.op, c.output = "hog", op, 2*c.output
		}
	}
}

type groupCase struct {
	labeledFleet
	want []string
}

func groupCases() map[string]groupCase {
	slowReplica, dominant := []string{"slow_group replica=r3"}, []string{"dominant_group tenant=hog"}
	return map[string]groupCase{
		"healthy":                   {},
		"all wait alike":            {labeledFleet: labeledFleet{slots: 11}},
		"a replica prefills slowly": {labeledFleet{change: on("r3", func(c *labeledCall) { c.prefillFactor = 2.5 })}, slowReplica},
		"a replica decodes slowly":  {labeledFleet{change: on("r3", func(c *labeledCall) { c.gapFactor = 2 })}, slowReplica},
		"a slow replica has short prompts": {labeledFleet{change: on("r3", func(c *labeledCall) {
			c.prefillFactor, c.input = 2.5, 1+c.input/3
		})}, slowReplica},
		"a slow replica, unstreamed": {labeledFleet{change: func(_ int, c *labeledCall, _ *rand.Rand) {
			c.unstreamed = true
			if c.replica == "r3" {
				c.prefillFactor, c.gapFactor = 2.5, 2.5
			}
		}}, slowReplica},
		"a slow replica of nested calls": {labeledFleet{nested: true, change: on("r3", func(c *labeledCall) { c.gapFactor = 2.5 })}, slowReplica},
		"a slow replica with 1% of the traffic": {labeledFleet{requests: 4000, change: func(i int, c *labeledCall, _ *rand.Rand) {
			if i%100 == 0 {
				c.replica, c.gapFactor = "canary", 3
			}
		}}, []string{"slow_group replica=canary"}},
		"a tenant has long prompts":            {labeledFleet: labeledFleet{change: on("t1", func(c *labeledCall) { c.input *= 6 })}},
		"a tenant has long prompts, in calls":  {labeledFleet: labeledFleet{nested: true, change: on("t1", func(c *labeledCall) { c.input *= 6 })}},
		"a tenant has long prompts, uncounted": {labeledFleet: labeledFleet{change: on("t1", func(c *labeledCall) { c.input, c.uncounted, c.output = 6*c.input, true, 2 })}},
		"all but one tenant hit a prompt cache": {labeledFleet: labeledFleet{change: func(_ int, c *labeledCall, _ *rand.Rand) {
			if c.tenant != "t1" {
				c.cached = c.input * 3 / 4
			}
		}}},
		"a tenant comes only while all are slow": {labeledFleet: labeledFleet{change: func(i int, c *labeledCall, r *rand.Rand) {
			if i >= 600 && i < 1000 {
				c.gapFactor = 3
				if r.IntN(3) == 0 {
					c.tenant = "unlucky"
				}
			}
		}}},
		"a hog while others wait":         {labeledFleet{slots: 14, change: hog("chat")}, dominant},
		"a hog on another op":             {labeledFleet{slots: 14, change: hog("batch")}, dominant},
		"a hog while others are rejected": {labeledFleet{slots: 10, longest: time.Millisecond, change: hog("chat")}, dominant},
		"a hog with room for all":         {labeledFleet: labeledFleet{slots: 40, change: hog("chat")}},
	}
}

func TestFindingsNameTheGroupAtFaultAndNoOther(t *testing.T) {
	slow.Test(t)
	for name, c := range groupCases() {
		c.requests = max(c.requests, 1500)
		assert.Equal(t, c.want, groupsNamed(c.snapshot(t, 1)), name)
	}
}

func TestASlowGroupsFindingHasItsFigures(t *testing.T) {
	const hostile = "r3\n\x1b[2J"
	snap := labeledFleet{requests: 1500, change: on("r3", func(c *labeledCall) { c.replica, c.gapFactor = hostile, 4 })}.snapshot(t, 2)
	findings := diagnose.Findings(snap)
	i := slices.IndexFunc(findings, func(f diagnose.Finding) bool { return f.Rule == diagnose.SlowGroup })
	require.GreaterOrEqual(t, i, 0)
	assert.Equal(t, span.Label{Key: "replica", Value: hostile}, findings[i].Label)
	assert.Regexp(t, `TPOT is [34](\.\d+)? times`, findings[i].Evidence)
	assert.NotContains(t, findings[i].Statement, "\x1b")
}

func BenchmarkFindingsWithGroups(b *testing.B) {
	snap := labeledFleet{requests: 20_000, change: func(_ int, c *labeledCall, r *rand.Rand) { c.tenant = strconv.Itoa(r.IntN(250)) }}.snapshot(b, 1)
	for b.Loop() {
		diagnose.Findings(snap)
	}
}
