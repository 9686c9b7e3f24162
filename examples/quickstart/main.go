// Quickstart measures a simulated model server over HTTP, and prints the report and a capacity plan.
package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencytest"
)

const (
	slots = 16
	qps   = 64
)

func main() {
	if err := run(os.Stdout, 4*time.Second); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, duration time.Duration) error {
	fmt.Fprintln(out, "The model server is simulated, and a fast one, so that hundreds of requests fit.")
	fmt.Fprintf(out, "Sending %d chat requests a second to its %d slots for %v...\n\n", qps, slots, duration)

	// Your handler goes here. This one times its queue, prefill and decode with span.Time.
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", latencytest.Simulate(latencytest.Simulation{Slots: slots, Gap: time.Millisecond}))

	// The middleware reads chunks, token counts and the model from each response as it passes.
	rec, err := latency.New(latency.Config{})
	if err != nil {
		return err
	}
	server := httptest.NewServer(latencyhttp.Handler(rec, mux))
	defer server.Close()

	traffic := latencytest.Conversation(1)
	_, err = load.Run(context.Background(), load.Config{Schedule: load.Poisson(qps, 1), Duration: duration},
		func(ctx context.Context) error { return chat(ctx, server.URL, traffic.Next()) })
	if err != nil {
		return err
	}
	snap := rec.Snapshot()
	fmt.Fprintln(out, diagnose.NewReport(snap))

	// Plan for three times the peak. By Little's law, an instance serves slots / service time.
	service := snap.Select("", "").QueueExcluded.Total.Mean()
	plan, err := capacity.NewPlan(capacity.PlanConfig{
		PeakQPS: snap.Rates.Peak, Growth: 3, InstanceQPS: slots / service.Seconds(), MeanService: service,
	})
	if err != nil {
		return err
	}
	fmt.Fprintln(out, plan)
	return nil
}

func chat(ctx context.Context, url string, r latencytest.Request) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", bytes.NewReader(r.Body("")))
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
