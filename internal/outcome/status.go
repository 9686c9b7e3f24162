// Package outcome is the one place that decides how a response ended: from its status, from what
// its body said, and from the error that stopped it.
package outcome

import (
	"slices"

	"github.com/inferlat/inferlat/span"
)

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

// OfGRPC returns the outcome that a gRPC status code stands for, which is that of its HTTP equivalent.
func OfGRPC(code int) span.Outcome {
	if code < 0 || code >= len(GRPCNames) {
		return span.Error
	}
	switch GRPCNames[code] {
	case "ok":
		return span.OK
	case "canceled":
		return span.Canceled
	case "deadline_exceeded":
		return span.Timeout
	case "resource_exhausted":
		return span.Rejected
	case "invalid_argument", "not_found", "already_exists", "permission_denied",
		"unauthenticated", "failed_precondition", "aborted", "out_of_range":
		return span.Invalid
	}
	return span.Error
}

// OfConnect returns the outcome of an error in the Connect protocol, which names gRPC's codes.
func OfConnect(code string) span.Outcome {
	if code == "ok" { // an error is never a success
		return span.Error
	}
	return OfGRPC(slices.Index(GRPCNames[:], code))
}

// GRPCNames are gRPC's status codes, by their numbers.
var GRPCNames = [...]string{
	"ok", "canceled", "unknown", "invalid_argument", "deadline_exceeded", "not_found", "already_exists",
	"permission_denied", "resource_exhausted", "failed_precondition", "aborted", "out_of_range",
	"unimplemented", "internal", "unavailable", "data_loss", "unauthenticated",
}
