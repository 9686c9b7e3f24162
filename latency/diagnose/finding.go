package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferlat/inferlat/internal/stats"
	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/span"
)

// A Rule names a kind of finding. The names are stable; later releases may add rules and tune
// their thresholds.
type Rule string

// The rules of [Findings]. docs/diagnosing.md gives the thresholds of each.
const (
	SlowStage      Rule = "slow_stage"       // a stage other than inference takes over half the time
	StarvedModel   Rule = "starved_model"    // pre- and post-processing take longer than the model
	QueueHigh      Rule = "queue_high"       // queue time is over half the time
	QueueGrowing   Rule = "queue_growing"    // queue time is over half the time, and still rising
	SlowExecution  Rule = "slow_execution"   // the model misses an objective even without the queue
	LongPrompts    Rule = "long_prompts"     // the model misses an objective only on long prompts
	SlowUpstream   Rule = "slow_upstream"    // an objective is missed in time that another server does not explain
	ColdStarts     Rule = "cold_starts"      // requests pay for loading or warming up
	SlowNetwork    Rule = "slow_network"     // the round trip is a large part of the response time
	NewConnections Rule = "new_connections"  // connections are not reused
	Retransmits    Rule = "retransmits"      // packets are lost
	Stalls         Rule = "stalls"           // streams pause between two chunks
	SlowClient     Rule = "slow_client"      // writes wait for the client to read
	Buffering      Rule = "buffering"        // a proxy or a missing Flush holds chunks back
	MetByShedding  Rule = "met_by_shedding"  // an objective is met only because load is shed
	MetByExclusion Rule = "met_by_exclusion" // an objective is met only because queue time is excluded

	StuckRequests    Rule = "stuck_requests"    // requests in flight have gone far too long without output
	AbandonedStreams Rule = "abandoned_streams" // streams go silent until their callers leave
	InvalidRequests  Rule = "invalid_requests"  // many requests are refused as the caller's fault
	ShedLoad         Rule = "shed_load"         // many requests are rejected
	Fallbacks        Rule = "fallbacks"         // many requests go to the admission gate's fallback
	DeferredFailures Rule = "deferred_failures" // deferred jobs fail after their callers were told that they were accepted

	DominantGroup Rule = "dominant_group" // one group, such as a tenant, takes most of the capacity while the others wait
	SlowGroup     Rule = "slow_group"     // one group, such as a replica, is much slower than its peers on like requests
)

// A Finding is one reason why a service is slow, is worse than it looks, or has changed. Print it for
// people; in code, match on Rule and the fields that follow it. It may be copied, and compared with ==.
type Finding struct {
	Rule Rule `json:"rule"`

	// These say what the finding is about, and are zero where they do not apply. Op, Model and Kind
	// name a series, and are all zero for a finding about the whole service.
	Op        string     `json:"op,omitempty"`
	Model     string     `json:"model,omitempty"`
	Kind      span.Kind  `json:"kind,omitzero"`
	Stage     string     `json:"stage,omitempty"`
	Objective string     `json:"objective,omitempty"`
	Label     span.Label `json:"label,omitzero"` // names the group, for DominantGroup and SlowGroup

	// Effect is set by [Changes]: what the cause adds to the mean total of all ok requests. It is
	// negative for a fall.
	Effect time.Duration `json:"effect_ns,omitempty"`

	// These are sentences for people: what is wrong, the figures that show it, and what usually helps.
	// Their wording may change.
	Statement string `json:"statement"`
	Evidence  string `json:"evidence"`
	Remedy    string `json:"remedy"`
}

// series names the series that f is about.
func (f Finding) series() string {
	name := cmp.Or(f.Op, "(no op)")
	if f.Model != "" {
		name += ", " + f.Model
	}
	if f.Kind == span.Called {
		name += " (called)"
	}
	return text.Printable(name)
}

// The thresholds that several rules share.
const (
	minRequests = stats.MinRequests // the fewest requests in a series or a tally that are judged
	minCases    = 5                 // the fewest cases of something that only some requests suffer

	negligible = 10 * time.Millisecond  // not worth a finding, whatever its share
	noticeable = 200 * time.Millisecond // worth one even while the objectives are met
)

// A ranked is a finding with the weight by which findings are ordered. For a finding about time, the weight is
// about the share of all requests' time that it explains.
type ranked struct {
	Finding
	weight float64
}

// Findings returns what snap shows to be wrong, most important first. There are none for a healthy
// service or a nil snap, and none about the time of a series of fewer than 20 requests.
//
// Give it [latency.Recorder.Recent] for a running service: over a long time, an incident is averaged away.
func Findings(snap *latency.Snapshot) []Finding {
	if snap == nil {
		return nil
	}
	var found []ranked
	for _, s := range seriesChecks(snap) {
		found = append(found, s.examine()...)
	}
	found = withQueueGrowth(snap.Timeline, withoutDuplicates(found))
	for _, status := range snap.Objectives {
		found = append(found, metOnlyInPart(status)...)
	}
	found = append(found, dominantGroups(snap)...)
	found = append(found, unanswered(snap)...)
	slices.SortStableFunc(found, func(a, b ranked) int { return cmp.Compare(b.weight, a.weight) })
	var findings []Finding
	for _, f := range found {
		findings = append(findings, f.Finding)
	}
	return findings
}

// examine runs the rules for one series. Causes come first, so that later rules can keep quiet
// about their symptoms.
func (s *seriesCheck) examine() []ranked {
	for _, rule := range []func(){
		s.slowClient, s.buffering, s.stalls,
		s.newConnections, s.slowNetwork, s.retransmits,
		s.queueHigh, s.coldStarts, s.starvedModel, s.slowStages, s.slowExecution, s.slowGroups,
	} {
		rule()
	}
	return s.found
}

// withoutDuplicates drops what a gateway finds twice, once in a served request and once in its call. The finding
// with the greater weight stays, or the call's if they are close, since the call is nearer to the cause.
func withoutDuplicates(found []ranked) []ranked {
	const margin = 1.05
	return slices.DeleteFunc(slices.Clone(found), func(f ranked) bool {
		return slices.ContainsFunc(found, func(other ranked) bool {
			switch {
			case other.Kind == f.Kind || other.Model != f.Model && other.Model != "" && f.Model != "":
				return false
			case other.Rule == SlowClient && f.Kind == span.Called && (f.Rule == Buffering || f.Rule == Stalls):
				return true // a relay that waits for its client reads its upstream late
			case other.Rule != f.Rule || other.Stage != f.Stage || other.Label != f.Label:
				return false
			case f.Kind == span.Served:
				return f.weight <= other.weight*margin
			}
			return other.weight > f.weight*margin
		})
	})
}
