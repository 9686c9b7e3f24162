package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/inferlat/inferlat/span"
)

const (
	// probeTimeout is how long the upstream has to answer at -ready-path.
	probeTimeout = 2 * time.Second

	// recordTimeout is how long requests that were cut off have to write their records.
	recordTimeout = 5 * time.Second
)

// errCutOff fails the requests that outlast -grace. Their clients did not leave, so they are not canceled.
var errCutOff = errors.New("the gateway shut down")

// serveReady answers GET /readyz.
func (g *gateway) serveReady(w http.ResponseWriter, r *http.Request) {
	if g.draining.Load() {
		writeError(w, http.StatusServiceUnavailable, "shutting down")
		return
	}
	if g.readyPath == "" {
		return
	}
	problem := g.probe(r.Context())
	if problem != "" {
		writeError(w, http.StatusServiceUnavailable, problem)
	}
}

// probe asks the upstream whether it is ready, and returns what is wrong if it is not.
func (g *gateway) probe(ctx context.Context) (problem string) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	const noAnswer = "the model server did not answer"
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, g.upstream.JoinPath(g.readyPath).String(), nil)
	if err != nil {
		return noAnswer
	}
	resp, err := g.transport.RoundTrip(req)
	if err != nil {
		return noAnswer
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection can be used again
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Sprintf("the model server answered %d at %s", resp.StatusCode, g.readyPath)
	}
	return ""
}

// countInFlight lets a shutdown wait until next has returned, and so has written its record.
func (g *gateway) countInFlight(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.inFlight.Add(1)
		defer g.inFlight.Add(-1)
		next.ServeHTTP(w, r)
	})
}

// failIfCutOff fails a request whose connection the shutdown closed.
func (g *gateway) failIfCutOff(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if g.cutOff.Load() && r.Context().Err() != nil {
				span.FromContext(r.Context()).Fail(errCutOff)
			}
		}()
		next.ServeHTTP(w, r)
	})
}

// shutdown lets the requests under way finish, and cuts off those that outlast the grace. When it
// returns, each of them has reached the Recorder and its sinks.
func (g *gateway) shutdown(front *http.Server) error {
	g.log.Info("shutting down", "grace", g.grace)
	g.draining.Store(true)
	grace, cancel := context.WithTimeout(context.Background(), g.grace)
	defer cancel()
	// The gate closes first, so that progress URLs still work while deferred work finishes.
	err := errors.Join(g.closeGate(grace), front.Shutdown(grace))
	if err == nil {
		return nil
	}

	g.cutOff.Store(true)
	front.Close()
	recording, cancel := context.WithTimeout(context.Background(), recordTimeout)
	defer cancel()
	_ = g.closeGate(recording) // waits for the deferred work that the first call canceled
	for g.inFlight.Load() > 0 && recording.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return fmt.Errorf("requests were still under way after %v, and were cut off", g.grace)
}

func (g *gateway) closeGate(ctx context.Context) error {
	if g.gate == nil {
		return nil
	}
	return g.gate.Shutdown(ctx)
}
