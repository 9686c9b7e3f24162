package span

import "time"

// Silence returns how long the request had produced nothing when it ended: the time since its last
// chunk, or its Total if it had none. For a request in flight, that is how long it has been waiting.
func (r *Record) Silence() time.Duration { return max(r.Total-r.chunks.last, 0) }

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
