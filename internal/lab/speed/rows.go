package main

// A row is one figure of one benchmark, whose sub-benchmarks are inferlat and its peers.
type row struct {
	title     string
	benchmark string
	unit      string
	timed     bool // it runs in every round and on both core counts; a size is taken once

	slow bool // it takes seconds, so it runs in every fifth round only

	beat  map[string]float64 // the least that a peer's figure may be, over inferlat's
	guard map[string]float64 // for a target in beat that is out of reach, the ratio that today's code keeps to
	on2   bool               // beat holds on 2 cores only
	limit map[string]float64 // the most that inferlat may have of a unit
}

func rows() []row {
	const ns, allocs = "ns/op", "allocs/op"
	return []row{
		wholeStream("OpenAI chat", "ChatStream"),
		wholeStream("OpenAI Responses", "ResponsesStream"),
		wholeStream("Anthropic", "AnthropicStream"),
		{title: "Sketch.Add", benchmark: "SketchAdd", unit: ns, timed: true,
			beat: map[string]float64{"sketches-go": 5, "hdr": 1 / 1.3}},
		{title: "Shared.Add", benchmark: "SharedAdd", unit: ns, timed: true, on2: true,
			beat:  map[string]float64{"hdr-mutex": 1, "victoriametrics": 1, "prometheus-native": 10},
			guard: map[string]float64{"prometheus-native": 8}},
		{title: "Request with 5 stages", benchmark: "Request", unit: ns, timed: true,
			beat: map[string]float64{"prometheus-timers": 1, "opentelemetry": 4}, limit: map[string]float64{allocs: 2},
			guard: map[string]float64{"prometheus-timers": 0.75, "opentelemetry": 3}},
		{title: "Request with 2 grouped labels", benchmark: "Labels", unit: ns, timed: true,
			beat: map[string]float64{"no-labels": 1 / 1.25}, limit: map[string]float64{allocs: 2}},
		{title: "Request.Chunk", benchmark: "Chunk", unit: ns, timed: true,
			beat: map[string]float64{"clock-read": 1 / 1.5}, limit: map[string]float64{allocs: 0},
			guard: map[string]float64{"clock-read": 0.52}},
		{title: "HTTP middleware, empty handler", benchmark: "Middleware", unit: ns, timed: true,
			beat:  map[string]float64{"promhttp": 1 / 1.25, "otelhttp": 5},
			guard: map[string]float64{"promhttp": 0.62}},
		{title: "One 330-byte stream event", benchmark: "StreamEvent", unit: ns, timed: true,
			beat: map[string]float64{"encoding-json": 8}, limit: map[string]float64{allocs: 0}},
		{title: "analyze, a million CSV rows", benchmark: "AnalyzeCSV", unit: "ns/row", timed: true, slow: true,
			beat: map[string]float64{"encoding-csv": 1 / 4.0}},
		{title: "Merge two sketches", benchmark: "SketchMerge", unit: ns, timed: true},
		{title: "Query a p99", benchmark: "SketchQuery", unit: ns, timed: true},
		{title: "Memory of a sketch", benchmark: "SizeOfLatencies", unit: "heap-bytes", beat: map[string]float64{"hdr": 4}},
		{title: "Encoded size of a sketch", benchmark: "SizeOfLatencies", unit: "encoded-bytes"},
		{title: "Error of the p99 of real chunk gaps", benchmark: "SizeOfRealGaps", unit: "p99-error-%"},
		{title: "Memory of a busy series, 1 million requests", benchmark: "BusySeries", unit: "KiB-at-1M", limit: map[string]float64{"KiB-at-1M": 600}},
		{title: "Memory of a busy series, 10 million requests", benchmark: "BusySeries", unit: "KiB-at-10M", limit: map[string]float64{"KiB-at-10M": 600}},
	}
}

// wholeStream is a stream of 300 events. Its limit on allocations leaves none for each event.
func wholeStream(format, benchmark string) row {
	return row{title: "Stream of 300 events, " + format, benchmark: benchmark, unit: "ns/op", timed: true,
		beat: map[string]float64{"gjson-wrapper": 1 / 0.6, "copy-and-clock": 1.0 / 6}, limit: map[string]float64{"allocs/op": 20}}
}
