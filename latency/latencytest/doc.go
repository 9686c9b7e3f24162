// Package latencytest checks latency budgets in unit tests.
//
// A test runs inside testing/synctest, whose fake clock jumps ahead whenever every goroutine waits. A
// minute of traffic then takes a moment, and its times are exact and the same on any machine.
//
// # A budget for a streaming handler
//
// This handler streams a model's tokens. In the test, a [Model] stands in for the real one: it sleeps
// where that would compute. A fake of your own that calls time.Sleep works too.
//
//	func streamAnswer(model *latencytest.Model) http.HandlerFunc {
//		return func(w http.ResponseWriter, r *http.Request) {
//			req := span.FromContext(r.Context())
//			for token, err := range model.Stream(r.Context(), r.FormValue("q")) {
//				if err != nil {
//					req.Fail(err)
//					return
//				}
//				fmt.Fprint(w, token)
//				http.NewResponseController(w).Flush()
//				req.Chunk()
//			}
//		}
//	}
//
// The handler has a format of its own, so it calls Chunk after each piece of output. One that writes a
// model API's stream, such as OpenAI's, only needs to flush.
//
// [NewServer] serves any http.Handler, a gin or echo router too, on connections in memory. It adds
// latencyhttp.Handler itself, so the handler needs no such middleware. [Server.Get] and
// [Server.Post] read the whole answer, and the Response has the request's Record for the assertions:
//
//	func TestAnswerIsQuick(t *testing.T) {
//		synctest.Test(t, func(t *testing.T) {
//			// The first token comes after 1,000 x 100µs = 100ms, and 15 more follow, 20ms apart.
//			script := latencytest.Script{InputTokens: 1000, Prefill: 100 * time.Microsecond, Gap: 20 * time.Millisecond}
//			srv := latencytest.NewServer(t, streamAnswer(latencytest.NewModel(4, script)))
//
//			resp := srv.Get("/chat?q=hello")
//			latencytest.TTFTWithin(t, 100*time.Millisecond, resp.Record)
//			latencytest.GapWithin(t, 20*time.Millisecond, resp.Record)
//			latencytest.TotalWithin(t, 400*time.Millisecond, resp.Record)
//		})
//	}
//
// Make the Model and the Server inside synctest.Test, with the t that it passes. Do not use
// httptest.NewServer there: fake time stands still while a goroutine waits on a real socket.
//
// # Assertions
//
// [TTFTWithin], [TPOTWithin], [GapWithin], [TotalWithin] and [StageWithin] hold each request to a budget.
// [Within] runs a function as one request, for code with no handler. A time at the budget passes. A
// request that failed does not, and nor does one with nothing to measure.
//
// Each assertion reports a miss with t.Errorf and returns whether it held. Pass [Require](t) in place of t
// to stop the test instead. The message names the stage to blame, and draws the worst request.
// [Check] returns that message as an error.
//
// # A percentile under load
//
// [Meets] judges many requests by an slo.Objective, exactly as production does, and [PercentileWithin]
// is its short form. With the Server above, whose Model runs four requests at once and queues the rest,
// this asserts that 99% of first tokens come within 200 ms:
//
//	var clients sync.WaitGroup
//	for range 600 { // a minute at 10 QPS
//		clients.Go(func() { srv.Get("/chat?q=hello") })
//		time.Sleep(100 * time.Millisecond)
//	}
//	clients.Wait()
//
//	budget := slo.Budget{Base: 200 * time.Millisecond}
//	latencytest.Meets(t, slo.Objective{Measure: slo.TTFT, Budget: budget, Target: 0.99}, srv.Records()...)
//
// A [Log] collects the Records of your own Recorder, or of a run of package capacity/load.
//
// # Traffic into your own Recorder
//
// To try your own Recorder and its Sinks, give NewServer the handler inside your latencyhttp.Handler.
// That Recorder then gets each request's chunks, tokens and stages, so read the results from it and not
// from the Server's Records. This sends a minute of traffic through the handler above, and asks package
// capacity/engine how much more it could take:
//
//	sink := engine.NewSink(engine.SinkConfig{Limits: engine.Limits{Sequences: 32}})
//	rec, err := latency.New(latency.Config{Objectives: objectives, Sinks: []span.Sink{sink}})
//	...
//	step := engine.StepTime{Base: 10 * time.Millisecond, Per1kTokens: 40 * time.Millisecond}
//	model := latencytest.Simulate(latencytest.Simulation{Step: step.For, Slots: 32})
//	srv := latencytest.NewServer(t, latencyhttp.Handler(rec, streamAnswer(model)))
//
//	cfg := load.Config{Schedule: load.Poisson(3, 1), Duration: time.Minute}
//	_, err = load.Run(t.Context(), cfg, func(ctx context.Context) error {
//		words := 200 + load.Index(ctx)*397%1000 // prompts of many lengths
//		return srv.Get("/chat?q=" + strings.Repeat("why+", words)).Err
//	})
//	...
//	headroom, err := sink.Headroom(engine.Question{Objectives: objectives})
//
// # Models
//
// [NewModel] plays a [Script] for each request, which can also stall or fail. [Simulate] follows the
// requests' own lengths, and can batch as a real engine does, so that each request slows the others.
// Either Model is also an http.Handler that answers as OpenAI does, for the upstream of a gateway:
// serve it with a second Server, and call it through [Server.Client].
//
// # CPU work
//
// Work that never waits takes no fake time. Time it outside synctest, with [Repeat] or [Benchmark].
package latencytest
