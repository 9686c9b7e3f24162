// Package gatemark has the marks that the admission gate leaves on Records, for the gate that writes
// them and the packages that read them.
package gatemark

const (
	// DegradedSuffix ends the class of a request that its fallback answered.
	DegradedSuffix = "/degraded"

	// DeferredOp is the op of the call that stands for the work of a deferred request.
	DeferredOp = "deferred"
)
