package span

import "time"

// Silence returns how long the request had produced nothing when it ended: the time since its last
// chunk, or its Total if it had none. For a request in flight, that is how long it has been waiting,
// and output that is not a chunk ends the wait too.
func (r *Record) Silence() time.Duration { return max(r.Total-max(r.chunks.last, r.lastOutput), 0) }

// InferOutput notes that middleware saw output pass at t which it cannot read as a model's, such as an
// application's own events. That keeps the request from looking stuck, and enters no measure.
//
// It is for adapters; most programs do not need it.
func (r *Request) InferOutput(t time.Time) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state != nil {
		r.state.outputAt = t.Sub(r.start)
	}
}

// OpenStage returns the name of the stage that the request was in when it ended, or is in if it is in
// flight: the latest-started open one. It returns [Other] if none was open.
func (r *Record) OpenStage() string {
	name, start := Other, time.Duration(0)
	for i := range r.stages {
		if run := &r.stages[i]; run.Open && run.Start >= start {
			name, start = run.Name, run.Start
		}
	}
	return name
}
