// Package outcome is the one place that decides how a response ended: from its status, from what
// its body said, and from the error that stopped it.
package outcome

import "github.com/inferlat/inferlat/span"

// OfStatus returns the outcome that an HTTP status stands for.
func OfStatus(status int) span.Outcome {
	switch {
	case status == 408:
		return span.Timeout
	case status == 429:
		return span.Rejected
	case status >= 500:
		return span.Error
	case status >= 400:
		return span.Invalid
	}
	return span.OK
}
