// Package diagnose says why a service is slow, and what would help.
//
// [Findings] reads a latency.Snapshot and returns short statements, each with its evidence and the
// usual remedy. A healthy service gets none. [NewReport] puts them on top of the Snapshot's report:
//
//	fmt.Print(diagnose.NewReport(rec.Recent()))
//
// [Changes] compares two Snapshots, and splits a rise or a fall among its causes: longer inputs or
// outputs, more load, a shift in the traffic, and stages that are slower on like requests.
//
// [WhatIf] predicts the percentiles and SLO attainment if some stages became faster, and ranks
// such changes by the time that they save for their cost.
//
// Nothing here changes the Snapshot, and any number of goroutines may call any of it.
package diagnose
