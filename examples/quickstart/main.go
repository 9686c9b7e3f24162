// Quickstart measures a simulated model server over HTTP. It prints the report, the headroom that it
// learned from the traffic, and a capacity plan. It imports only public packages, so it can be copied.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/inferlat/inferlat/capacity"
	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/capacity/load"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/diagnose"
	"github.com/inferlat/inferlat/latency/latencyhttp"
	"github.com/inferlat/inferlat/latency/latencytest"
	"github.com/inferlat/inferlat/span"
)

// The simulated server batches as vLLM does, but is fast, so that a few seconds of traffic are enough.
// Its limits are what an operator knows. Its step times are what the library has to learn.
var (
	limits    = engine.Limits{Sequences: 64, KVTokens: 200_000, StepTokens: 2048}
	simulated = &engine.Model{
		Step:   engine.StepTime{Base: 2 * time.Millisecond, Per1kTokens: 12 * time.Millisecond, Per1kContext: 15 * time.Microsecond},
		Limits: limits,
	}
)

const duration = 8 * time.Second

func main() {
	// Your handler goes here. This one times its queue, prefill and decode with span.Time.
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", latencytest.Simulate(latencytest.Simulation{Engine: simulated}))

	// The middleware reads chunks, token counts and the model from each response as it passes.
	// The engine's sink keeps what is needed to learn the server from them.
	traffic := engine.NewSink(engine.SinkConfig{Limits: limits})
	rec, err := latency.New(latency.Config{Sinks: []span.Sink{traffic}})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(latencyhttp.Handler(rec, mux))

	fmt.Printf("Sending chat requests to a simulated model server for %v: 10 a second, and then 25...\n", duration)
	err = sendTraffic(server.Client(), server.URL)
	server.Close()
	if err == nil {
		err = printResults(os.Stdout, rec.Snapshot(), traffic)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// sendTraffic stands in for your users. The load varies, which shows how the server slows under it.
func sendTraffic(client *http.Client, url string) error {
	sizes := latencytest.Conversation(1)
	cfg := load.Config{
		Schedule: load.Poisson(10, 1),
		Burst:    load.Burst{Start: duration / 2, Length: duration / 2, Factor: 2.5},
		Duration: duration,
	}
	_, err := load.Run(context.Background(), cfg, func(ctx context.Context) error {
		body := bytes.NewReader(sizes.Next().Body(""))
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", body)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		_, err = io.Copy(io.Discard, resp.Body)
		return err
	})
	return err
}

func printResults(out io.Writer, snap *latency.Snapshot, traffic *engine.Sink) error {
	fmt.Fprintf(out, "\n%s\n%v\n", aboutTheReport, diagnose.NewReport(snap))

	fmt.Fprintf(out, "\n%s\n", aboutTheHeadroom)
	headroom, err := traffic.Headroom(engine.Question{})
	switch {
	case errors.Is(err, engine.ErrTooLittle): // as when a busy machine has blurred the times
		fmt.Fprintln(out, "There is no answer this time:", err)
	case err != nil:
		return err
	default:
		fmt.Fprintln(out, headroom)
	}

	cfg := capacity.PlanConfig{Growth: 3}
	if headroom != nil {
		cfg.InstanceQPS = headroom.MaxQPS.Low
	}
	plan, err := snap.Plan(cfg)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\n%s\n%v\n", aboutThePlan, plan)
	return nil
}
