package latencyui_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/inferlat/inferlat/capacity/engine"
	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencyui"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
	"github.com/inferlat/inferlat/span"
)

func ExampleHandler() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	debug := http.NewServeMux()
	debug.Handle("/debug/latency", latencyui.Handler(rec))
	log.Fatal(http.ListenAndServe("127.0.0.1:6060", debug))
}

func ExampleWithAlerts() {
	ctx := context.Background()
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	alerts, err := rec.NewWatcher(alert.Config{Loads: alert.CapacityLevels(120)})
	if err != nil {
		log.Fatal(err)
	}
	go alerts.Watch(ctx, func(e alert.Event) { slog.Warn("alert", "event", e) })

	page := latencyui.Handler(rec, latencyui.WithTitle("chat"), latencyui.WithCapacity(120), latencyui.WithAlerts(alerts))
	log.Fatal(http.ListenAndServe("127.0.0.1:6060", page))
}

func ExampleWithEngine() {
	sink := engine.NewSink(engine.SinkConfig{Limits: engine.Limits{Sequences: 128}})
	rec, err := latency.New(latency.Config{Sinks: []span.Sink{sink}})
	if err != nil {
		log.Fatal(err)
	}
	page := latencyui.Handler(rec, latencyui.WithEngine(sink))
	log.Fatal(http.ListenAndServe("127.0.0.1:6060", page))
}

func ExampleWithReport() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	// Run the test here, and then save its page.
	err = latencyui.Write(os.Stdout, rec.Snapshot(), latencyui.WithReport(latencyui.Report{
		Headline: "FAILED: TTFT p99 is 40% above the baseline",
		Verdict:  slo.Missed,
		Notes:    []string{"The first minute was a warm-up, and is left out."},
	}))
	if err != nil {
		log.Fatal(err)
	}
}

// fetch reads the Snapshot of one instance from its page.
func fetch(page string) (*latency.Snapshot, error) {
	resp, err := http.Get(page + "?format=binary")
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", page, resp.Status)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, latency.MaxSnapshotSize+1))
	if err != nil {
		return nil, err
	}
	snap := new(latency.Snapshot)
	return snap, snap.UnmarshalBinary(data)
}

// One page for a whole fleet, from the binary snapshots of its instances.
func ExampleWrite() {
	var pages []string
	for range 3 {
		rec, err := latency.New(latency.Config{})
		if err != nil {
			log.Fatal(err)
		}
		_, req := rec.Start(context.Background(), "chat")
		req.End()
		instance := httptest.NewServer(latencyui.Handler(rec))
		pages = append(pages, instance.URL)
		defer instance.Close()
	}
	file, err := os.CreateTemp("", "fleet-*.html")
	if err != nil {
		panic(err)
	}
	defer os.Remove(file.Name())
	defer file.Close()

	var fleet latency.Snapshot
	for _, page := range pages {
		snap, err := fetch(page)
		if err == nil {
			err = fleet.Merge(snap)
		}
		if err != nil {
			fmt.Println("left out:", err)
		}
	}
	err = latencyui.Write(file, &fleet, latencyui.WithTitle("chat, all instances"))
	fmt.Println(fleet.Select("chat", "").Outcomes.Total(), "requests,", err)
	// Output: 3 requests, <nil>
}
