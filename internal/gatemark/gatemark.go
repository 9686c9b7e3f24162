// Package gatemark has the marks that the admission gate leaves on Records, for the gate that writes
// them and the packages that read them.
package gatemark

import "strings"

const (
	// DegradedSuffix ends the class of a request that its fallback answered.
	DegradedSuffix = "/degraded"

	// DeferredSuffix ends the class of a request whose work was put off until later.
	DeferredSuffix = "/deferred"

	// DeferredOp is the op of the call that stands for the work of a deferred request.
	DeferredOp = "deferred"
)

// RetrySuffix follows the tier in the class of a request that its client has sent before.
const RetrySuffix = "/retry"

// IsRetry reports whether a request of this class repeats an earlier one, and so is not new demand.
func IsRetry(class string) bool {
	return strings.HasSuffix(class, RetrySuffix) || strings.Contains(class, RetrySuffix+"/")
}

// WasDiverted reports whether a request of this class ended without a slot, and yet was not refused.
func WasDiverted(class string) bool {
	return strings.HasSuffix(class, DegradedSuffix) || strings.HasSuffix(class, DeferredSuffix)
}
