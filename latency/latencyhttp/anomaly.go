package latencyhttp

import "github.com/inferlat/inferlat/span"

// The anomalies that the middleware counts.
const (
	UnreadBody      span.Anomaly = "unread_body"       // the same as [span.UnreadBody]
	BadRequestStart span.Anomaly = "bad_request_start" // a proxy's time was malformed or skewed
)
