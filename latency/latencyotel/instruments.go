package latencyotel

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/inferlat/inferlat/latency/internal/catalog"
	"github.com/inferlat/inferlat/span"
)

// An instrument gives OpenTelemetry's name to one or more metrics of the catalog.
type instrument struct {
	name, unit, description string
	kind                    string // "served" or "called" to take only those series, or "" to take both
	sources                 []source
}

// A source is a metric of the catalog, and the attributes that are added to each of its samples.
type source struct {
	catalog.Metric
	extra []attribute.KeyValue
}

// unknown is the conventions' value for what is not known.
const unknown = "_OTHER"

const (
	seconds  = "s"
	requests = "{request}"
	tokens   = "{token}"
	ratio    = "1"
)

// instruments lists the metrics. Their names and attributes are API: add to them, but change none.
func instruments(legacy bool) []instrument {
	all := catalog.All()
	from := func(name string, extra ...attribute.KeyValue) source {
		return source{all[slices.IndexFunc(all, func(m catalog.Metric) bool { return m.Name == name })], extra}
	}
	of := func(kind, name, unit string, s source) instrument {
		return instrument{name, unit, s.Help, kind, []source{s}}
	}
	served, called := span.Served.String(), span.Called.String()
	client := "gen_ai.client.inference."
	if legacy {
		client = "gen_ai.client.operation."
	}
	// Failures share one sketch, whatever their outcomes, so error.type cannot name the outcome.
	totals := []source{from("request_duration_seconds"), from("failed_request_duration_seconds", attribute.String("error.type", unknown))}
	modality := attribute.String("gen_ai.token.modality", "unknown")

	named := []instrument{
		{"gen_ai.server.request.duration", seconds, "Total time of the requests that were served.", served, totals},
		of(served, "gen_ai.server.time_to_first_token", seconds, from("time_to_first_token_seconds")),
		of(served, "gen_ai.server.time_per_output_token", seconds, from("time_per_output_token_seconds")),
		{client + "duration", seconds, "Total time of the requests that were sent.", called, totals},
		of(called, client+"time_to_first_chunk", seconds, from("time_to_first_token_seconds")),
		of(called, client+"time_per_output_chunk", seconds, from("inter_token_latency_seconds")),
		of(called, "gen_ai.client.inference.usage.input_tokens", tokens, from("input_tokens_total", modality)),
		of(called, "gen_ai.client.inference.usage.output_tokens", tokens, from("output_tokens_total", modality)),
		of(called, "gen_ai.client.inference.usage.cache_read.input_tokens", tokens, from("cached_input_tokens_total", modality)),

		// The conventions name each of these for the other side only.
		of(served, "inferlat.server.time_per_output_chunk", seconds, from("inter_token_latency_seconds")),
		of(served, "inferlat.server.input_tokens", tokens, from("input_tokens_total")),
		of(served, "inferlat.server.output_tokens", tokens, from("output_tokens_total")),
		of(called, "inferlat.client.time_per_output_token", seconds, from("time_per_output_token_seconds")),

		of("", "inferlat.inference.duration", seconds, from("inference_latency_seconds")),
		of("", "inferlat.inference.time_to_first_token", seconds, from("inference_time_to_first_token_seconds")),
		of("", "inferlat.cached_input_tokens", tokens, from("cached_input_tokens_total")),
		of("", "inferlat.stage.duration", seconds, from("stage_duration_seconds")),
		of("", "inferlat.class.queue.duration", seconds, from("class_queue_duration_seconds")),
		of("", "inferlat.class.requests", requests, from("class_requests_total")),
		of("", "inferlat.requests.ended", requests, from("requests_total")),
		of("", "inferlat.requests.started", requests, from("requests_started_total")),
		of("", "inferlat.requests.good", requests, from("requests_good_total")),
		of("", "inferlat.requests.inflight", requests, from("requests_inflight")),
		of("", "inferlat.requests.overdue", requests, from(catalog.Overdue)),
		of("", "inferlat.slo.requests", requests, from(catalog.Judged)),
		of("", "inferlat.slo.violations", requests, from(catalog.Violations)),
		of("", "inferlat.slo.left_out", requests, from("slo_left_out_total")),
		of("", "inferlat.slo.unfiltered.requests", requests, from("slo_unfiltered_requests_total")),
		of("", "inferlat.slo.unfiltered.violations", requests, from("slo_unfiltered_violation_total")),
		of("", "inferlat.slo.unsized", requests, from("slo_unsized_requests_total")),
		of("", "inferlat.slo.target", ratio, from("slo_target_ratio")),
		of("", "inferlat.slo.error_budget.remaining", ratio, from("slo_error_budget_remaining_ratio")),
		of("", "inferlat.group.request.duration", seconds, from("group_request_duration_seconds")),
		of("", "inferlat.group.time_to_first_token", seconds, from("group_time_to_first_token_seconds")),
		of("", "inferlat.group.time_per_output_token", seconds, from("group_time_per_output_token_seconds")),
		of("", "inferlat.group.queue.duration", seconds, from("group_queue_duration_seconds")),
		of("", "inferlat.group.requests", requests, from("group_requests_total")),
		of("", "inferlat.group.input_tokens", tokens, from("group_input_tokens_total")),
		of("", "inferlat.group.output_tokens", tokens, from("group_output_tokens_total")),
		of("", "inferlat.group.model.time", seconds, from("group_model_seconds_total")),
		of("", "inferlat.group.slo.requests", requests, from("group_slo_requests_total")),
		of("", "inferlat.group.slo.violations", requests, from("group_slo_violation_total")),
		of("", "inferlat.anomalies", "{anomaly}", from("anomalies_total")),
	}
	for _, m := range all {
		if !slices.ContainsFunc(named, func(in instrument) bool { return in.reads(m.Name) }) {
			name, unit := derivedName(m.Name)
			named = append(named, of("", name, unit, source{Metric: m}))
		}
	}
	return named
}

