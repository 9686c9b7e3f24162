package latencyhttp

import "github.com/inferlat/inferlat/span"

// The anomalies that the middleware counts.
const (
	UnreadBody      span.Anomaly = span.UnreadBody     // a model's response could not be read
	BadRequestStart span.Anomaly = "bad_request_start" // a proxy's time was malformed or skewed
)
