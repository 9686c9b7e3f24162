// Package latencytest checks latency budgets in unit tests.
//
// The assertions, such as [Within], [TTFTWithin] and [Meets], report a miss through a [TestingT] and
// return whether they held. [Require] makes any of them stop the test, and [Check] is what they all
// call. They judge requests as production does, end-to-end unless an objective says otherwise, and a
// failure names the stage to blame and draws the worst request.
//
// Requests come from [Run], a [Server] or a [Log]. Under testing/synctest, with a [Model] in place of
// the real one, a minute of traffic takes a moment and its times are exact. A Model plays scripts, or with
// [Simulate] it follows its requests and can batch as production's engine does. Fake time does not see
// CPU work; for that, use [Repeat] or [Benchmark] outside synctest.
package latencytest