func (in instrument) reads(metric string) bool {
	return slices.ContainsFunc(in.sources, func(s source) bool { return s.Name == metric })
}

// derivedName names a metric that has no name of its own above: "longest_gap_seconds" becomes
// "inferlat.longest_gap", in seconds.
func derivedName(metric string) (name, unit string) {
	name = "inferlat." + strings.TrimSuffix(metric, "_total")
	switch {
	case strings.HasSuffix(name, "_seconds"):
		return strings.TrimSuffix(name, "_seconds"), seconds
	case strings.HasSuffix(name, "_ratio"):
		return strings.TrimSuffix(name, "_ratio"), ratio
	case strings.HasSuffix(name, "_tokens"):
		return name, tokens
	}
	return name, requests
}

// attributes turns a sample's labels into attributes, under the names that a request's span has for them.
func (in instrument) attributes(from source, values []string, provider string) attribute.Set {
	attrs := append(make([]attribute.KeyValue, 0, 8), from.extra...)
	set := func(key, value string) { attrs = append(attrs, attribute.String(key, value)) }
	for i, label := range from.Labels {
		switch value := values[i]; label {
		case "kind":
			if in.kind == "" {
				set("inferlat.kind", value)
			}
		case "op":
			set("gen_ai.operation.name", cmp.Or(value, unknown))
			set("gen_ai.provider.name", provider)
		case "model":
			if value != "" {
				set("gen_ai.request.model", value)
				set("gen_ai.response.model", value)
			}
		case "exclude_queue":
			attrs = append(attrs, attribute.Bool("inferlat.slo.exclude_queue", value == "true"))
		case "group_by":
			set("inferlat.group.key", value)
		case "group":
			set("inferlat.group.value", value)
		case "objective", "reason":
			set("inferlat.slo."+label, value)
		default:
			set("inferlat."+label, value)
		}
	}
	return attribute.NewSet(attrs...)
}
