// Package diagnose says why a service is slow, and what would help.
//
// [Findings] reads a latency.Snapshot and returns short statements, each with its evidence and the
// usual remedy. A healthy service gets none. [NewReport] puts them on top of the Snapshot's report:
//
//	fmt.Print(diagnose.NewReport(rec.Recent()))
//
// [WhatIf] predicts the percentiles and SLO attainment if some stages became faster, and ranks
// such changes by the time that they save for their cost.
//
// Nothing here changes the Snapshot, and any number of goroutines may call any of it.
package diagnose
