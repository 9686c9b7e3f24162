// Package latencyotel exports a latency.Recorder through the OpenTelemetry metrics SDK. Give a
// [Producer] to a reader with sdkmetric.WithProducer.
//
// Durations are cumulative exponential histograms in seconds, whose buckets are a sketch's own.
// Served and called requests follow version 0.1.0 of the GenAI semantic conventions; stages,
// objectives and the rest have names under "inferlat". docs/exporting.md lists them all.
//
// Traces need nothing from this package: see latency.Config.TracerProvider.
package latencyotel
