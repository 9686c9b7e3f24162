// Package check accepts or rejects a release from its test runs.
//
// A [Collector] turns requests into a [Run], which can be saved as JSON. Three checks read runs,
// and each returns a [Report]:
//
//   - [Accept]: does the service meet a [Requirement]?
//   - [Compare]: is it slower than the last version?
//   - [Drift]: does it get worse over a soak test?
//
// All judge end-to-end time, queueing included. No data is never a pass.
package check
