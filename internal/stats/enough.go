package stats

// MinRequests is the fewest requests that a finding, or each side of a comparison, may rest on.
const MinRequests = 20
