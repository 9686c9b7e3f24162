package engine

import (
	"fmt"
	"slices"

	"github.com/inferlat/inferlat/internal/nanos"
)

// Replay runs requests through the model, and returns them in the same order with the FirstToken and
// LastToken that it predicts. It ignores the token times that they have. A request that was shed
// takes no part, and gets its Start for both.
//
// Trust the distribution of the results, and not the time of any one request.
func (m *Model) Replay(requests []Request) ([]Request, error) {
	if err := m.validate(); err != nil {
		return nil, err
	}
	origin, err := checkRequests(requests, false)
	if err != nil {
		return nil, err
	}
	replayed := slices.Clone(requests)
	for i := range replayed {
		r := &replayed[i]
		r.FirstToken, r.LastToken = r.Start, r.Start
		if !r.Shed && m.Limits.KVTokens > 0 && r.InputTokens > m.Limits.KVTokens {
			return nil, fmt.Errorf("engine: request %d: its %d InputTokens do not fit a KV cache of %d", i, r.InputTokens, m.Limits.KVTokens)
		}
	}
	jobs := servedJobs(replayed, origin)
	m.simulator().run(jobs)
	for _, j := range jobs {
		r := j.request
		r.FirstToken = r.Start + r.Held + min(nanos.FromSeconds(j.ttft()), maxSpan)
		r.LastToken = r.Start + r.Held + min(nanos.FromSeconds(j.total()), maxSpan)
	}
	return replayed, nil
}
