package engine

import "slices"

// A measure is one of the three latencies that are predicted.
type measure int

const (
	measureTTFT measure = iota
	measureTPOT
	measureTotal
	measures // how many there are
)

func (m measure) String() string { return [measures]string{"TTFT", "TPOT", "total"}[m] }

// of returns the measure of a job, in seconds. An answer of one token has no TPOT.
func (m measure) of(j *job) (float64, bool) {
	switch m {
	case measureTTFT:
		return j.ttft(), true
	case measureTPOT:
		return j.tpot()
	}
	return j.total(), true
}

// sorted returns the measure of each job whose times and neighbors are known, in rising order.
func (m measure) sorted(jobs []job) []float64 {
	values := make([]float64, 0, len(jobs))
	for i := range jobs {
		v, ok := m.of(&jobs[i])
		r := jobs[i].request
		if ok && r.timed() && !r.neighborsUnknown {
			values = append(values, v)
		}
	}
	slices.Sort(values)
	return values
}
