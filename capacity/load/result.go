package load

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/quantile"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

// Result is what one run measured. It is the caller's own, and its sketches are never nil.
type Result struct {
	Open bool    `json:"open"` // whether there was a Schedule
	Load float64 `json:"load"` // the planned QPS of an open loop, or the workers of a closed one

	Sent     uint64                  `json:"sent"`
	Outcomes map[span.Outcome]uint64 `json:"outcomes"` // they add up to Sent

	// Stuck counts the requests of the warm-up, or of a closed loop, that hung for so long that the run
	// did not apply its load. Even one fails the run. Stuck requests of the warm-up count as measured.
	Stuck uint64 `json:"stuck"`

	// TooShort says that the run or its warm-up was too short for requests this long, so the server
	// never settled and its figures may be far off. In a steady open loop that passed, QPS then
	// counts every ok request, whenever it ended. [Config.Settle] avoids such runs.
	TooShort bool `json:"too_short"`

	// Warmup is the warm-up that the run had, which [Config.Settle] may have lengthened.
	Warmup time.Duration `json:"warmup_ns"`

	// Period is the time that Offered, QPS and Concurrency are taken over. It starts after the warm-up and
	// lasts for the Duration, or ends with the last request if the run was shorter or had no Duration.
	Period      time.Duration `json:"period_ns"`
	Offered     float64       `json:"offered"`     // requests sent per second
	QPS         float64       `json:"qps"`         // ok requests that ended per second
	Concurrency float64       `json:"concurrency"` // the mean number in flight

	Total      *quantile.Sketch `json:"total"` // of ok requests, from the planned send
	TTFT       *quantile.Sketch `json:"ttft"`  // of all requests that produced a chunk, from the planned send
	Objectives []slo.Status     `json:"objectives"`

	// Overloaded says that requests were still piling up in the second half of an open loop, so the
	// server could not hold this rate, whatever the objectives say. It is never set for a trace or
	// a burst, which are meant to pile up.
	Overloaded bool `json:"overloaded"`

	Lag  *quantile.Sketch `json:"lag"`  // how late the generator was with each send, once there was room for it
	Held uint64           `json:"held"` // sends that had to wait because Config.Concurrency were in flight
}

// maxLag is the p99 of Lag beyond which the generator is to blame for a part of the latencies.
const maxLag = 10 * time.Millisecond

// Met reports whether some request succeeded, none was invalid or stuck, and every objective was met.
// Objectives leave invalid requests out as the caller's fault, but a test sends requests that should
// work, and a server that refuses them never got the load.
func (r *Result) Met() bool {
	if r.Outcomes[span.OK] == 0 || r.Outcomes[span.Invalid] > 0 || r.Stuck > 0 {
		return false
	}
	return !slices.ContainsFunc(r.Objectives, func(s slo.Status) bool { return s.Verdict != slo.Met })
}

// FellBehind reports whether the server got its requests later than planned: over 1% of them by
// more than 10 ms because the generator was busy, or any because of the limit on requests in flight.
// The latencies include that delay.
func (r *Result) FellBehind() bool { return r.Held > 0 || r.lag() > maxLag }

func (r *Result) lag() time.Duration {
	if r.Lag == nil {
		return 0
	}
	lag, _ := r.Lag.Quantile(0.99) // 0 if nothing was sent
	return lag
}

// String sums the run up in a few lines.
func (r *Result) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s for %s: %s", r.describeLoad(), text.Duration(r.Period), text.Count(r.Sent, "request"))
	for _, outcome := range slices.Sorted(maps.Keys(r.Outcomes)) {
		fmt.Fprintf(&b, ", %d %v", r.Outcomes[outcome], outcome)
	}
	fmt.Fprintf(&b, "\n%s QPS, %s in flight", text.Number(r.QPS), text.Number(r.Concurrency))
	if r.Total != nil && r.Total.Count() > 0 {
		fmt.Fprintf(&b, "\ntotal %v", r.Total)
	}
	if r.TTFT != nil && r.TTFT.Count() > 0 {
		fmt.Fprintf(&b, "\nTTFT  %v", r.TTFT)
	}
	for _, status := range r.Objectives {
		fmt.Fprintf(&b, "\n%v", status)
	}
	if n := r.Outcomes[span.Invalid]; n > 0 {
		fmt.Fprintf(&b, "\nthe run failed: the server refused %s as invalid", text.Count(n, "request"))
	}
	if r.Stuck > 0 {
		fmt.Fprintf(&b, "\nthe run failed: %s got stuck", text.Count(r.Stuck, "request"))
	}
	if r.TooShort {
		fmt.Fprintf(&b, "\nthe run was too short: %s", r.advice())
	}
	if r.Overloaded {
		b.WriteString("\nthe server was overloaded: requests kept piling up")
	}
	if r.lag() > maxLag {
		fmt.Fprintf(&b, "\nthe generator fell behind: sends were %s late at p99, which the latencies include", text.Duration(r.lag()))
	}
	if r.Held > 0 {
		fmt.Fprintf(&b, "\nthe generator fell behind: %s waited for its limit on requests in flight", text.Count(r.Held, "send"))
	}
	return b.String()
}

// advice says how long a run that was too short should have been.
func (r *Result) advice() string {
	enough := Config{Warmup: r.Warmup, Duration: r.Period}.lengthenedFor(r)
	return fmt.Sprintf("requests take %s, so warm up for %s and measure for %s",
		text.Duration(r.typicalTotal()), text.Duration(enough.Warmup), text.Duration(enough.Duration))
}

func (r *Result) describeLoad() string {
	if r.Open {
		return text.Number(r.Load) + " QPS planned"
	}
	return text.Count(int(r.Load), "worker")
}
