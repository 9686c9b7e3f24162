// Package latencyotel exports a latency.Recorder through the OpenTelemetry metrics SDK.
//
// Make a [Producer], and give it to the reader of your exporter, such as one from otlpmetrichttp.New:
//
//	producer, err := latencyotel.NewProducer(rec, latencyotel.Config{Provider: "openai", MaxBuckets: 160})
//	if err != nil {
//		log.Fatal(err)
//	}
//	reader := sdkmetric.NewPeriodicReader(exporter, sdkmetric.WithProducer(producer))
//	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
//
// Shut the provider down when the program ends, so that it exports once more.
//
// # What is exported
//
// Served and called requests follow version 0.1.0 of the GenAI semantic conventions, with names such as
// gen_ai.server.time_to_first_token. Stages, objectives and the rest have names under "inferlat".
// docs/exporting.md lists them all.
//
// Durations are cumulative exponential histograms in seconds. They keep the Recorder's own buckets, of which
// ordinary traffic fills 300 to 1,000. Some backends refuse more than 200, so the code above sets
// [Config.MaxBuckets] to the SDK's usual limit.
//
// Traces need nothing from this package: see latency.Config.TracerProvider.
package latencyotel
