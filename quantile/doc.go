// Package quantile computes percentiles of durations.
//
// Most callers want a [Sketch], which answers any quantile within 0.55% from a few kilobytes and
// merges without loss. [Shared] is one for many goroutines, and [Window] one for the last few
// minutes. [Exact] and [Interpolated] work on a slice.
//
// A quantile q is a fraction, so the p99 is 0.99. It is the ceil(q x n)-th smallest of n values
// (the nearest rank): the p99 of 29 fast requests and one slow one is the slow one.
package quantile
