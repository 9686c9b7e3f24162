// Package latencyui shows a latency.Recorder as a live web page, and a latency.Snapshot as a file.
//
// The page says whether the objectives are met, what is wrong if they are not, and where the slow
// requests spent their time. It is one HTML document, and asks no other server for anything.
//
// It has no authentication of its own. Serve it on a loopback or internal address, as with pprof.
package latencyui
