package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/internal/outcome"
	"github.com/inferlat/inferlat/span"
)

const (
	jobsPath = "/jobs/"

	// Past either of these, the oldest answers are forgotten.
	maxAnswers     = 1000
	maxAnswerBytes = 64 << 20
)

// jobs runs deferred requests and serves their progress URLs. Whoever knows an id can read that answer.
type jobs struct {
	upstream http.Handler

	mu       sync.Mutex
	pending  map[string]*admit.Ticket
	answers  map[string]*answer
	finished []string // the keys of answers, oldest first
	bytes    int      // the size of all their bodies
}

func newJobs(upstream http.Handler) *jobs {
	return &jobs{upstream: upstream, pending: map[string]*admit.Ticket{}, answers: map[string]*answer{}}
}

// prepare makes a job of a request that has been through readBody. The request itself ends with
// the 202, and the gate records the job as a call inside it, so it is not counted as a second arrival.
func (j *jobs) prepare(r *http.Request, ticket *admit.Ticket) (admit.Job, error) {
	id := rand.Text()
	reply := newAnswer()
	r = r.Clone(r.Context())
	r.Header.Del("Accept-Encoding") // whoever fetches the answer may accept none

	j.mu.Lock()
	defer j.mu.Unlock()
	j.pending[id] = ticket
	return admit.Job{
		Location: jobsPath + id,
		Run: func(run context.Context) error {
			// The proxy panics if the answer breaks off, and the gate turns that into an error.
			j.upstream.ServeHTTP(reply, r.WithContext(run))
			span.FromContext(run).SetOutcome(outcome.OfStatus(reply.status))
			return run.Err()
		},
		Done: func(err error) {
			if refusal, ok := errors.AsType[*admit.RefusedError](err); ok {
				reply = failed(http.StatusServiceUnavailable, refusal.Error())
			} else if err != nil {
				reply = failed(http.StatusBadGateway, "the answer broke off, or is over 8 MiB")
			}
			j.finish(id, reply, errors.Is(err, admit.ErrFull) || errors.Is(err, admit.ErrClosed))
		},
	}, nil
}

// finish keeps an answer, unless the client was refused and so never got the job's URL.
func (j *jobs) finish(id string, reply *answer, refused bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.pending, id)
	if refused {
		return
	}
	j.answers[id] = reply
	j.finished = append(j.finished, id)
	j.bytes += reply.body.Len()
	for len(j.finished) > maxAnswers || j.bytes > maxAnswerBytes {
		j.bytes -= j.answers[j.finished[0]].body.Len()
		delete(j.answers, j.finished[0])
		j.finished = j.finished[1:]
	}
}

// progress is the body of the 202 for a job that is not done.
type progress struct {
	Status        string `json:"status"`
	Position      int    `json:"position,omitempty"`
	EstimatedWait int64  `json:"estimated_wait_ms,omitempty"`
}

// ServeHTTP answers 202 with a job's progress until it is done, and then with the upstream's response.
func (j *jobs) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := strings.TrimPrefix(r.URL.Path, jobsPath)
	j.mu.Lock()
	ticket, reply := j.pending[id], j.answers[id]
	j.mu.Unlock()

	switch {
	case reply != nil:
		maps.Copy(w.Header(), reply.header.Clone())
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(reply.status)
		_, _ = w.Write(reply.body.Bytes()) // fails only if the client has left
	case ticket != nil:
		p := progress{Status: "running"}
		if position, queued := ticket.Position(); queued {
			p = progress{"queued", position, ticket.EstimatedWait().Milliseconds()}
		}
		w.Header().Set("Retry-After", "1")
		writeJSON(w, http.StatusAccepted, p)
	default:
		writeError(w, http.StatusNotFound, "no such job, or its answer is no longer kept")
	}
}

// answer is a response held in memory.
type answer struct {
	status int
	header http.Header
	body   bytes.Buffer
}

func newAnswer() *answer { return &answer{status: http.StatusOK, header: http.Header{}} }

func failed(status int, message string) *answer {
	a := newAnswer()
	writeError(a, status, message)
	return a
}

func (a *answer) Header() http.Header    { return a.header }
func (a *answer) WriteHeader(status int) { a.status = status }

func (a *answer) Write(p []byte) (int, error) {
	if a.body.Len()+len(p) > maxBody {
		return 0, errors.New("the answer is too long to keep")
	}
	return a.body.Write(p)
}
