// Package latencyui shows a [latency.Recorder] as a live web page, and a [latency.Snapshot] as an HTML file.
//
// The page says what is wrong, since when and whether it is over, and then where the slow requests
// spent their time. It is one document, and asks no other server for anything.
//
// # The live page
//
// Mount [Handler] on any path, outside the middleware, so that page views do not count as requests:
//
//	debug := http.NewServeMux()
//	debug.Handle("/debug/latency", latencyui.Handler(rec))
//	log.Fatal(http.ListenAndServe("127.0.0.1:6060", debug))
//
// The page has no authentication of its own, and shows names, labels and trace ids. Serve it on a
// loopback or internal address, as with pprof. The same handler answers programs: add ?format=text or
// ?format=json for the report, or ?format=binary for the Snapshot.
//
// # Adding to it
//
// [WithTitle] names the service, [WithCapacity] shows the load as a share of what the service holds,
// and [WithAlerts] lists the alerts of an [alert.Watcher]:
//
//	page := latencyui.Handler(rec, latencyui.WithTitle("chat"), latencyui.WithCapacity(120), latencyui.WithAlerts(alerts))
//
// [WithEngine] lets a reader ask how much more load fits.
//
// # A page as a file
//
// [Write] saves the page of any Snapshot, such as one that was merged from a fleet's instances:
//
//	err = latencyui.Write(file, &fleet, latencyui.WithTitle("chat, all instances"))
//
// A program with a verdict of its own, such as a load test, adds it with [WithReport].
//
// docs/live-page.md explains the headline, each section and the limits.
package latencyui
